//! Each race over a row, forced: a rival's statement stays uncommitted until ours waits for it.

use std::sync::Arc;

use idemkeys::postgres::PostgresStore;
use idemkeys::{Claim, Identity, Lifetimes, Store, Token};
use libtest_mimic::Trial;
use tokio_postgres::Client;

use super::{isolated, scalar};
use crate::support::backend::{Backend, Server};
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    let levels = ["read committed", "repeatable read", "serializable"].map(|level| {
        trial(
            format!("postgres::races::under_{}", level.replace(' ', "_")),
            &[Need::Postgres],
            move || every_race(level),
        )
    });
    let others = trials![[Need::Postgres]; a_record_that_vanishes_after_a_lost_write_is_claimed, a_poll_does_not_wait_for_an_open_transaction];
    levels.into_iter().chain(others).collect()
}

#[derive(Debug, Clone, Copy)]
enum Act {
    Claim,
    ClaimAsAnotherRequest,
    ClaimAndComplete,
    /// The same claim as the one that follows it, as when a reply was lost.
    FirstTry,
    Complete,
    Release,
    Renew,
    Sweep,
}

async fn every_race(level: &str) {
    let (absent, lapsed, ended) = (None, Some(BRIEF_LEASE), Some(BRIEF_KEY));
    let (running, completed) =
        (Claim::Running(REQUEST), Claim::Completed(REQUEST, response("rival")));
    let table = Table::new(level).await;
    for (before, act, expected) in [
        (absent, Act::Claim, &running),
        (absent, Act::ClaimAsAnotherRequest, &Claim::Running(OTHER_REQUEST)),
        (absent, Act::ClaimAndComplete, &completed),
        (absent, Act::FirstTry, &Claim::Claimed),
        (lapsed, Act::Claim, &running),
        (lapsed, Act::Complete, &completed),
        (lapsed, Act::Renew, &running),
        (lapsed, Act::Release, &Claim::Claimed),
        (ended, Act::Claim, &running),
        (ended, Act::ClaimAsAnotherRequest, &Claim::Running(OTHER_REQUEST)),
        (ended, Act::Sweep, &Claim::Claimed),
    ] {
        for (end, expected) in [("COMMIT", expected), ("ROLLBACK", &Claim::Claimed)] {
            let ((identity, old), ours) = (table.prepare(before).await, new_token());
            table.rival.begin(act, identity, old, ours).await;
            let claim = table
                .rival
                .race(end, table.store.claim(identity, REQUEST, ours, LASTING))
                .await
                .unwrap();
            assert_eq!(claim, *expected, "{before:?}, {act:?}, {end}");
            assert_eq!(table.store.release(identity, ours).await.unwrap(), claim == Claim::Claimed);
        }
    }
    for ending in [Act::Complete, Act::Release, Act::Renew] {
        for (end, takes_effect) in [("COMMIT", false), ("ROLLBACK", true)] {
            let (identity, old) = table.prepare(lapsed).await;
            table.rival.begin(Act::Claim, identity, old, old).await;
            let did = table.rival.race(end, act(&table.store, ending, identity, old, old)).await;
            assert_eq!(did, takes_effect, "the old holder's {ending:?}, {end}");
            assert!(takes_effect || poll(&table.store, identity).await == running);
        }
    }
}

/// A table lock that queues behind the lost write holds back the read that follows it.
async fn a_record_that_vanishes_after_a_lost_write_is_claimed() {
    let table = Table::new("read committed").await;
    let (releaser, winner) = (Rival::new(&table.server, &table.name).await, new_token());
    let (identity, old) = table.prepare(Some(BRIEF_LEASE)).await;
    table.rival.begin(Act::FirstTry, identity, old, winner).await;

    let (claim, ()) = tokio::join!(poll(&table.store, identity), async {
        table.rival.until_blocking(1).await;
        let lock = format!("BEGIN; LOCK TABLE {}", table.name);
        let (locked, ()) = tokio::join!(releaser.client.batch_execute(&lock), async {
            table.rival.until_blocking(2).await;
            table.rival.client.batch_execute("COMMIT").await.unwrap();
        });
        locked.unwrap();
        releaser.until_blocking(1).await;
        assert!(releaser.store.release(identity, winner).await.unwrap());
        releaser.client.batch_execute("COMMIT").await.unwrap();
    });
    assert_eq!(claim, Claim::Claimed);
    assert_eq!(poll(&table.store, identity).await, Claim::Running(REQUEST));
}

async fn a_poll_does_not_wait_for_an_open_transaction() {
    let table = Table::new("read committed").await;
    let (identity, token) = table.prepare(Some(LASTING)).await;
    table.rival.begin(Act::Complete, identity, token, token).await;
    assert_eq!(poll(&table.store, identity).await, Claim::Running(REQUEST));
}

struct Table {
    server: Server,
    name: String,
    store: PostgresStore,
    rival: Rival,
}

impl Table {
    async fn new(level: &str) -> Self {
        let (server, name) = (Backend::Postgres.shared(), unique_name());
        let strict = isolated(&server, level);
        assert_eq!(
            scalar::<String>(&strict.client().await, "SHOW transaction_isolation").await,
            level
        );
        Self {
            store: strict.postgres_store(&name).await,
            rival: Rival::new(&server, &name).await,
            server,
            name,
        }
    }

    /// A key, and the token that claimed it with these lifetimes, if any did.
    async fn prepare(&self, lifetimes: Option<Lifetimes>) -> (Identity, Token) {
        let Some(lifetimes) = lifetimes else { return (new_identity(), new_token()) };
        let held = hold(&self.store, lifetimes).await;
        outlive_brief().await;
        held
    }
}

/// A store whose statements run in a transaction that the test ends.
struct Rival {
    client: Arc<Client>,
    store: PostgresStore,
}

impl Rival {
    async fn new(server: &Server, table: &str) -> Self {
        let client = Arc::new(server.client().await);
        Self {
            store: PostgresStore::builder().table(table).build_on(Arc::clone(&client)).unwrap(),
            client,
        }
    }

    async fn begin(&self, what: Act, identity: Identity, holder: Token, retrier: Token) {
        self.client.batch_execute("BEGIN").await.unwrap();
        assert!(act(&self.store, what, identity, holder, retrier).await, "{what:?} had no effect");
    }

    /// Ends the transaction once `ours` is waiting for it.
    async fn race<T>(&self, end: &str, ours: impl Future<Output = T>) -> T {
        let finish = async {
            self.until_blocking(1).await;
            self.client.batch_execute(end).await.unwrap();
        };
        tokio::join!(ours, finish).0
    }

    async fn until_blocking(&self, sessions: i64) {
        let blocked = "SELECT count(*) FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))";
        until(async || scalar::<i64>(&self.client, blocked).await >= sessions).await;
    }
}

/// Says whether the act took effect.
async fn act(
    store: &PostgresStore,
    act: Act,
    identity: Identity,
    holder: Token,
    retrier: Token,
) -> bool {
    let wins = async |fingerprint, token| {
        store.claim(identity, fingerprint, token, LASTING).await.unwrap() == Claim::Claimed
    };
    let completes = async || store.complete(identity, holder, response("rival")).await.unwrap();
    match act {
        Act::Claim => wins(REQUEST, new_token()).await,
        Act::ClaimAsAnotherRequest => wins(OTHER_REQUEST, new_token()).await,
        Act::ClaimAndComplete => wins(REQUEST, holder).await && completes().await,
        Act::FirstTry => wins(REQUEST, retrier).await,
        Act::Complete => completes().await,
        Act::Release => store.release(identity, holder).await.unwrap(),
        Act::Renew => store.renew(identity, holder, LASTING).await.unwrap(),
        Act::Sweep => store.delete_expired(100).await.unwrap() > 0,
    }
}
