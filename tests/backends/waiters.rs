//! Ten thousand waiters in one process, over one listening connection.

use futures_util::future::join_all;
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
    all_are_answered(backend, 1).await;
}

async fn ten_thousand_on_as_many_keys(backend: Backend) {
    all_are_answered(backend, WAITERS).await;
}

async fn all_are_answered(backend: Backend, key_count: usize) {
    let (server, relay, channel) = (backend.private(), Relay::default(), unique_name());
    let (store, polled) = (server.store("keys").await, server.store("keys").await);
    let (listener, announcer) = (
        server.through(&relay).notifier(&channel, PATIENT).await,
        server.notifier(&channel, PATIENT).await,
    );
    let heard = Heard::on(&*listener);
    let keys = IdempotencyKeys::builder(polled)
        .notifier(listener)
        .wait(HANG)
        .store_deadline(HANG)
        .build()
        .unwrap();
    let held = join_all((0..key_count).map(|_| hold(&*store, LASTING))).await;
    let identities: Vec<Identity> = held.iter().map(|(identity, _)| *identity).collect();

    let wait = |&identity| {
        let keys = keys.clone();
        tokio::spawn(async move { keys.begin(identity, REQUEST).await })
    };
    let waiters: Vec<_> = identities.iter().cycle().take(WAITERS).map(wait).collect();
    until(async || keys.stats().waiters == WAITERS as u64).await;
    for (batch, identities) in held.chunks(256).zip(identities.chunks(256)) {
        let complete = |&(identity, token)| store.complete(identity, token, response("done"));
        assert!(join_all(batch.iter().map(complete)).await.into_iter().all(Result::unwrap));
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
