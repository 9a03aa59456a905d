//! The store and the notifier: their contracts, and calls that hang.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::join_all;
use idemkeys::contract::{NotifierContract, StoreContract};
use idemkeys::sqlx::{SqlxNotifier, SqlxStore};
use idemkeys::{Claim, Notifier, Store};
use libtest_mimic::Trial;

use super::proxy::Proxy;
use super::{pool, store};
use crate::postgres::{isolated, scalar};
use crate::support::backend::{ALERT, Backend, PATIENT};
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    trials![[Need::Postgres];
        the_store_keeps_its_contract_beside_the_tokio_postgres_one,
        the_store_keeps_its_contract_under_stricter_isolation,
        a_batch_answers_every_kind_of_call,
        the_notifier_keeps_its_contract_beside_the_tokio_postgres_one,
        a_missing_table_or_a_corrupt_row_is_an_error_that_shows_no_body,
        abandoned_statements_leave_no_backend_and_write_nothing,
        a_half_open_connection_gives_up_its_place_in_the_pool,
        a_half_open_listener_is_closed_and_replaced,
    ]
}

async fn the_store_keeps_its_contract_beside_the_tokio_postgres_one() {
    let (server, table) = (Backend::Postgres.shared(), format!("{} \"*/ $1; --", unique_name()));
    let contract = StoreContract::new(store(&pool(&server.url, 4), &table).await);
    contract.peer(server.postgres_store(&table).await).seed(4).check().await.unwrap();
}

async fn the_store_keeps_its_contract_under_stricter_isolation() {
    let server = isolated(&Backend::Postgres.shared(), "serializable");
    let store = store(&pool(&server.url, 4), &unique_name()).await;
    StoreContract::new(store).seed(5).check().await.unwrap();
}

async fn a_batch_answers_every_kind_of_call() {
    let store = store(&pool(&Backend::Postgres.shared().url, 4), &unique_name()).await;
    crate::batches::assert_answers_every_kind_of_call(&store).await;
    crate::batches::assert_serves_a_crowd(store).await;
}

async fn the_notifier_keeps_its_contract_beside_the_tokio_postgres_one() {
    let (server, channel) = (Backend::Postgres.shared(), format!("{}\"Q", unique_name()));
    let builder = SqlxNotifier::builder().channel(&channel).heartbeat(PATIENT.0, PATIENT.1);
    let pool = pool(&server.url, 1);
    let ours =
        async || Arc::new(builder.clone().connect(&pool).await.unwrap()) as Arc<dyn Notifier>;
    let theirs = async || server.notifier(&channel, PATIENT).await;
    NotifierContract::new(ours().await, theirs().await).check().await.unwrap();
    NotifierContract::new(theirs().await, ours().await).check().await.unwrap();
    assert_eq!(pool.size(), 0);
}

async fn a_missing_table_or_a_corrupt_row_is_an_error_that_shows_no_body() {
    let (server, table) = (Backend::Postgres.shared(), unique_name());
    let store = SqlxStore::builder().table(&table).build_on(pool(&server.url, 1)).unwrap();
    let missing = refusal(&store).await;
    assert!(!missing.is_retryable() && missing.to_string().contains("create_table"), "{missing}");

    store.create_table().await.unwrap();
    let (client, (identity, token)) = (server.client().await, hold(&store, LASTING).await);
    client.batch_execute(&format!("ALTER TABLE {table} ADD CHECK (status < 202)")).await.unwrap();
    let accepted = idemkeys::StoredResponse::decode(202, br#"[["a","private"]]"#, "").unwrap();
    let refused = store.complete(identity, token, accepted).await.unwrap_err();
    logs::assert_lacks(&format!("{refused} {refused:?}"), "private");
    client.batch_execute(&format!("UPDATE {table} SET status = 200")).await.unwrap();
    let corrupt = store.claim(identity, REQUEST, token, BRIEF_KEY);
    client.batch_execute(&format!("UPDATE {table} SET token = NULL")).await.unwrap();
    assert!(corrupt.await.unwrap_err().to_string().contains("headers is null"));
}

async fn abandoned_statements_leave_no_backend_and_write_nothing() {
    let (server, table) = (Backend::Postgres.shared(), unique_name());
    let pool = pool(&server.url, 3);
    let (store, locker, client) =
        (store(&pool, &table).await, server.client().await, server.client().await);
    assert_works(&store).await;
    locker.batch_execute(&format!("BEGIN; LOCK TABLE {table}")).await.unwrap();
    let blocked = format!(
        "SELECT count(*) FROM pg_locks WHERE relation = '{table}'::regclass AND NOT granted"
    );
    let blocked_are =
        async |count: i64| until(async || scalar::<i64>(&client, &blocked).await == count).await;

    let identities = [new_identity(), new_identity(), new_identity()];
    tokio::select! {
        _ = join_all(identities.map(|identity| poll(&store, identity))) => panic!("the table is locked"),
        () = blocked_are(3) => {}
    }
    blocked_are(0).await;
    // Every place in the pool is free again, while the lock is still held.
    drop(join_all([pool.acquire(), pool.acquire(), pool.acquire()]).await);
    locker.batch_execute("COMMIT").await.unwrap();
    for identity in identities {
        assert_eq!(poll(&store, identity).await, Claim::Claimed);
    }
}

async fn a_half_open_connection_gives_up_its_place_in_the_pool() {
    let (server, token) = (Backend::Postgres.shared(), new_token());
    let (lost, mut is_lost) = tokio::sync::mpsc::unbounded_channel();
    let dead = AtomicUsize::new(usize::MAX);
    let proxy = Proxy::start(server.database.address(), move |number, flight| {
        if super::proxy::mentions(flight, &token.to_string()) {
            dead.store(number, Ordering::SeqCst);
            lost.send(()).unwrap();
        }
        number != dead.load(Ordering::SeqCst)
    });
    let proxy = proxy.await;
    let store = store(&pool(&proxy.url("postgres"), 1), &unique_name()).await;
    tokio::select! {
        _ = store.claim(new_identity(), REQUEST, token, LASTING) => panic!("the claim was lost"),
        _ = is_lost.recv() => {}
    }
    assert_works(&store).await;
    until(async || proxy.open_connections() == 1).await;
}

async fn a_half_open_listener_is_closed_and_replaced() {
    let server = Backend::Postgres.shared();
    let (newest, first_alive) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let (seen, alive) = (Arc::clone(&newest), Arc::clone(&first_alive));
    let proxy = Proxy::start(server.database.address(), move |number, _| {
        seen.fetch_max(number, Ordering::SeqCst);
        number >= alive.load(Ordering::SeqCst)
    });
    let proxy = proxy.await;
    let builder = SqlxNotifier::builder().channel(unique_name()).heartbeat(ALERT.0, ALERT.1);
    let notifier = builder.connect(&pool(&proxy.url("postgres"), 1)).await.unwrap();
    let heard = Heard::on(&notifier);
    heard.hears(&notifier).await;

    let reconnects = heard.reconnects.load(Ordering::SeqCst);
    first_alive.store(newest.load(Ordering::SeqCst) + 1, Ordering::SeqCst);
    until(async || heard.reconnects.load(Ordering::SeqCst) > reconnects).await;
    heard.hears(&notifier).await;
    drop(notifier);
    until(async || proxy.open_connections() == 0).await;
}
