//! A store and a notifier that record their calls and misbehave on request.

use std::future::pending;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, Weak};

use idemkeys::memory::MemoryStore;
use idemkeys::*;
use tokio::time::Instant;

use crate::rig::pass;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Op {
    Claim,
    Complete,
    Release,
    Renew,
}

/// What happens to one call.
#[derive(Debug, Clone, Copy)]
pub enum Fault {
    Refuse,
    Reject,
    Hang,
    Panic,
    LoseReply,
    SlowRequest(u64),
    SlowReply(u64),
}

pub struct Call {
    pub op: Op,
    pub at: u64,
    pub token: Token,
}

pub struct FakeStore {
    pub records: MemoryStore,
    pub calls: Mutex<Vec<Call>>,
    faults: Mutex<Vec<(Op, Fault)>>,
    /// Applies to every call that has no fault of its own.
    pub link: Link,
    born: Instant,
}

/// The way to the store, which takes calls in order. Times are milliseconds.
#[derive(Default)]
pub struct Link {
    /// How long a call takes besides `service`. Calls spend this side by side.
    pub distance: AtomicU64,
    /// How long a call has the store to itself, even if its caller has given up.
    pub service: AtomicU64,
    /// When the store gets to a call that is sent now.
    pub busy_until: AtomicU64,
}

impl Link {
    fn delay(&self, now: u64) -> u64 {
        let done = self.busy_until.load(Relaxed).max(now) + self.service.load(Relaxed);
        self.busy_until.store(done, Relaxed);
        done - now + self.distance.load(Relaxed)
    }
}

impl FakeStore {
    pub fn new() -> Self {
        Self {
            records: MemoryStore::new(),
            calls: Mutex::default(),
            faults: Mutex::default(),
            link: Link::default(),
            born: Instant::now(),
        }
    }

    /// Milliseconds since the test began.
    pub fn now(&self) -> u64 {
        self.born.elapsed().as_millis() as u64
    }

    /// The next calls of `op` meet these faults, one each.
    pub fn script(&self, op: Op, faults: impl IntoIterator<Item = Fault>) {
        self.faults.lock().unwrap().extend(faults.into_iter().map(|fault| (op, fault)));
    }

    pub fn times(&self, op: Op) -> Vec<u64> {
        self.calls.lock().unwrap().iter().filter(|call| call.op == op).map(|call| call.at).collect()
    }

    fn call<'a, T: Send + 'a>(
        &self,
        op: Op,
        token: Token,
        apply: BoxFuture<'a, Result<T, StoreError>>,
    ) -> BoxFuture<'a, Result<T, StoreError>> {
        self.calls.lock().unwrap().push(Call { op, at: self.now(), token });
        let fault = self.faults.lock().unwrap().extract_if(.., |(wanted, _)| *wanted == op).next();
        let fault = match fault {
            Some((_, fault)) => fault,
            None => match self.link.delay(self.now()) {
                0 => return apply,
                delay => Fault::SlowRequest(delay),
            },
        };
        Box::pin(async move {
            match fault {
                Fault::Refuse => Err(StoreError::transient("refused")),
                Fault::Reject => Err(StoreError::permanent("rejected")),
                Fault::Hang => pending().await,
                Fault::Panic => panic!("a scripted panic in the store"),
                Fault::LoseReply => apply.await.and(Err(StoreError::unknown("reply lost"))),
                Fault::SlowRequest(millis) => {
                    pass(millis).await;
                    apply.await
                }
                Fault::SlowReply(millis) => {
                    let reply = apply.await;
                    pass(millis).await;
                    reply
                }
            }
        })
    }
}

impl Store for FakeStore {
    fn claim(
        &self,
        identity: Identity,
        fingerprint: Fingerprint,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<Claim, StoreError>> {
        self.call(Op::Claim, token, self.records.claim(identity, fingerprint, token, lifetimes))
    }

    fn complete(
        &self,
        identity: Identity,
        token: Token,
        response: StoredResponse,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        self.call(Op::Complete, token, self.records.complete(identity, token, response))
    }

    fn release(&self, identity: Identity, token: Token) -> BoxFuture<'_, Result<bool, StoreError>> {
        self.call(Op::Release, token, self.records.release(identity, token))
    }

    fn renew(
        &self,
        identity: Identity,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        self.call(Op::Renew, token, self.records.renew(identity, token, lifetimes))
    }
}

/// Hears nothing by itself: the test calls its sink.
#[derive(Default)]
pub struct FakeNotifier {
    /// Every batch that it was asked to send.
    pub batches: Mutex<Vec<Vec<Identity>>>,
    /// Applies to every batch.
    pub fault: Mutex<Option<Fault>>,
    sink: Mutex<Option<Weak<dyn Sink>>>,
    closed: Mutex<bool>,
}

impl FakeNotifier {
    pub fn sink(&self) -> std::sync::Arc<dyn Sink> {
        self.sink.lock().unwrap().as_ref().unwrap().upgrade().unwrap()
    }

    pub fn suffer(&self, fault: Fault) {
        *self.fault.lock().unwrap() = Some(fault);
    }

    pub fn announced(&self) -> Vec<Identity> {
        self.batches.lock().unwrap().concat()
    }
}

impl Notifier for FakeNotifier {
    fn attach(&self, sink: Weak<dyn Sink>) {
        *self.sink.lock().unwrap() = Some(sink);
    }

    fn announce<'a>(&'a self, identities: &'a [Identity]) -> BoxFuture<'a, Result<(), BoxError>> {
        self.batches.lock().unwrap().push(identities.to_vec());
        let fault = *self.fault.lock().unwrap();
        Box::pin(async move {
            match fault {
                None => {}
                Some(Fault::Hang) => pending().await,
                Some(Fault::Panic) => panic!("a scripted panic in the notifier"),
                Some(Fault::SlowRequest(millis) | Fault::SlowReply(millis)) => pass(millis).await,
                Some(Fault::Refuse | Fault::Reject | Fault::LoseReply) => {
                    return Err("refused".into());
                }
            }
            Ok(())
        })
    }

    fn health(&self) -> Health {
        if *self.closed.lock().unwrap() { Health::Closed } else { Health::Listening }
    }

    fn close(&self) -> BoxFuture<'_, Result<(), BoxError>> {
        *self.closed.lock().unwrap() = true;
        Box::pin(async { Ok(()) })
    }
}
