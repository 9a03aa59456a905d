//! The store: one hash for each identity, and one script on that one key for each operation.

use std::sync::{Arc, LazyLock};

use redis::aio::ConnectionLike;
use redis::{Cmd, ToRedisArgs, Value};

use super::Address;
use super::commands::{Commands, Failure, Given, Own, Request, refusal};
use crate::backend::{DEFAULT_NAME, millis};
use crate::{
    BoxFuture, Claim, Fingerprint, Identity, Lifetimes, OptionError, Store, StoreError,
    StoredResponse, Token,
};

struct Script {
    source: &'static str,
    digest: String,
}

impl Script {
    fn new(source: &'static str) -> Self {
        Self { source, digest: redis::Script::new(source).get_hash().to_owned() }
    }
}

static CLAIM: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("scripts/claim.lua")));
static COMPLETE: LazyLock<Script> =
    LazyLock::new(|| Script::new(include_str!("scripts/complete.lua")));
static RELEASE: LazyLock<Script> =
    LazyLock::new(|| Script::new(include_str!("scripts/release.lua")));
static RENEW: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("scripts/renew.lua")));

/// Keeps records in Valkey or Redis, which [can forget them](super). Clones share their connection.
#[derive(Clone)]
pub struct ValkeyStore {
    commands: Arc<dyn Commands>,
    prefix: Arc<str>,
}

/// The options of a [`ValkeyStore`].
#[derive(Debug, Clone)]
#[must_use]
pub struct ValkeyStoreBuilder {
    prefix: String,
}

impl ValkeyStoreBuilder {
    /// What each key's name begins with, before a colon and the identity. Default: `idempotency_keys`.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into() }
    }

    /// Makes a store with one connection of its own. It connects when it is first used, and again
    /// whenever it has to.
    ///
    /// # Errors
    /// If an option cannot be used.
    pub fn connect(self, address: Address) -> Result<ValkeyStore, OptionError> {
        self.build(Own::new(address))
    }

    /// Makes a store on your connection: a `MultiplexedConnection`, a `ConnectionManager`, or for
    /// Valkey Cluster a `ClusterConnection`. Its timeouts and reconnects stay as you set them.
    ///
    /// # Errors
    /// If an option cannot be used.
    pub fn build_on(
        self,
        connection: impl ConnectionLike + Clone + Send + Sync + 'static,
    ) -> Result<ValkeyStore, OptionError> {
        self.build(Given(connection))
    }

    fn build(self, commands: impl Commands) -> Result<ValkeyStore, OptionError> {
        if self.prefix.is_empty() {
            return Err(OptionError::new("prefix", "must not be empty"));
        }
        Ok(ValkeyStore { commands: Arc::new(commands), prefix: self.prefix.into() })
    }
}

impl ValkeyStore {
    /// Starts from the default options.
    pub fn builder() -> ValkeyStoreBuilder {
        ValkeyStoreBuilder { prefix: DEFAULT_NAME.to_owned() }
    }

    async fn run(
        &self,
        script: &Script,
        identity: Identity,
        arguments: impl ToRedisArgs,
    ) -> Result<Value, StoreError> {
        let key = format!("{}:{identity}", self.prefix);
        let command = |name: &str, script: &str| {
            let mut command = Cmd::with_capacity(8, 384);
            command.arg(name).arg(script).arg(1).arg(&key).arg(&arguments);
            command
        };
        match self.commands.send(Request::One(&command("EVALSHA", &script.digest))).await {
            // `EVAL` loads the script on whichever node has the key, in the same round trip.
            Err(Failure::Sent(error)) if refusal(&error).as_deref() == Some("NOSCRIPT") => {
                Ok(self.commands.send(Request::One(&command("EVAL", script.source))).await?)
            }
            reply => Ok(reply?),
        }
    }
}

impl Store for ValkeyStore {
    fn claim(
        &self,
        identity: Identity,
        fingerprint: Fingerprint,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<Claim, StoreError>> {
        Box::pin(async move {
            let arguments = (
                fingerprint.to_string(),
                token.to_string(),
                millis(lifetimes.lease),
                expiry(lifetimes),
            );
            read_claim(self.run(&CLAIM, identity, arguments).await?)
        })
    }

    fn complete(
        &self,
        identity: Identity,
        token: Token,
        response: StoredResponse,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        Box::pin(async move {
            let arguments = (
                token.to_string(),
                response.status().as_u16(),
                response.headers_json(),
                &response.body()[..],
            );
            read_flag(&self.run(&COMPLETE, identity, arguments).await?)
        })
    }

    fn release(&self, identity: Identity, token: Token) -> BoxFuture<'_, Result<bool, StoreError>> {
        Box::pin(async move { read_flag(&self.run(&RELEASE, identity, token.to_string()).await?) })
    }

    fn renew(
        &self,
        identity: Identity,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        Box::pin(async move {
            let arguments = (token.to_string(), millis(lifetimes.lease), expiry(lifetimes));
            read_flag(&self.run(&RENEW, identity, arguments).await?)
        })
    }
}

impl std::fmt::Debug for ValkeyStore {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("ValkeyStore").field("prefix", &self.prefix).finish_non_exhaustive()
    }
}

/// The server keeps a key through the millisecond in which it expires, and a ttl does not.
fn expiry(lifetimes: Lifetimes) -> i64 {
    (millis(lifetimes.ttl) - 1).max(1)
}

// Replies are taken apart by hand, because the crate's conversion errors quote what they were given.

fn read_claim(reply: Value) -> Result<Claim, StoreError> {
    use Value::BulkString as Text;
    let mut parts = match reply {
        Value::Int(1) => return Ok(Claim::Claimed),
        Value::Array(parts) => parts,
        _ => return Err(unexpected()),
    };
    let fingerprint = |digits: &[u8]| {
        Fingerprint::from_hex(digits).ok_or_else(|| corrupt("the fingerprint is not 64 hex digits"))
    };
    match parts.as_mut_slice() {
        [Text(state), Text(digits)] if state == b"running" => {
            Ok(Claim::Running(fingerprint(digits)?))
        }
        [Text(state), Text(digits), Text(status), Text(headers), Text(body)]
            if state == b"completed" =>
        {
            let status = String::from_utf8_lossy(status)
                .parse()
                .map_err(|_| corrupt("the status is not a number"))?;
            let response =
                StoredResponse::decode(status, headers, std::mem::take(body)).map_err(corrupt)?;
            Ok(Claim::Completed(fingerprint(digits)?, response))
        }
        _ => Err(corrupt("a field is missing")),
    }
}

fn read_flag(reply: &Value) -> Result<bool, StoreError> {
    match reply {
        Value::Int(flag @ (0 | 1)) => Ok(*flag == 1),
        _ => Err(unexpected()),
    }
}

fn unexpected() -> StoreError {
    StoreError::unknown("valkey: the reply is not one that the script gives")
}

fn corrupt(cause: impl std::fmt::Display) -> StoreError {
    StoreError::permanent(format!("valkey: the record cannot be read: {cause}"))
}
