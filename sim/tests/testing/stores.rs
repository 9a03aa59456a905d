//! A store in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use idemkeys::memory::MemoryStore;
use idemkeys::{
    BoxFuture, Claim, Fingerprint, Identity, Lifetimes, Store, StoreError, StoredResponse, Token,
};
use idemlab::testing::Simulation;

use super::{assert_says, failure_of};

pub type Claimed = Result<Claim, StoreError>;

/// The library's store, with no `renew`, and with a hook around each claim.
struct Hooked<F>(MemoryStore, F);

/// `hook` gets the lifetimes of a claim, and the means to make it.
pub fn hooked<F>(hook: F) -> impl Store
where
    F: for<'a> Fn(Lifetimes, Make<'a>) -> BoxFuture<'a, Claimed> + Send + Sync + 'static,
{
    Hooked(MemoryStore::new(), hook)
}

pub type Make<'a> = Box<dyn Fn(Lifetimes) -> BoxFuture<'a, Claimed> + Send + 'a>;

impl<F> Store for Hooked<F>
where
    F: for<'a> Fn(Lifetimes, Make<'a>) -> BoxFuture<'a, Claimed> + Send + Sync + 'static,
{
    fn claim(
        &self,
        identity: Identity,
        fingerprint: Fingerprint,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Claimed> {
        (self.1)(lifetimes, Box::new(move |it| self.0.claim(identity, fingerprint, token, it)))
    }

    fn complete(
        &self,
        identity: Identity,
        token: Token,
        response: StoredResponse,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        self.0.complete(identity, token, response)
    }

    fn release(&self, identity: Identity, token: Token) -> BoxFuture<'_, Result<bool, StoreError>> {
        self.0.release(identity, token)
    }
}

fn in_memory<S: Store>(make: impl Fn() -> S + Send + Sync + 'static) -> Simulation {
    Simulation::engine().store_in_memory(make).seeds(0)
}

#[test]
fn the_librarys_store_passes_under_faults() {
    in_memory(MemoryStore::new).scenarios(&["store", "database", "renewal"]).seeds(4).check();
}

#[test]
fn renewal_is_checked_only_on_a_store_that_has_it() {
    let without = in_memory(|| hooked(|lifetimes, claim| claim(lifetimes))).scenarios(&["renewal"]);
    assert_says(&failure_of(without), "Nothing was tested");
    in_memory(MemoryStore::new).scenarios(&["renewal/long-handler"]).check();
}

#[test]
fn a_call_that_is_given_up_is_dropped() {
    struct Counted(Arc<AtomicU64>);
    impl Drop for Counted {
        fn drop(&mut self) {
            // Any later, and it is the end of the run that dropped it.
            let is_in_time = turmoil::sim_elapsed().is_some_and(|it| it < Duration::from_secs(6));
            self.0.fetch_add(is_in_time.into(), Ordering::Relaxed);
        }
    }
    let drops = Arc::new(AtomicU64::new(0));
    let counter = drops.clone();
    let hanging = move || {
        let counter = counter.clone();
        hooked(move |_, _| {
            let counted = Counted(counter.clone());
            Box::pin(async move { (std::future::pending().await, counted).0 })
        })
    };
    let failure = failure_of(in_memory(hanging).scenarios(&["requests/replay"]));
    assert_says(&failure, "the store gave no answer within 5s");
    assert!(drops.load(Ordering::Relaxed) > 0);
}

#[test]
fn a_panic_is_the_stores_own_failure() {
    let panicking = in_memory(|| hooked(|_, _| panic!("out of rope")));
    let failure = failure_of(panicking.scenarios(&["requests/replay"]));
    assert_eq!(failure.rule(), Some("survives"));
    assert_says(&failure, "out of rope");
}

#[test]
fn a_store_that_outlives_its_run_is_not_deterministic() {
    let shared = MemoryStore::new();
    let failure = failure_of(in_memory(move || shared.clone()).seeds(1));
    assert_says(&failure, "not deterministic");
    assert_says(&failure, "state that outlives a run");
}

#[test]
fn a_store_on_the_real_clock_is_told_so() {
    let on_the_real_clock = || {
        let began = std::time::Instant::now();
        // It fails the same way in every run that is far quicker than real time.
        hooked(move |lifetimes, claim| match began.elapsed() > Duration::from_millis(3_100) {
            true => Box::pin(async { Err(StoreError::permanent("too late")) }),
            false => claim(Lifetimes { lease: lifetimes.ttl, ..lifetimes }),
        })
    };
    let failure = failure_of(in_memory(on_the_real_clock).scenarios(&["leases/after-a-throw"]));
    assert_says(&failure, "not deterministic");
}
