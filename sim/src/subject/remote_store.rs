//! Carries calls of the `Store` trait over a connection, one `FCALL` each, so that the fault layer
//! can delay, refuse, cut and hold them. [`RemoteStore`] sends, and [`answer`] makes the call.

use std::io::ErrorKind;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use idemkeys::{
    BoxFuture, Claim, Fingerprint, Identity, Lifetimes, Store, StoreError, StoredResponse, Token,
};

use super::{Backends, Line, remarks};
use crate::wire::resp::Value;

const CONNECTIONS: NonZeroUsize = NonZeroUsize::new(16).unwrap();

/// A server's handle on the store that all servers share.
pub struct RemoteStore {
    backends: Arc<Backends>,
    idle: Mutex<Vec<Line>>,
}

impl RemoteStore {
    /// It dials when it is first used.
    pub fn new(backends: Arc<Backends>) -> Self {
        Self { backends, idle: Mutex::default() }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Line>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn call(
        &self,
        method: &str,
        identity: Identity,
        token: Token,
        rest: Vec<Bytes>,
    ) -> Result<Vec<Bytes>, StoreError> {
        let (identity, token) = (identity.to_string(), token.to_string());
        let first = ["FCALL", method, "1", &identity, &token].map(str::as_bytes);
        let words = Vec::from_iter(first.into_iter().chain(rest.iter().map(|word| &word[..])));
        let idle = self.idle().pop();
        let mut line = match idle {
            Some(line) => line,
            None => Line::open(&self.backends).await.map_err(StoreError::transient)?,
        };
        let reply = async {
            line.send(&words).await?;
            line.receive().await
        }
        .await;
        let reply = reply.map_err(|error| match error.kind() {
            // A refusal in the database's name.
            ErrorKind::Other => StoreError::transient(error),
            _ => {
                self.idle().clear();
                StoreError::unknown(error)
            }
        })?;
        self.idle().push(line);
        let words = reply.as_items().unwrap_or_default().iter().filter_map(Value::as_bytes);
        let words = Vec::from_iter(words.cloned());
        let text = || String::from_utf8_lossy(&words[1]).into_owned();
        match &words[0][..] {
            b"unknown" => Err(StoreError::unknown(text())),
            b"transient" => Err(StoreError::transient(text())),
            b"permanent" => Err(StoreError::permanent(text())),
            b"panic" => panic!("the store {}", text()),
            _ => Ok(words),
        }
    }

    fn was_held(
        &self,
        method: &'static str,
        identity: Identity,
        token: Token,
        rest: Vec<Bytes>,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        Box::pin(async move { Ok(self.call(method, identity, token, rest).await?[0] == "true") })
    }
}

impl Store for RemoteStore {
    fn claim(
        &self,
        identity: Identity,
        fingerprint: Fingerprint,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<Claim, StoreError>> {
        Box::pin(async move {
            let rest = [write_lifetimes(lifetimes), vec![word(fingerprint)]].concat();
            Ok(match &self.call("claim", identity, token, rest).await?[..] {
                [_, holder] => Claim::Running(read_fingerprint(holder)),
                [_, holder, response @ ..] => {
                    Claim::Completed(read_fingerprint(holder), read_response(response))
                }
                _ => Claim::Claimed,
            })
        })
    }

    fn complete(
        &self,
        identity: Identity,
        token: Token,
        response: StoredResponse,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        self.was_held("complete", identity, token, write_response(&response))
    }

    fn release(&self, identity: Identity, token: Token) -> BoxFuture<'_, Result<bool, StoreError>> {
        self.was_held("release", identity, token, Vec::new())
    }

    fn renew(
        &self,
        identity: Identity,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        self.was_held("renew", identity, token, write_lifetimes(lifetimes))
    }

    fn max_calls(&self) -> Option<NonZeroUsize> {
        Some(CONNECTIONS)
    }
}

/// Whether a [`RemoteStore`] sent this command.
pub fn is_call(words: &[Bytes]) -> bool {
    words.first().is_some_and(|name| name == "FCALL")
}

/// Whether this call of a [`RemoteStore`] is a claim.
pub fn is_claim(words: &[Bytes]) -> bool {
    words[1] == "claim"
}

/// Makes the call that a [`RemoteStore`] sent as `words`, and gives the reply.
pub async fn answer(store: &dyn Store, words: &[Bytes]) -> Value {
    let identity = Identity::from_hex(&words[3]).expect(OWN_WORDS);
    let (token, rest) = (Token::from_hex(&words[4]).expect(OWN_WORDS), &words[5..]);
    let held = |held: bool| vec![word(held)];
    let outcome = match &words[1][..] {
        b"claim" => {
            let fingerprint = read_fingerprint(&rest[2]);
            store.claim(identity, fingerprint, token, read_lifetimes(rest)).await.map(write_claim)
        }
        b"complete" => store.complete(identity, token, read_response(rest)).await.map(held),
        b"renew" => store.renew(identity, token, read_lifetimes(rest)).await.map(held),
        _ => store.release(identity, token).await.map(held),
    };
    reply(outcome.unwrap_or_else(|error| {
        let class = match (error.is_unknown(), error.is_retryable()) {
            (true, _) => "unknown",
            (false, true) => "transient",
            (false, false) => "permanent",
        };
        vec![word(class), word(remarks::with_causes(&error))]
    }))
}

/// The reply that has the caller panic in the store's place.
pub fn panicked(message: String) -> Value {
    reply(vec![word("panic"), word(message)])
}

const OWN_WORDS: &str = "this module wrote it";

fn reply(words: Vec<Bytes>) -> Value {
    Value::Array(words.into_iter().map(Value::Bulk).collect())
}

fn word(value: impl ToString) -> Bytes {
    value.to_string().into()
}

fn number<T: std::str::FromStr>(word: &[u8]) -> T {
    String::from_utf8_lossy(word).parse().ok().expect(OWN_WORDS)
}

fn read_fingerprint(word: &[u8]) -> Fingerprint {
    Fingerprint::from_hex(word).expect(OWN_WORDS)
}

fn write_claim(claim: Claim) -> Vec<Bytes> {
    match claim {
        Claim::Claimed => vec![word("claimed")],
        Claim::Running(holder) => vec![word("running"), word(holder)],
        Claim::Completed(holder, response) => {
            [vec![word("completed"), word(holder)], write_response(&response)].concat()
        }
    }
}

fn write_lifetimes(Lifetimes { lease, ttl }: Lifetimes) -> Vec<Bytes> {
    vec![word(lease.as_millis()), word(ttl.as_millis())]
}

fn read_lifetimes(words: &[Bytes]) -> Lifetimes {
    let [lease, ttl] = [0, 1].map(|index| Duration::from_millis(number(&words[index])));
    Lifetimes { lease, ttl }
}

fn write_response(response: &StoredResponse) -> Vec<Bytes> {
    vec![word(response.status().as_u16()), word(response.headers_json()), response.body().clone()]
}

fn read_response(words: &[Bytes]) -> StoredResponse {
    StoredResponse::decode(number(&words[0]), &words[1], words[2].clone()).expect(OWN_WORDS)
}
