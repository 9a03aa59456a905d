//! Committing a record on `tokio-postgres`, where savepoints and transactions have one type.

use std::time::Duration;

use axum::body::Body;
use axum::response::IntoResponse;
use axum::{Router, routing};
use http::{Request, StatusCode};
use idemkeys::layer::{ExactlyOnce, IdempotencyLayer};
use idemkeys::{Claim, IdempotencyKeys};
use libtest_mimic::Trial;
use tower::ServiceExt;

use super::{pool, scalar};
use crate::support::backend::Backend;
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    trials![[Need::Postgres];
        a_commit_on_a_savepoint_is_refused_and_frees_the_key,
        a_transaction_that_has_used_savepoints_commits,
        under_the_layer_an_early_return_frees_the_key,
    ]
}

async fn a_commit_on_a_savepoint_is_refused_and_frees_the_key() {
    let server = Backend::Postgres.shared();
    let (store, mut client) = (server.postgres_store(&unique_name()).await, server.client().await);
    let keys = IdempotencyKeys::builder(store.clone()).store_deadline(HANG).build().unwrap();
    for name in [None, Some("mine"), Some("sp_1")] {
        let (identity, mut outer) = (new_identity(), client.transaction().await.unwrap());
        let attempt = run(&keys, identity).await;
        let savepoint = match name {
            Some(name) => outer.savepoint(name).await,
            None => outer.transaction().await,
        };
        let mut savepoint = savepoint.unwrap();
        savepoint.transaction().await.unwrap().rollback().await.unwrap();
        let error = store.commit(attempt, savepoint, &response("lost")).await.unwrap_err();
        assert!(format!("{error:#}").contains("is a savepoint"), "{name:?}: {error:#}");
        outer.commit().await.unwrap();
        assert_eq!(poll(&store, identity).await, Claim::Claimed);
    }
}

/// A savepoint that was rolled back stays open, so the rest is a subtransaction to Postgres.
async fn a_transaction_that_has_used_savepoints_commits() {
    let server = Backend::Postgres.shared();
    let (store, mut client) = (server.postgres_store(&unique_name()).await, server.client().await);
    let keys = IdempotencyKeys::builder(store.clone()).store_deadline(HANG).build().unwrap();
    let (identity, mut transaction) = (new_identity(), client.transaction().await.unwrap());
    let attempt = run(&keys, identity).await;
    transaction.transaction().await.unwrap().rollback().await.unwrap();
    store.commit(attempt, transaction, &response("done")).await.unwrap();
    assert_eq!(poll(&store, identity).await, Claim::Completed(REQUEST, response("done")));
}

async fn under_the_layer_an_early_return_frees_the_key() {
    let (server, table) = (Backend::Postgres.shared(), unique_name());
    let (pool, client) = (pool(&server, 1), server.client().await);
    let store =
        idemkeys::postgres::PostgresStore::builder().table(&table).build_on(pool.clone()).unwrap();
    store.create_table().await.unwrap();
    client.batch_execute(&format!("CREATE TABLE {table}_orders ()")).await.unwrap();
    let keys = IdempotencyKeys::builder(store.clone()).wait(Duration::ZERO).store_deadline(HANG);
    let order = format!("INSERT INTO {table}_orders DEFAULT VALUES");
    let handler = async move |once: ExactlyOnce, headers: http::HeaderMap| {
        let mut client = pool.get().await.unwrap();
        let transaction = store.begin(&once, &mut client).await.unwrap();
        transaction.batch_execute(&order).await.unwrap();
        if headers["x-declined"] == "yes" {
            return StatusCode::PAYMENT_REQUIRED.into_response();
        }
        transaction.commit(StatusCode::CREATED.into_response()).await.unwrap().into_response()
    };
    let layer = IdempotencyLayer::new(keys.build().unwrap(), |_| Some("ada".into()));
    let app = Router::new().route("/", routing::post(handler)).layer(layer);
    for (declined, status) in [("yes", 402), ("no", 201), ("yes", 201)] {
        let request =
            Request::post("/").header("idempotency-key", "k").header("x-declined", declined);
        assert_eq!(
            app.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap().status(),
            status
        );
    }
    assert_eq!(scalar::<i64>(&client, &format!("SELECT count(*) FROM {table}_orders")).await, 1);
}
