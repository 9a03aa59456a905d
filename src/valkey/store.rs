//! The store: one hash for each identity, and one script for each operation or batch.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use redis::aio::ConnectionLike;
use redis::{Cmd, ToRedisArgs, Value};

use super::Address;
use super::commands::{Commands, Failure, Given, Own, Request, refusal};
use super::scripts::{CLAIM, COMPLETE, RELEASE, RENEW, Script};
use crate::backend::{DEFAULT_NAME, millis};
use crate::batch::{MAX_BATCH, check_max_batch};
use crate::{
    BoxFuture, Claim, ClaimCall, Fingerprint, Identity, Lifetimes, OptionError, Store, StoreError,
    StoredResponse, Token, UpdateCall,
};

/// Keeps records in Valkey or Redis, which [can forget them](super). Clones share their connection.
#[derive(Clone)]
pub struct ValkeyStore {
    commands: Arc<dyn Commands>,
    prefix: Arc<str>,
    /// It falls to 1 if the server turns out to be a cluster.
    pub(super) max_batch: Arc<AtomicUsize>,
}

/// The options of a [`ValkeyStore`].
#[derive(Debug, Clone)]
#[must_use]
pub struct ValkeyStoreBuilder {
    prefix: String,
    max_batch: usize,
}

impl ValkeyStoreBuilder {
    /// What each key's name begins with, before a colon and the identity. Default: `idempotency_keys`.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// The most calls in one script. Default: 64.
    ///
    /// A cluster refuses a script whose keys are in several slots, and from then on each call goes
    /// alone. **Set this to 1 behind a proxy that spreads keys over several servers without that
    /// check**, and sends a script to the server of its first key.
    pub fn max_batch(self, max_batch: usize) -> Self {
        Self { max_batch, ..self }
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
        let max_batch = Arc::new(check_max_batch(self.max_batch)?.into());
        Ok(ValkeyStore { commands: Arc::new(commands), prefix: self.prefix.into(), max_batch })
    }
}

impl ValkeyStore {
    /// Starts from the default options.
    pub fn builder() -> ValkeyStoreBuilder {
        ValkeyStoreBuilder { prefix: DEFAULT_NAME.to_owned(), max_batch: MAX_BATCH }
    }

    async fn run_one(
        &self,
        script: &Script,
        identity: Identity,
        arguments: impl ToRedisArgs,
    ) -> Result<Value, StoreError> {
        Ok(self.run(script, &[identity], |command| _ = command.arg(&arguments)).await?)
    }

    pub(super) async fn run(
        &self,
        script: &Script,
        identities: &[Identity],
        add_arguments: impl Fn(&mut Cmd),
    ) -> Result<Value, Failure> {
        let command = |name: &str, script: &str| {
            let mut command = Cmd::with_capacity(8 * identities.len(), 384 * identities.len());
            command.arg(name).arg(script).arg(identities.len());
            for identity in identities {
                command.arg(format!("{}:{identity}", self.prefix));
            }
            add_arguments(&mut command);
            command
        };
        match self.commands.send(Request::One(&command("EVALSHA", &script.digest))).await {
            // `EVAL` loads the script on whichever node has the key, in the same round trip.
            Err(Failure::Sent(error)) if refusal(&error).as_deref() == Some("NOSCRIPT") => {
                self.commands.send(Request::One(&command("EVAL", script.source))).await
            }
            reply => reply,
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
            read_claim(self.run_one(&CLAIM, identity, arguments).await?)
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
            read_flag(&self.run_one(&COMPLETE, identity, arguments).await?)
        })
    }

    fn release(&self, identity: Identity, token: Token) -> BoxFuture<'_, Result<bool, StoreError>> {
        Box::pin(
            async move { read_flag(&self.run_one(&RELEASE, identity, token.to_string()).await?) },
        )
    }

    fn renew(
        &self,
        identity: Identity,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        Box::pin(async move {
            let arguments = (token.to_string(), millis(lifetimes.lease), expiry(lifetimes));
            read_flag(&self.run_one(&RENEW, identity, arguments).await?)
        })
    }

    fn max_batch(&self) -> usize {
        self.max_batch.load(Ordering::Relaxed)
    }

    fn claim_batch<'a>(
        &'a self,
        calls: &'a [ClaimCall],
        lifetimes: Lifetimes,
    ) -> BoxFuture<'a, Result<Vec<Option<Claim>>, StoreError>> {
        Box::pin(self.claim_all(calls, lifetimes))
    }

    fn update_batch<'a>(
        &'a self,
        calls: &'a [UpdateCall],
        lifetimes: Lifetimes,
    ) -> BoxFuture<'a, Result<Vec<Option<bool>>, StoreError>> {
        Box::pin(self.update_all(calls, lifetimes))
    }
}

impl std::fmt::Debug for ValkeyStore {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("ValkeyStore").field("prefix", &self.prefix).finish_non_exhaustive()
    }
}

/// The server keeps a key through the millisecond in which it expires, and a ttl does not.
pub(super) fn expiry(lifetimes: Lifetimes) -> i64 {
    (millis(lifetimes.ttl) - 1).max(1)
}

// Replies are taken apart by hand, because the crate's conversion errors quote what they were given.

pub(super) fn read_claim(reply: Value) -> Result<Claim, StoreError> {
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

pub(super) fn read_flag(reply: &Value) -> Result<bool, StoreError> {
    match reply {
        Value::Int(flag @ (0 | 1)) => Ok(*flag == 1),
        _ => Err(unexpected()),
    }
}

pub(super) fn unexpected() -> StoreError {
    StoreError::unknown("valkey: the reply is not one that the script gives")
}

fn corrupt(cause: impl std::fmt::Display) -> StoreError {
    StoreError::permanent(format!("valkey: the record cannot be read: {cause}"))
}
