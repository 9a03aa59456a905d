//! The store in a map, on tokio's clock. It holds every key until its end, with no other limit.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use crate::{
    BoxFuture, Claim, Fingerprint, Identity, Lifetimes, Store, StoreError, StoredResponse, Token,
    lock,
};

/// More than the one record that a claim can add, so ended ones drain away with no task to do it.
const SWEPT_PER_CLAIM: usize = 8;

/// Keeps records in this process. Clones share them.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<Records>>);

#[derive(Default)]
struct Records {
    by_identity: HashMap<Identity, Record>,
    by_end: BTreeSet<(Instant, Identity)>,
}

struct Record {
    fingerprint: Fingerprint,
    end: Instant,
    state: State,
}

enum State {
    Running { token: Token, lease_end: Instant },
    Completed(StoredResponse),
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn atomically<'a, T>(
        &'a self,
        operation: impl FnOnce(&mut Records, Instant) -> T + Send + 'a,
    ) -> BoxFuture<'a, Result<T, StoreError>> {
        Box::pin(async move { Ok(operation(&mut lock(&self.0), Instant::now())) })
    }
}

impl Store for MemoryStore {
    fn claim(
        &self,
        identity: Identity,
        fingerprint: Fingerprint,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<Claim, StoreError>> {
        self.atomically(move |records, now| {
            records.sweep(now);
            let obstacle = records
                .live(identity, now)
                .and_then(|record| record.obstacle(fingerprint, token, now));
            obstacle.unwrap_or_else(|| {
                records.insert(identity, Record::running(fingerprint, token, lifetimes, now));
                Claim::Claimed
            })
        })
    }

    fn complete(
        &self,
        identity: Identity,
        token: Token,
        response: StoredResponse,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        self.atomically(move |records, now| {
            let Some(record) = records.held(identity, token, now) else { return false };
            record.state = State::Completed(response);
            true
        })
    }

    fn release(&self, identity: Identity, token: Token) -> BoxFuture<'_, Result<bool, StoreError>> {
        self.atomically(move |records, now| {
            let is_held = records.held(identity, token, now).is_some();
            if is_held {
                records.remove(identity);
            }
            is_held
        })
    }

    fn renew(
        &self,
        identity: Identity,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        self.atomically(move |records, now| {
            let Some(&mut Record { fingerprint, .. }) = records.held(identity, token, now) else {
                return false;
            };
            records.insert(identity, Record::running(fingerprint, token, lifetimes, now));
            true
        })
    }
}

impl Records {
    fn live(&mut self, identity: Identity, now: Instant) -> Option<&mut Record> {
        self.by_identity.get_mut(&identity).filter(|record| record.end > now)
    }

    fn held(&mut self, identity: Identity, by: Token, now: Instant) -> Option<&mut Record> {
        self.live(identity, now)
            .filter(|record| matches!(record.state, State::Running { token, .. } if token == by))
    }

    fn insert(&mut self, identity: Identity, record: Record) {
        self.remove(identity);
        self.by_end.insert((record.end, identity));
        self.by_identity.insert(identity, record);
    }

    fn remove(&mut self, identity: Identity) {
        if let Some(record) = self.by_identity.remove(&identity) {
            self.by_end.remove(&(record.end, identity));
        }
    }

    fn sweep(&mut self, now: Instant) {
        for _ in 0..SWEPT_PER_CLAIM {
            let Some(&(_, identity)) = self.by_end.first().filter(|(end, _)| *end <= now) else {
                break;
            };
            self.remove(identity);
        }
    }
}

impl Record {
    fn running(fingerprint: Fingerprint, token: Token, lifetimes: Lifetimes, now: Instant) -> Self {
        Self {
            fingerprint,
            end: now + lifetimes.ttl,
            state: State::Running { token, lease_end: now + lifetimes.lease },
        }
    }

    /// The answer to a claim that may not overwrite this record.
    fn obstacle(&self, fingerprint: Fingerprint, claimant: Token, now: Instant) -> Option<Claim> {
        match &self.state {
            State::Completed(response) => {
                Some(Claim::Completed(self.fingerprint, response.clone()))
            }
            State::Running { token, lease_end } => {
                let is_free =
                    self.fingerprint == fingerprint && (*token == claimant || *lease_end <= now);
                (!is_free).then_some(Claim::Running(self.fingerprint))
            }
        }
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("MemoryStore")
            .field("records", &lock(&self.0).by_identity.len())
            .finish()
    }
}
