//! What the harness itself does in Valkey, with its own commands and past the fault layer.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::StreamExt;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, InfoDict, RedisError};

use super::{Address, Completed, PATIENCE, within_reach};
use crate::history::{Octets, Record, Recorder, What};
use crate::live::LiveError;

pub(super) fn failed(action: &str) -> impl FnOnce(RedisError) -> LiveError {
    move |error| LiveError::Backing(format!("could not {action}: {error}"))
}

pub(super) async fn connect(address: &Address) -> Result<MultiplexedConnection, LiveError> {
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(None)
        .set_response_timeout(Some(PATIENCE));
    let connecting = async {
        Client::open(address.url())?.get_multiplexed_async_connection_with_config(&config).await
    };
    within_reach("Valkey", address, connecting).await
}

/// The server's make and version.
pub(super) async fn survey(address: &Address) -> Result<String, LiveError> {
    let info = redis::cmd("INFO").arg("server").query_async(&mut connect(address).await?).await;
    let info: InfoDict = info.map_err(failed("query Valkey"))?;
    Ok(match info.get::<String>("valkey_version") {
        Some(version) => format!("Valkey {version}"),
        None => format!("Redis {}", info.get::<String>("redis_version").unwrap_or_default()),
    })
}

/// Removes the keys that start with `prefix`, except those that start with one of `kept`.
pub(super) async fn remove(
    address: &Address,
    prefix: &str,
    kept: &[String],
) -> Result<(), LiveError> {
    let mut connection = connect(address).await?;
    let removing = async {
        let mut cursor = 0;
        loop {
            let mut scan = redis::cmd("SCAN");
            scan.arg(cursor).arg("MATCH").arg(format!("{prefix}*")).arg("COUNT").arg(1000);
            let mut keys: Vec<Vec<u8>>;
            (cursor, keys) = scan.query_async::<(u64, _)>(&mut connection).await?;
            keys.retain(|key| !kept.iter().any(|kept| key.starts_with(kept.as_bytes())));
            if !keys.is_empty() {
                redis::cmd("DEL").arg(keys).exec_async(&mut connection).await?;
            }
            if cursor == 0 {
                return Ok(());
            }
        }
    };
    removing.await.map_err(failed(&format!("remove the keys that start with {prefix}")))
}

pub(super) async fn configure(
    connection: &mut MultiplexedConnection,
    name: &str,
    value: u8,
) -> Result<(), RedisError> {
    redis::cmd("CONFIG").arg("SET").arg(name).arg(value).exec_async(connection).await
}

/// A limit of one byte is always exceeded, and one of none is no limit.
pub(super) async fn set_full(address: &Address, is_full: bool) -> Result<(), LiveError> {
    let set = configure(&mut connect(address).await?, "maxmemory", is_full.into()).await;
    set.map_err(failed("set maxmemory"))
}

fn key(prefix: &str, identity: [u8; 32]) -> String {
    format!("{prefix}:{}", hex::encode(identity))
}

pub(super) async fn inspect(
    address: &Address,
    prefix: &str,
    identity: [u8; 32],
) -> Result<Option<Record>, LiveError> {
    let (mut connection, key) = (connect(address).await?, key(prefix, identity));
    let kind = redis::cmd("TYPE").arg(&key).query_async::<String>(&mut connection).await;
    if !["hash", "none"].contains(&&*kind.map_err(failed("read a record"))?) {
        return Ok(Some(Record::default()));
    }
    let mut read = redis::pipe();
    read.atomic().hgetall(&key).pttl(&key).cmd("TIME");
    type Fields = BTreeMap<Vec<u8>, Vec<u8>>;
    let (fields, ttl, (seconds, micros)): (Fields, i64, (i64, i64)) =
        read.query_async(&mut connection).await.map_err(failed("read a record"))?;
    let now = seconds * 1000 + micros / 1000;
    let field = |name: &str| fields.get(name.as_bytes());
    let text = |name| field(name).map(|value| String::from_utf8_lossy(value).into_owned());
    Ok((!fields.is_empty()).then(|| Record {
        fingerprint: text("fingerprint"),
        token: text("token"),
        // A lease that is no number is there all the same, and ended at the epoch.
        lease_left_ms: text("lease").map(|end| end.parse().unwrap_or(0_i64).saturating_sub(now)),
        ttl_left_ms: (ttl >= 0).then_some(ttl),
        status: text("status"),
        headers: text("headers"),
        body: field("body").map(Octets::copy),
    }))
}

pub(super) async fn plant(
    address: &Address,
    prefix: &str,
    record: &Completed<'_>,
    ttl: Duration,
) -> Result<(), LiveError> {
    let key = key(prefix, record.identity);
    let mut write = redis::pipe();
    write.atomic().cmd("HSET").arg(&key);
    write.arg("fingerprint").arg(hex::encode(record.fingerprint)).arg("status").arg(record.status);
    write.arg("headers").arg(&record.headers).arg("body").arg(record.body);
    write.pexpire(&key, ttl.as_millis() as i64);
    write.exec_async(&mut connect(address).await?).await.map_err(failed("write a record"))
}

/// Records what is said on `channel`, until the run's tasks are dropped.
pub(super) async fn overhear(
    address: &Address,
    channel: &str,
    recorder: Recorder,
) -> Result<(), LiveError> {
    let subscribing = async {
        let mut listener = Client::open(address.url())?.get_async_pubsub().await?;
        listener.subscribe(channel).await.map(|()| listener.into_on_message())
    };
    let mut messages = within_reach("Valkey", address, subscribing).await?;
    tokio::task::spawn_local(async move {
        while let Some(message) = messages.next().await {
            let payload = String::from_utf8_lossy(message.get_payload_bytes()).into_owned();
            recorder.record(What::Overheard { payload });
        }
    });
    Ok(())
}
