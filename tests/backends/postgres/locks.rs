//! Statements that wait for a locked table, and are given up on.

use idemkeys::postgres::PostgresStore;
use idemkeys::{Claim, IdempotencyKeys};
use libtest_mimic::Trial;

use super::{pool, scalar};
use crate::support::backend::{Backend, Server};
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    trials![[Need::Postgres];
        an_abandoned_statement_is_cancelled_on_our_pool,
        an_abandoned_statement_is_cancelled_on_the_callers_pool,
        an_abandoned_announcement_is_cancelled,
        calls_past_the_pools_size_queue_in_the_engine,
    ]
}

fn waiting_for(table: &str) -> String {
    format!("SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = '{table}'::regclass")
}

/// Drops a claim that waits for the table, and sees its backend leave while the lock is still held.
pub async fn assert_cancels(server: &Server, store: PostgresStore, table: &str) {
    assert_works(&store).await;
    let (locker, identity) = (server.client().await, new_identity());
    locker.batch_execute(&format!("BEGIN; LOCK TABLE {table}")).await.unwrap();
    let waiting = async || scalar::<i64>(&locker, &waiting_for(table)).await;
    tokio::select! {
        _ = poll(&store, identity) => panic!("the table is locked"),
        () = until(async || waiting().await == 1) => {}
    }
    until(async || waiting().await == 0).await;
    locker.batch_execute("COMMIT").await.unwrap();
    assert_eq!(poll(&store, identity).await, Claim::Claimed);
}

async fn an_abandoned_statement_is_cancelled_on_our_pool() {
    let (server, table) = (Backend::Postgres.shared(), unique_name());
    let builder = PostgresStore::builder().table(&table).max_connections(1);
    let store = builder.connect(server.postgres_address()).unwrap();
    store.create_table().await.unwrap();
    assert_cancels(&server, store, &table).await;
}

async fn an_abandoned_statement_is_cancelled_on_the_callers_pool() {
    let (server, table) = (Backend::Postgres.shared(), unique_name());
    let store = PostgresStore::builder().table(&table).build_on(pool(&server, 1)).unwrap();
    store.create_table().await.unwrap();
    assert_cancels(&server, store, &table).await;
}

/// A stand-in for `pg_notify` waits for a lock, as the real one does behind a commit that hangs.
async fn an_abandoned_announcement_is_cancelled() {
    let (server, name) = (Backend::Postgres.shared(), unique_name());
    let locker = server.client().await;
    let set_up = format!(
        "CREATE TABLE {name} (); CREATE SCHEMA {name};
         CREATE FUNCTION {name}.pg_notify(text, text) RETURNS void LANGUAGE plpgsql AS
         'BEGIN LOCK TABLE public.{name}; END'"
    );
    locker.batch_execute(&set_up).await.unwrap();
    locker.batch_execute(&format!("BEGIN; LOCK TABLE {name}")).await.unwrap();
    let joint = if server.url.contains('?') { '&' } else { '?' };
    let url = format!("{}{joint}options=-csearch_path%3D{name},pg_catalog", server.url);
    let notifier = server.at(url).notifier(&name, (HANG, HANG)).await;
    let waiting = async || scalar::<i64>(&locker, &waiting_for(&name)).await;
    until(async || waiting().await == 1).await;
    // This gives up on the heartbeat's probe.
    notifier.close().await.unwrap();
    until(async || waiting().await == 0).await;
}

async fn calls_past_the_pools_size_queue_in_the_engine() {
    let (server, table) = (Backend::Postgres.shared(), unique_name());
    let store = PostgresStore::builder().table(&table).max_batch(1);
    let store = store.connect(server.postgres_address()).unwrap();
    store.create_table().await.unwrap();
    let keys = IdempotencyKeys::builder(store).store_deadline(HANG).build().unwrap();
    let locker = server.client().await;
    locker.batch_execute(&format!("BEGIN; LOCK TABLE {table}")).await.unwrap();
    let claims = futures_util::future::join_all((0..20).map(|_| run(&keys, new_identity())));
    tokio::join!(claims, async {
        until(async || scalar::<i64>(&locker, &waiting_for(&table)).await == 16).await;
        assert_eq!((keys.stats().calls_in_flight, keys.stats().queued_calls), (16, 4));
        locker.batch_execute("COMMIT").await.unwrap();
    });
}
