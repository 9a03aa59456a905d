//! Batches beside other transactions, and the plans that they get.

use futures_util::future::join_all;
use idemkeys::postgres::PostgresStore;
use idemkeys::{Claim, IdempotencyKeys, Store};
use libtest_mimic::Trial;

use super::{pool, scalar};
use crate::batches::{assert_serves_a_crowd, claims, completes};
use crate::support::backend::Backend;
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    trials![[Need::Postgres];
        a_locked_row_is_skipped,
        an_uncommitted_insert_holds_up_no_other_key,
        batches_in_opposite_orders_do_not_deadlock,
        a_record_that_the_table_refuses_fails_alone,
        a_batch_is_planned_once_and_never_scans_the_table,
        batches_work_unprepared_and_leave_no_setting_behind,
    ]
}

async fn a_locked_row_is_skipped() {
    let (server, table) = (Backend::Postgres.shared(), unique_name());
    let (store, locker) = (server.postgres_store(&table).await, server.client().await);
    let [locked, lapsed, other] =
        [hold(&store, LASTING).await, hold(&store, BRIEF_LEASE).await, hold(&store, LASTING).await];
    outlive_brief().await;
    let lock =
        format!("BEGIN; UPDATE {table} SET token = token WHERE identity <> '\\x{}'", other.0);
    locker.batch_execute(&lock).await.unwrap();

    let answers = store.claim_batch(&claims([locked.0, lapsed.0, new_identity()]), LASTING).await;
    assert_eq!(answers.unwrap(), [Some(Claim::Running(REQUEST)), None, Some(Claim::Claimed)]);
    let answers = store.update_batch(&completes([locked, other]), LASTING).await;
    assert_eq!(answers.unwrap(), [None, Some(true)]);
}

async fn an_uncommitted_insert_holds_up_no_other_key() {
    let (server, table, blocked) = (Backend::Postgres.shared(), unique_name(), new_identity());
    let (store, locker) = (server.postgres_store(&table).await, server.client().await);
    let insert =
        format!("BEGIN; INSERT INTO {table} VALUES ('\\x{blocked}', '', NULL, NULL, now())");
    locker.batch_execute(&insert).await.unwrap();
    let error = store.claim_batch(&claims([new_identity(), blocked]), LASTING).await.unwrap_err();
    assert!(error.is_retryable() && !error.is_unknown(), "{error}");

    let keys = IdempotencyKeys::builder(store).store_deadline(HANG).build().unwrap();
    let others = || join_all((0..5).map(|_| run(&keys, new_identity())));
    let (ahead, waiting, behind) = (others(), run(&keys, blocked), others());
    let _attempts = tokio::join!(biased; ahead, waiting, async {
        let _attempts = behind.await;
        locker.batch_execute("ROLLBACK").await.unwrap();
    });
}

/// A trigger turns the statement's lock timeout off, and makes each row slow, so that they meet.
async fn batches_in_opposite_orders_do_not_deadlock() {
    let (server, table) = (Backend::Postgres.shared(), unique_name());
    let store = server.postgres_store(&table).await;
    let slow = format!(
        "CREATE FUNCTION {table}() RETURNS trigger LANGUAGE plpgsql AS
         $$ BEGIN PERFORM set_config('lock_timeout', '0', true), pg_sleep(0.03); RETURN NEW; END $$;
         CREATE TRIGGER slow BEFORE INSERT ON {table} FOR EACH ROW EXECUTE FUNCTION {table}()"
    );
    server.client().await.batch_execute(&slow).await.unwrap();
    let identities = [(); 8].map(|()| new_identity());
    let (up, down) = (claims(identities), claims(identities.into_iter().rev()));
    let answers = tokio::join!(store.claim_batch(&up, LASTING), store.claim_batch(&down, LASTING));
    let won = [answers.0.unwrap(), answers.1.unwrap()].concat();
    assert_eq!(won.iter().filter(|it| **it == Some(Claim::Claimed)).count(), identities.len());
}

async fn a_record_that_the_table_refuses_fails_alone() {
    let (server, table) = (Backend::Postgres.shared(), unique_name());
    let keys =
        IdempotencyKeys::builder(server.store(&table).await).store_deadline(HANG).build().unwrap();
    let check = format!("ALTER TABLE {table} ADD CHECK (body <> 'bad')");
    server.client().await.batch_execute(&check).await.unwrap();
    let bodies = ["a", "b", "bad", "c"];
    let attempts = join_all(bodies.map(|_| run(&keys, new_identity()))).await;
    let endings = attempts.into_iter().zip(bodies).map(|(it, body)| it.complete(response(body)));
    assert_eq!(
        Vec::from_iter(join_all(endings).await.iter().map(Result::is_ok)),
        [true, true, false, true]
    );
}

/// The table is empty when the statements are prepared, which is when a scan looks cheapest.
async fn a_batch_is_planned_once_and_never_scans_the_table() {
    let (server, table) = (Backend::Postgres.shared(), unique_name());
    let client = std::sync::Arc::new(server.client().await);
    let store = PostgresStore::builder().table(&table).build_on(client.clone()).unwrap();
    store.create_table().await.unwrap();
    // A transaction can read its own counts.
    client.batch_execute("BEGIN").await.unwrap();
    let scans = format!("SELECT pg_stat_get_xact_numscans('{table}'::regclass)");
    let scans_before: i64 = scalar(&client, &scans).await;
    for size in 2..12 {
        let calls = claims((0..size).map(|_| new_identity()));
        store.claim_batch(&calls, LASTING).await.unwrap();
        let mut updates = completes(calls.iter().map(|call| (call.identity, call.token)));
        (updates[0].update, updates[1].update) =
            (idemkeys::Update::Release, idemkeys::Update::Renew);
        assert_eq!(store.update_batch(&updates, LASTING).await.unwrap(), vec![Some(true); size]);
    }
    assert_eq!(scalar::<i64>(&client, &scans).await, scans_before);
    // Postgres plans the first five runs of any statement afresh. It counts plans from version 14.
    let most = "SELECT coalesce(max((to_jsonb(it) ->> 'custom_plans')::int), 0) FROM pg_prepared_statements AS it";
    assert!(scalar::<i32>(&client, most).await <= 5);
}

async fn batches_work_unprepared_and_leave_no_setting_behind() {
    let server = Backend::Postgres.shared();
    let pool = pool(&server, 1);
    let builder = PostgresStore::builder().table(unique_name()).prepared(false);
    let store = builder.build_on(pool.clone()).unwrap();
    store.create_table().await.unwrap();
    assert_serves_a_crowd(store).await;
    assert_eq!(scalar::<String>(&pool.get().await.unwrap(), "SHOW lock_timeout").await, "0");
}
