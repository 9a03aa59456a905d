//! Every way in which a handler can end a transaction that holds its response.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Router, routing};
use futures_util::FutureExt;
use http::{Request, StatusCode};
use idemkeys::layer::{ExactlyOnce, IdempotencyLayer, NothingDone};
use idemkeys::sqlx::SqlxStore;
use idemkeys::{BoxError, Claim, IdempotencyKeys, StoreError};
use libtest_mimic::Trial;
use sqlx::{Acquire, AssertSqlSafe, Executor, PgPool};
use tower::ServiceExt;

use super::{pool, store};
use crate::support::backend::Backend;
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    trials![[Need::Postgres];
        every_way_out_but_a_commit_rolls_back_and_frees_the_key,
        the_committed_response_is_sent_whatever_the_handler_returns,
        a_holder_that_was_taken_over_rolls_back,
        another_driver_commits_the_record_itself,
    ]
}

#[derive(Clone)]
struct Shop {
    pool: PgPool,
    store: SqlxStore,
    table: String,
    keys: IdempotencyKeys,
    reported: Arc<Mutex<Vec<String>>>,
}

impl Shop {
    /// The pool has one connection, so a release that needed a second would hang. Duplicates do not
    /// wait, so a key that is still held shows as `409`.
    async fn open() -> Self {
        let (pool, table) = (pool(&Backend::Postgres.shared().url, 1), unique_name());
        let (store, reported) = (store(&pool, &table).await, Arc::<Mutex<Vec<_>>>::default());
        let create = format!("CREATE TABLE {table}_orders (item text UNIQUE INITIALLY DEFERRED)");
        pool.execute(AssertSqlSafe(create)).await.unwrap();
        let log = Arc::clone(&reported);
        let keys = IdempotencyKeys::builder(store.clone())
            .lease(HOUR)
            .wait(Duration::ZERO)
            .store_deadline(HANG)
            .on_error(move |error| {
                log.lock().unwrap().push(format!("{}: {error:#}", error.kind()))
            });
        Self { pool, store, table, keys: keys.build().unwrap(), reported }
    }

    fn order(&self) -> AssertSqlSafe<String> {
        AssertSqlSafe(format!("INSERT INTO {}_orders VALUES ('tea')", self.table))
    }

    /// Counts the orders, and deletes them.
    async fn take_orders(&self) -> u64 {
        let delete = AssertSqlSafe(format!("DELETE FROM {}_orders", self.table));
        self.pool.execute(delete).await.unwrap().rows_affected()
    }

    fn take_reports(&self) -> String {
        std::mem::take(&mut *self.reported.lock().unwrap()).join("\n")
    }

    /// Gives the status, then any cookie, replay mark and body.
    async fn send(&self, key: &str, way: &str) -> String {
        let layer = IdempotencyLayer::new(self.keys.clone(), |_| Some("ada".into()))
            .max_response_bytes(10)
            .store_headers(|name| name != "set-cookie");
        let handler = async |once, State(shop), headers: http::HeaderMap| {
            let handled = handle(once, shop, headers["x-way"].to_str().unwrap()).await;
            handled.map_err(|_| StatusCode::BAD_GATEWAY)
        };
        let app =
            Router::new().route("/", routing::post(handler)).layer(layer).with_state(self.clone());
        let request = Request::post("/").header("idempotency-key", key).header("x-way", way);
        let (head, body) =
            app.oneshot(request.body(Body::empty()).unwrap()).await.unwrap().into_parts();
        let marks = ["set-cookie", "idempotent-replayed"]
            .map(|name| if head.headers.contains_key(name) { name } else { "-" });
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        format!("{} {} {}", head.status.as_u16(), marks.join(" "), str::from_utf8(&body).unwrap())
    }
}

fn receipt() -> Response {
    (StatusCode::CREATED, [("set-cookie", "a=1")], "ordered").into_response()
}

async fn handle(once: ExactlyOnce, shop: Shop, way: &str) -> Result<Response, BoxError> {
    if way == "savepoint" {
        let mut outer = shop.pool.begin().await?;
        let mut savepoint = shop.store.adopt(&once, outer.begin().await?);
        savepoint.execute(shop.order()).await?;
        let committed = savepoint.commit(receipt()).await;
        outer.commit().await?;
        return Ok(committed?.into_response());
    }
    let mut transaction = shop.store.begin(&once).await?;
    transaction.execute(shop.order()).await?;
    let mut response = receipt();
    match way {
        "early return" => return Ok(StatusCode::PAYMENT_REQUIRED.into_response()),
        "no commit" => return Ok(response),
        "dry run" => return Ok((NothingDone, "would do").into_response()),
        "panic" => panic!("a scripted panic"),
        "swallowed error" => drop(transaction.execute("SELECT 1/0").await),
        "deferred constraint" | "second try" => _ = transaction.execute(shop.order()).await?,
        "large response" => response = "more than ten bytes".into_response(),
        "timeout in the commit" => {
            // Without the lock, a quick server can let one poll get as far as `COMMIT`.
            let mut other = pool(&Backend::Postgres.shared().url, 1).begin().await?;
            other.execute(AssertSqlSafe(format!("LOCK TABLE {}", shop.table))).await?;
            assert!(transaction.commit(response).now_or_never().is_none());
            other.rollback().await?;
            return Ok(StatusCode::REQUEST_TIMEOUT.into_response());
        }
        "inner rollback" => transaction.begin().await?.rollback().await?,
        _ => {}
    }
    let committed = transaction.commit(response).await;
    match way {
        "second try" => Box::pin(handle(once, shop, "commit")).await,
        "another response" => Ok("something else".into_response()),
        "late panic" => panic!("a scripted panic"),
        "second commit" => {
            let mut again = shop.store.begin(&once).await?;
            again.execute(AssertSqlSafe(shop.order().0.replace("tea", "more"))).await?;
            Ok(again.commit("again".into_response()).await?.into_response())
        }
        _ => Ok(committed?.into_response()),
    }
}

async fn every_way_out_but_a_commit_rolls_back_and_frees_the_key() {
    let shop = Shop::open().await;
    for (way, status, report) in [
        ("early return", "402", ""),
        ("dry run", "200", ""),
        ("no commit", "500", "not-committed"),
        ("panic", "500", "handler-failed"),
        ("timeout in the commit", "408", ""),
        ("savepoint", "502", "is a savepoint"),
        ("swallowed error", "502", "25P02"),
        ("deferred constraint", "502", "23505"),
        ("large response", "502", "response-too-large"),
    ] {
        assert_eq!(&shop.send(way, way).await[..3], status, "{way}");
        let reports = shop.take_reports();
        assert!(
            reports.contains(report) && reports.is_empty() == report.is_empty(),
            "{way}: {reports}"
        );
        assert_eq!(shop.take_orders().await, 0, "{way}");
        until(async || shop.keys.stats().pending_endings == 0).await;
        assert_eq!(shop.send(way, "commit").await, "201 set-cookie - ordered", "{way}");
        assert_eq!(shop.take_orders().await, 1, "{way}");
    }
}

async fn the_committed_response_is_sent_whatever_the_handler_returns() {
    let shop = Shop::open().await;
    for way in [
        "commit",
        "inner rollback",
        "second try",
        "another response",
        "late panic",
        "second commit",
    ] {
        assert_eq!(shop.send(way, way).await, "201 set-cookie - ordered", "{way}");
        assert_eq!(shop.send(way, way).await, "201 - idempotent-replayed ordered", "{way}");
        assert_eq!(shop.take_orders().await, 1, "{way}");
    }
    assert!(shop.take_reports().contains("attempt-gone"));
}

async fn a_holder_that_was_taken_over_rolls_back() {
    let (shop, identity) = (Shop::open().await, new_identity());
    let attempt = run(&shop.keys, identity).await;
    let end_lease = format!("UPDATE {} SET lease_expires_at = now()", shop.table);
    shop.pool.execute(AssertSqlSafe(end_lease)).await.unwrap();
    assert_eq!(poll(&shop.store, identity).await, Claim::Claimed);
    let mut transaction = shop.pool.begin().await.unwrap();
    transaction.execute(shop.order()).await.unwrap();
    let error = shop.store.commit(attempt, transaction, &response("late")).await.unwrap_err();
    assert_eq!((error.kind().as_str(), shop.take_orders().await), ("lease-lost", 0));
}

/// With only what is public. Where the commit's outcome is unknown, a retry needs no lease to end.
async fn another_driver_commits_the_record_itself() {
    let shop = Shop::open().await;
    let sql = idemkeys::sql::Table::new(&shop.table).unwrap().complete_sql();
    let (mut client, done) = (Backend::Postgres.shared().client().await, response("done"));
    for (commits, is_answered) in [(true, true), (true, false), (false, false)] {
        let (identity, transaction) = (new_identity(), client.transaction().await.unwrap());
        let (attempt, sql) = (run(&shop.keys, identity).await, &sql);
        let committed = attempt.commit_with(&done, |record| async move {
            let (identity, token, headers) = (record.identity(), record.token(), record.headers());
            let updated = transaction
                .execute(sql, &[&identity, &token, &record.status(), &headers, &record.body()])
                .await;
            assert_eq!(updated.unwrap(), 1);
            if commits {
                transaction.commit().await.unwrap();
            }
            if is_answered { Ok(true) } else { Err(StoreError::unknown("the link broke")) }
        });
        assert_eq!(committed.await.is_ok(), is_answered);
        until(async || shop.keys.stats().pending_endings == 0).await;
        let expected =
            if commits { Claim::Completed(REQUEST, done.clone()) } else { Claim::Claimed };
        assert_eq!(poll(&shop.store, identity).await, expected);
    }
    assert_eq!(shop.keys.stats().lost_leases, 0);
}
