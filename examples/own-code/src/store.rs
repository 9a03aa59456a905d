//! A store for the `idemkeys` engine on Valkey, with a layout of its own. It claims with a script,
//! ends with `WATCH` and `MULTI`, and cannot renew.

use std::sync::Mutex;

use idemkeys::{
    BoxError, BoxFuture, Claim, Fingerprint, Identity, Lifetimes, Store, StoreError,
    StoredResponse, Token,
};
use redis::aio::MultiplexedConnection as Connection;
use redis::{Pipeline, RedisConnectionInfo, RedisResult, cmd, pipe};

use crate::Connector;

pub const CLAIM: &str = include_str!("claim.lua");

pub struct LeaseKeyStore {
    connector: Connector,
    claim: String,
    /// `WATCH` belongs to a connection, so each call has one to itself.
    idle: Mutex<Vec<Connection>>,
}

impl LeaseKeyStore {
    /// `claim` is [`CLAIM`], but for the test that puts a bug in it.
    pub fn new(connector: Connector, claim: &str) -> Self {
        Self { connector, claim: claim.to_owned(), idle: Mutex::default() }
    }

    async fn take(&self) -> Result<Connection, StoreError> {
        let idle = self.idle.lock().unwrap().pop();
        match idle {
            Some(connection) => Ok(connection),
            None => self.connect().await.map_err(StoreError::transient),
        }
    }

    async fn connect(&self) -> Result<Connection, BoxError> {
        let (info, stream) = (RedisConnectionInfo::default(), self.connector.connect().await?);
        let (connection, driver) =
            Connection::new_with_config(&info, stream, Default::default()).await?;
        tokio::spawn(driver);
        Ok(connection)
    }

    /// A call that is dropped never gets here, so its connection is closed.
    fn put_back<T>(&self, connection: Connection, reply: RedisResult<T>) -> Result<T, StoreError> {
        let mut idle = self.idle.lock().unwrap();
        match reply {
            Ok(_) => idle.push(connection),
            // Whatever broke this one has likely broken the others.
            Err(_) => idle.clear(),
        }
        reply.map_err(StoreError::unknown)
    }

    /// Runs `writes` if `token` holds the record, and says whether it did.
    async fn end(
        &self,
        key: &str,
        token: Token,
        writes: &mut Pipeline,
    ) -> Result<bool, StoreError> {
        let mut connection = self.take().await?;
        let transaction = async {
            let mut read = pipe();
            read.cmd("WATCH").arg(key).ignore().hget(key, "holder");
            loop {
                let (holder,): (Option<String>,) = read.query_async(&mut connection).await?;
                if holder != Some(token.to_string()) {
                    return cmd("UNWATCH").exec_async(&mut connection).await.map(|()| false);
                }
                // No answer means that the record has changed since it was read.
                if writes.atomic().query_async::<Option<()>>(&mut connection).await?.is_some() {
                    return Ok(true);
                }
            }
        };
        let held = transaction.await;
        self.put_back(connection, held)
    }
}

fn record(identity: Identity) -> String {
    format!("record:{identity}")
}

fn read_claim(reply: &[Vec<u8>]) -> Result<Claim, BoxError> {
    let [request, response @ ..] = reply else { return Ok(Claim::Claimed) };
    let request = Fingerprint::from_hex(request).ok_or("the fingerprint is corrupt")?;
    let [status, headers, body] = response else { return Ok(Claim::Running(request)) };
    let status = str::from_utf8(status)?.parse()?;
    Ok(Claim::Completed(request, StoredResponse::decode(status, headers, body.clone())?))
}

impl Store for LeaseKeyStore {
    fn claim(
        &self,
        identity: Identity,
        fingerprint: Fingerprint,
        token: Token,
        Lifetimes { lease, ttl }: Lifetimes,
    ) -> BoxFuture<'_, Result<Claim, StoreError>> {
        Box::pin(async move {
            let mut eval = cmd("EVAL");
            eval.arg(&self.claim).arg(2).arg(record(identity)).arg(format!("lease:{identity}"));
            eval.arg(fingerprint.to_string()).arg(token.to_string());
            eval.arg(lease.as_millis() as u64).arg(ttl.as_millis() as u64);
            let mut connection = self.take().await?;
            let reply = eval.query_async::<Vec<Vec<u8>>>(&mut connection).await;
            read_claim(&self.put_back(connection, reply)?).map_err(StoreError::permanent)
        })
    }

    fn complete(
        &self,
        identity: Identity,
        token: Token,
        response: StoredResponse,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        Box::pin(async move {
            let (key, mut writes) = (record(identity), pipe());
            writes.cmd("HSET").arg(&key).arg("status").arg(response.status().as_u16());
            writes
                .arg("headers")
                .arg(response.headers_json())
                .arg("body")
                .arg(&response.body()[..]);
            self.end(&key, token, writes.hdel(&key, "holder")).await
        })
    }

    fn release(&self, identity: Identity, token: Token) -> BoxFuture<'_, Result<bool, StoreError>> {
        let key = record(identity);
        Box::pin(async move { self.end(&key, token, pipe().del(&key)).await })
    }
}
