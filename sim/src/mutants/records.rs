//! A Valkey store whose bugs are in its script, or in using two commands for one operation.

use std::sync::{Arc, Mutex};
use std::time::UNIX_EPOCH;

use idemkeys::{
    BoxError, BoxFuture, Claim, Fingerprint, Identity, Lifetimes, Store, StoreError,
    StoredResponse, Token,
};

use super::{Mutant, lock};
use crate::subject::{Backends, Line};
use crate::wire::resp::Value;

const SCRIPT: &[u8] = include_bytes!("records.lua");
const MAX_IDLE_LINES: usize = 8;

pub struct Records {
    mutant: Mutant,
    backends: Arc<Backends>,
    idle: Mutex<Vec<Line>>,
}

impl Records {
    pub fn new(mutant: Mutant, backends: Arc<Backends>) -> Self {
        Self { mutant, backends, idle: Mutex::default() }
    }

    async fn call(&self, command: &[&[u8]]) -> Result<Value, BoxError> {
        let idle = lock(&self.idle).pop();
        let mut line = match idle {
            Some(line) => line,
            None => Line::open(&self.backends).await?,
        };
        let reply = async { line.send(command).await.and(line.receive().await) }.await;
        let mut idle = lock(&self.idle);
        match &reply {
            Err(error)
                if self.mutant == Mutant::StaysOnDemotedNode
                    && error.to_string().contains("READONLY") =>
            {
                idle.push(line)
            }
            // What broke this connection has likely broken the others.
            Err(_) => idle.clear(),
            Ok(_) if idle.len() < MAX_IDLE_LINES => idle.push(line),
            Ok(_) => {}
        }
        Ok(reply?)
    }

    async fn script(
        &self,
        key: &[u8],
        operation: &str,
        arguments: &[&[u8]],
    ) -> Result<Value, BoxError> {
        let head =
            [b"EVAL", SCRIPT, b"1", key, self.mutant.name().as_bytes(), operation.as_bytes()];
        self.call(&[&head, arguments].concat()).await
    }

    fn key(&self, identity: Identity) -> Vec<u8> {
        format!("{}:{identity}", self.backends.config.prefix).into_bytes()
    }

    async fn try_claim(
        &self,
        key: &[u8],
        wanted: Fingerprint,
        token: Token,
        lifetimes: Lifetimes,
    ) -> Result<Claim, BoxError> {
        let [lease, ttl] =
            [lifetimes.lease, lifetimes.ttl].map(|time| time.as_millis().to_string());
        let now = (self.backends.surroundings.clock)().duration_since(UNIX_EPOCH)?.as_millis();
        let texts = [wanted.to_string(), token.to_string(), lease, ttl, now.to_string()];
        let arguments = texts.each_ref().map(String::as_bytes);
        let ask = async |operation| read_claim(&self.script(key, operation, &arguments).await?);
        let claim =
            ask(if self.mutant == Mutant::CheckThenClaim { "look" } else { "claim" }).await?;
        match (self.mutant, &claim) {
            (Mutant::CheckThenClaim, Claim::Claimed) => return ask("seize").await,
            (Mutant::RunsWhenRecordVanishes, Claim::Running(_)) => return ask("look").await,
            (Mutant::TakeoverReadsThenWrites, Claim::Running(_)) => {
                let seen = ask("look").await?;
                return if matches!(seen, Claim::Claimed) { ask("seize").await } else { Ok(seen) };
            }
            (Mutant::ExpirySetSeparately, Claim::Claimed) => {
                _ = self.call(&[b"PEXPIRE", key, arguments[3]]).await?
            }
            (Mutant::RefusalDeletesRecord, Claim::Running(held) | Claim::Completed(held, _))
                if *held != wanted =>
            {
                self.call(&[b"DEL", key]).await?;
            }
            _ => {}
        }
        Ok(claim)
    }

    async fn try_complete(
        &self,
        key: &[u8],
        token: Token,
        response: StoredResponse,
    ) -> Result<bool, BoxError> {
        let texts =
            [token.to_string(), response.status().as_str().to_owned(), response.headers_json()];
        let ([token, status, headers], body) =
            (texts.each_ref().map(String::as_bytes), &response.body()[..]);
        if self.mutant != Mutant::ResponseInTwoWrites {
            return Ok(self.script(key, "complete", &[token, status, headers, body]).await?
                == Value::Integer(1));
        }
        let was_held =
            self.script(key, "complete", &[token, status, b"[]", b""]).await? == Value::Integer(1);
        if was_held {
            self.call(&[b"HSET", key, b"headers", headers, b"body", body]).await?;
        }
        Ok(was_held)
    }
}

fn read_claim(reply: &Value) -> Result<Claim, BoxError> {
    let fields: Vec<_> = reply
        .as_items()
        .ok_or("the reply is no list")?
        .iter()
        .filter_map(Value::as_bytes)
        .collect();
    let fingerprint = |digits| Fingerprint::from_hex(digits).ok_or("the fingerprint is not hex");
    Ok(match fields[..] {
        [] => Claim::Claimed,
        [held] => Claim::Running(fingerprint(held)?),
        [held, status, headers, body] => {
            let response =
                StoredResponse::decode(str::from_utf8(status)?.parse()?, headers, body.clone())?;
            Claim::Completed(fingerprint(held)?, response)
        }
        _ => return Err("the reply has an odd length".into()),
    })
}

impl Store for Records {
    fn claim(
        &self,
        identity: Identity,
        wanted: Fingerprint,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<Claim, StoreError>> {
        Box::pin(async move {
            self.try_claim(&self.key(identity), wanted, token, lifetimes)
                .await
                .map_err(StoreError::unknown)
        })
    }

    fn complete(
        &self,
        identity: Identity,
        token: Token,
        response: StoredResponse,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        Box::pin(async move {
            self.try_complete(&self.key(identity), token, response)
                .await
                .map_err(StoreError::unknown)
        })
    }

    fn release(&self, identity: Identity, token: Token) -> BoxFuture<'_, Result<bool, StoreError>> {
        Box::pin(async move {
            let reply =
                self.script(&self.key(identity), "release", &[token.to_string().as_bytes()]).await;
            Ok(reply.map_err(StoreError::unknown)? == Value::Integer(1))
        })
    }
}
