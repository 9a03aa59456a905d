//! What the harness itself does in Postgres, with its own SQL and past the fault layer.

use std::time::Duration;

use futures_util::future::poll_fn;
use tokio_postgres::{AsyncMessage, Client, Config, NoTls, SimpleQueryMessage};

use super::{Address, Completed, PATIENCE, within_reach};
use crate::history::{Octets, Record, Recorder, RequestId, What};
use crate::live::LiveError;
use crate::live::error::with_causes;
use crate::subject::{replica, tables};
use crate::terms::zones::POSTGRES_TIME_ZONE;

fn failed(action: &str) -> impl FnOnce(tokio_postgres::Error) -> LiveError {
    move |error| LiveError::Backing(format!("could not {action}: {}", with_causes(&error)))
}

/// Connects, and gives `hear` the payload of each notification.
async fn connect_hearing(
    address: &Address,
    hear: impl Fn(&str) + 'static,
) -> Result<Client, LiveError> {
    // A subject's lock, or a fault's, must not hold the harness up for good.
    let bounded = format!("-c lock_timeout={}s", PATIENCE.as_secs());
    let connecting =
        async { address.url().parse::<Config>()?.options(bounded).connect(NoTls).await };
    let (client, mut connection) = within_reach("Postgres", address, connecting).await?;
    tokio::task::spawn_local(async move {
        while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
            if let AsyncMessage::Notification(notification) = message {
                hear(notification.payload());
            }
        }
    });
    Ok(client)
}

async fn connect(address: &Address) -> Result<Client, LiveError> {
    connect_hearing(address, |_| {}).await
}

async fn execute(address: &Address, action: &str, sql: &str) -> Result<(), LiveError> {
    connect(address).await?.batch_execute(sql).await.map_err(failed(action))
}

/// The server's version, and how many more connections it allows this user.
pub(super) async fn survey(address: &Address) -> Result<(String, usize), LiveError> {
    let sql = "SELECT split_part(current_setting('server_version'), ' ', 1), least(
            current_setting('max_connections')::int
                - current_setting('superuser_reserved_connections')::int
                - (SELECT sum(numbackends)::int FROM pg_stat_database),
            (SELECT nullif(rolconnlimit, -1) FROM pg_roles WHERE rolname = current_user))";
    let row =
        connect(address).await?.query_one(sql, &[]).await.map_err(failed("query Postgres"))?;
    let spare = usize::try_from(row.get::<_, i32>(1)).unwrap_or(0);
    Ok((format!("Postgres {}", row.get::<_, &str>(0)), spare))
}

pub(super) async fn create_database(server: &Address, name: &str) -> Result<(), LiveError> {
    let action = "create a database for the harness (the user needs CREATEDB)";
    execute(server, action, &format!("CREATE DATABASE {name} TEMPLATE template0")).await?;
    let sql = format!("ALTER DATABASE {name} SET timezone = '{POSTGRES_TIME_ZONE}'");
    execute(server, "set the time zone of the harness's database", &sql).await
}

pub(super) async fn drop_database(server: &Address, name: &str) -> Result<(), LiveError> {
    let sql = format!("DROP DATABASE IF EXISTS {name} WITH (FORCE)");
    execute(server, &format!("drop the database {name}"), &sql).await
}

/// Clears away the last run's table, and makes this run's if it is to have the shared layout.
pub(super) async fn turn_over(
    address: &Address,
    old_table: Option<&str>,
    new_table: Option<&str>,
) -> Result<(), LiveError> {
    let drop = old_table.map(|table| {
        format!("DROP TABLE IF EXISTS {table}, {} CASCADE;", tables::work_table(table))
    });
    let create = new_table.map(tables::create_records);
    let sql = String::from_iter(drop.into_iter().chain(create));
    if sql.is_empty() { Ok(()) } else { execute(address, "make a table", &sql).await }
}

pub(super) async fn create_work_table(address: &Address, table: &str) -> Result<(), LiveError> {
    execute(address, "make the table of work", &tables::create_work(table)).await
}

pub(super) async fn committed_work(
    address: &Address,
    table: &str,
) -> Result<Vec<RequestId>, LiveError> {
    let rows = connect(address).await?.query(&tables::read_work(table), &[]).await;
    let rows = rows.map_err(failed("read the table of work"))?;
    Ok(rows.iter().filter_map(|row| row.get::<_, i64>(0).try_into().ok()).collect())
}

/// Runs `sql`, which begins a transaction and takes locks, and keeps those while the session lasts.
pub(super) async fn lock(address: &Address, sql: &str) -> Result<Client, LiveError> {
    let session = connect(address).await?;
    session.batch_execute(sql).await.map_err(failed("take the fault's lock"))?;
    Ok(session)
}

pub(super) async fn unlock(session: Client) -> Result<(), LiveError> {
    session.batch_execute("ROLLBACK").await.map_err(failed("give up the fault's lock"))
}

pub(super) async fn set_corrupt(
    address: &Address,
    table: &str,
    identity: [u8; 32],
    is_corrupt: bool,
) -> Result<(), LiveError> {
    execute(address, "change a record", &tables::set_corrupt(table, identity, is_corrupt)).await
}

/// Keeps a copy of the tables, for as long as the session lasts.
pub(super) async fn detach_replica(address: &Address) -> Result<Client, LiveError> {
    let session = connect(address).await?;
    let copied = replica::detach(async |sql| first_column(&session, sql).await).await;
    copied.map(|()| session).map_err(failed("copy the tables"))
}

pub(super) async fn promote_replica(session: Client) -> Result<(), LiveError> {
    let restored = replica::promote(async |sql| first_column(&session, sql).await).await;
    restored.map_err(failed("undo the latest writes"))
}

async fn first_column(session: &Client, sql: &str) -> Result<Vec<String>, tokio_postgres::Error> {
    let value = |message| match message {
        SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
        _ => None,
    };
    Ok(session.simple_query(sql).await?.into_iter().filter_map(value).collect())
}

pub(super) async fn inspect(
    address: &Address,
    table: &str,
    identity: [u8; 32],
) -> Result<Option<Record>, LiveError> {
    let sql = format!(
        "SELECT encode(fingerprint, 'hex'), token, {}, {}, status::text, headers::text, body
         FROM {table} WHERE identity = $1",
        millis_until("lease_expires_at"),
        millis_until("expires_at"),
    );
    let row = connect(address).await?.query_opt(&sql, &[&&identity[..]]).await;
    Ok(row.map_err(failed("read a record"))?.map(|row| Record {
        fingerprint: row.get(0),
        token: row.get(1),
        lease_left_ms: row.get(2),
        ttl_left_ms: row.get(3),
        status: row.get(4),
        headers: row.get(5),
        body: row.get::<_, Option<&[u8]>>(6).map(Octets::copy),
    }))
}

/// An infinite time comes out as null, like one that is missing.
fn millis_until(column: &str) -> String {
    format!(
        "CASE WHEN isfinite({column})
         THEN (extract(epoch FROM {column} - clock_timestamp()) * 1000)::bigint END"
    )
}

pub(super) async fn plant(
    address: &Address,
    table: &str,
    record: &Completed<'_>,
    ttl: Duration,
) -> Result<(), LiveError> {
    let sql = format!(
        "INSERT INTO {table} (identity, fingerprint, expires_at, status, headers, body)
         VALUES ($1, $2, clock_timestamp() + make_interval(secs => $3), $4, $5::text::jsonb, $6)
         ON CONFLICT DO NOTHING"
    );
    let Completed { identity, fingerprint, status, headers, body } = record;
    let (ttl, status) = (ttl.as_secs_f64(), status.cast_signed());
    let client = connect(address).await?;
    let written = client
        .execute(&sql, &[&&identity[..], &&fingerprint[..], &ttl, &status, headers, body])
        .await;
    written.map(drop).map_err(failed("write a record"))
}

/// Records what is said on `channel`, until the run's tasks are dropped.
pub(super) async fn overhear(
    address: &Address,
    channel: &str,
    recorder: Recorder,
) -> Result<(), LiveError> {
    let hear = move |payload: &str| recorder.record(What::Overheard { payload: payload.into() });
    let client = connect_hearing(address, hear).await?;
    client.batch_execute(&format!("LISTEN {channel}")).await.map_err(failed("listen"))?;
    tokio::task::spawn_local(async move {
        let _open = client;
        std::future::pending::<()>().await;
    });
    Ok(())
}
