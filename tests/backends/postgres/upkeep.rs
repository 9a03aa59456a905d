//! Checking and sweeping the table, with either driver.

use std::time::Duration;

use idemkeys::postgres::PostgresStore;
use idemkeys::sql::{Sweep, Table};
use idemkeys::sqlx::SqlxStore;
use libtest_mimic::Trial;

use super::scalar;
use crate::on_sqlx::pool;
use crate::support::backend::{Backend, Server};
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    trials![[Need::Postgres];
        the_check_names_each_wrong_column,
        many_servers_sweep_at_once_and_spare_live_and_locked_rows,
        a_sweep_that_misses_its_deadline_is_cancelled_and_goes_on_later,
    ]
}

fn stores(server: &Server, table: &str) -> (PostgresStore, SqlxStore) {
    (
        PostgresStore::builder().table(table).connect(server.postgres_address()).unwrap(),
        SqlxStore::builder().table(table).build_on(pool(&server.url, 2)).unwrap(),
    )
}

async fn the_check_names_each_wrong_column() {
    let (server, name) = (Backend::Postgres.shared(), format!("{}\"; --", unique_name()));
    let ((one, other), client) = (stores(&server, &name), server.client().await);
    let table = format!("\"{}\"", name.replace('"', "\"\""));
    let problems = async || {
        let both = [one.check_table().await, other.check_table().await];
        let [one, other] = both.map(|checked| checked.err().map(|error| error.to_string()));
        assert_eq!(one, other);
        one
    };
    assert!(problems().await.unwrap().contains("there is no table"));
    for (change, expected) in [
        ("ADD note text, ADD n serial, ALTER expires_at TYPE timestamptz(3)", None),
        ("ALTER status TYPE integer", Some("`status` is integer, and must be smallint")),
        ("ALTER expires_at TYPE timestamp", Some("`expires_at` is timestamp without time zone")),
        ("ALTER lease_expires_at TYPE timestamptz(0)", Some("`lease_expires_at` is timestamp(0)")),
        (
            "DROP token, DROP body",
            Some("`token` (text) is missing; column `body` (bytea) is missing"),
        ),
        ("ALTER body SET NOT NULL", Some("`body` is NOT NULL")),
        ("ADD tenant text NOT NULL", Some("`tenant` is NOT NULL, and needs a default")),
        ("DROP identity, ADD identity bytea, ADD UNIQUE (identity, token)", Some("primary key")),
        ("DROP identity, ADD identity bytea PRIMARY KEY DEFERRABLE", Some("primary key")),
    ] {
        let create = Table::new(&name).unwrap().create_sql();
        let script =
            format!("DROP TABLE IF EXISTS {table}; {create}; ALTER TABLE {table} {change}");
        client.batch_execute(&script).await.unwrap();
        match (problems().await, expected) {
            (Some(problems), Some(words)) => assert!(problems.contains(words), "{problems}"),
            (problems, expected) => assert_eq!(problems.as_deref(), expected),
        }
    }
}

/// Rows 1 to 300, of which every third is live, and running past its lease.
fn fill(table: &str) -> String {
    format!(
        "INSERT INTO {table} (identity, fingerprint, token, lease_expires_at, expires_at) \
         SELECT int4send(n), '', 't', now(), now() + (n % 3 = 0)::int * interval '1 hour' \
         FROM generate_series(1, 300) AS n"
    )
}

async fn many_servers_sweep_at_once_and_spare_live_and_locked_rows() {
    let (server, table) = (Backend::Postgres.shared(), unique_name());
    let ((one, other), client, locker) =
        (stores(&server, &table), server.client().await, server.client().await);
    other.create_table().await.unwrap();
    client.batch_execute(&fill(&table)).await.unwrap();
    let lock = format!("BEGIN; SELECT FROM {table} WHERE identity = int4send(1) FOR UPDATE");
    locker.batch_execute(&lock).await.unwrap();

    let (failed, mut failures) = tokio::sync::mpsc::unbounded_channel();
    let sweep = Sweep::default().interval(Duration::from_millis(20)).deadline(HANG).batch_size(7);
    let sweep = sweep.on_error(move |error| failed.send(error.to_string()).unwrap());
    assert_eq!(one.start_sweep(sweep.clone().batch_size(0)).unwrap_err().option(), "batch_size");
    let sweepers = [one.start_sweep(sweep.clone()).unwrap(), other.start_sweep(sweep).unwrap()];
    let count = format!("SELECT count(*) FROM {table}");
    until(async || scalar::<i64>(&client, &count).await == 101).await;
    locker.batch_execute("COMMIT").await.unwrap();
    until(async || scalar::<i64>(&client, &count).await == 100).await;
    assert_eq!(other.delete_expired(7).await.unwrap(), 0);
    // The channel closes when both tasks have stopped.
    drop(sweepers);
    assert_eq!(failures.recv().await, None);
}

async fn a_sweep_that_misses_its_deadline_is_cancelled_and_goes_on_later() {
    for on_sqlx in [false, true] {
        let (server, table) = (Backend::Postgres.shared(), unique_name());
        let ((one, other), client, locker) =
            (stores(&server, &table), server.client().await, server.client().await);
        one.create_table().await.unwrap();
        client.batch_execute(&fill(&table)).await.unwrap();
        locker.batch_execute(&format!("BEGIN; LOCK TABLE {table}")).await.unwrap();

        let (failed, mut failures) = tokio::sync::mpsc::unbounded_channel();
        let sweep = Sweep::default()
            .interval(Duration::from_millis(20))
            .deadline(Duration::from_millis(500))
            .on_error(move |error| drop(failed.send(error.to_string())));
        let _sweeper = if on_sqlx { other.start_sweep(sweep) } else { one.start_sweep(sweep) };
        let blocked = format!(
            "SELECT array(SELECT pid FROM pg_locks WHERE relation = '{table}'::regclass AND NOT granted)"
        );
        let mut first: Vec<i32> = Vec::new();
        while first.is_empty() {
            first = scalar(&client, &blocked).await;
        }
        assert!(failures.recv().await.unwrap().contains("took over 500ms"));
        until(async || !scalar::<Vec<i32>>(&client, &blocked).await.contains(&first[0])).await;
        locker.batch_execute("COMMIT").await.unwrap();
        until(async || {
            scalar::<i64>(&client, &format!("SELECT count(*) FROM {table}")).await == 100
        })
        .await;
    }
}
