//! Ten thousand waiters in one process, over one listening connection.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use idemkeys::memory::MemoryStore;
use idemkeys::{IdempotencyKeys, Identity, Outcome, Store};
use libtest_mimic::Trial;

use crate::support::backend::{Backend, PATIENT, on_both};
use crate::support::relay::Relay;
use crate::support::*;

const WAITERS: usize = 10_000;

pub fn trials() -> Vec<Trial> {
    on_both![ten_thousand_on_one_key, ten_thousand_on_as_many_keys]
}

async fn ten_thousand_on_one_key(backend: Backend) {
    all_are_answered(backend, backend.shared().store(&unique_name()).await, 1).await;
}

/// The store is in memory, as ten thousand polls a second would make this a test of the machine.
async fn ten_thousand_on_as_many_keys(backend: Backend) {
    all_are_answered(backend, Arc::new(MemoryStore::new()), WAITERS).await;
}

async fn all_are_answered(backend: Backend, store: Arc<dyn Store>, key_count: usize) {
    let (server, relay, channel) = (backend.shared(), Relay::default(), unique_name());
    let (listener, announcer) = (
        server.through(&relay).notifier(&channel, PATIENT).await,
        server.notifier(&channel, PATIENT).await,
    );
    let heard = Heard::on(&*listener);
    let keys = IdempotencyKeys::builder(store.clone())
        .notifier(listener)
        .wait(HANG)
        .store_deadline(HANG)
        .build()
        .unwrap();
    let held: Vec<_> = stream::iter(0..key_count).then(|_| hold(&*store, LASTING)).collect().await;
    let identities: Vec<Identity> = held.iter().map(|(identity, _)| *identity).collect();

    let wait = |&identity| {
        let keys = keys.clone();
        tokio::spawn(async move { keys.begin(identity, REQUEST).await })
    };
    let waiters: Vec<_> = identities.iter().cycle().take(WAITERS).map(wait).collect();
    until(async || keys.stats().waiters == WAITERS as u64).await;
    for (batch, identities) in held.chunks(256).zip(identities.chunks(256)) {
        for (identity, token) in batch {
            assert!(store.complete(*identity, *token, response("done")).await.unwrap());
        }
        announcer.announce(identities).await.unwrap();
    }

    for waiter in waiters {
        assert!(
            matches!(waiter.await.unwrap().unwrap(), Outcome::Replay(stored) if stored == response("done"))
        );
    }
    until(async || heard.has(identities[key_count - 1])).await;
    let woken: std::collections::BTreeSet<_> =
        heard.wakes.lock().unwrap().iter().copied().collect();
    assert!(identities.iter().all(|identity| woken.contains(identity)));
    assert!(relay.dials() <= 2, "one connection listens, and one publishes");
    until(async || (keys.stats().waiters, keys.stats().watched_keys) == (0, 0)).await;
}
