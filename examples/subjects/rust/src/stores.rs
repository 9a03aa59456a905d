//! The stores, in the protocol's layouts, so that keys are shared with any server that keeps to them.

use std::time::Duration;

use axum::BoxError;
use redis::{FromRedisValue, ToRedisArgs};
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

use crate::connections::{Postgres, Shared, Valkey, quoted};
use crate::protocol::Stored;

const DEADLINE: Duration = Duration::from_secs(5);

/// A claim that finds its own token is a retry whose first reply was lost.
const IS_FREE: &str = "old.expires_at <= clock_timestamp() OR (old.token IS NOT NULL
    AND old.fingerprint = $3 AND (old.token = $2 OR old.lease_expires_at <= clock_timestamp()))";
const IS_HELD: &str = "identity = $1 AND token = $2 AND expires_at > clock_timestamp()";

const CLAIM: &str = "
    local time = redis.call('TIME')
    local now = time[1] * 1000 + math.floor(time[2] / 1000)
    local old = redis.call('HMGET', KEYS[1], 'fingerprint', 'status', 'headers', 'body', 'token', 'lease')
    local can_take_over = old[5] and old[1] == ARGV[2] and (old[5] == ARGV[1] or tonumber(old[6]) <= now)
    if old[1] and not can_take_over then return {old[1], old[2], old[3], old[4]} end
    local lease = string.format('%.0f', now + ARGV[3])
    redis.call('HSET', KEYS[1], 'token', ARGV[1], 'fingerprint', ARGV[2], 'lease', lease)
    redis.call('PEXPIRE', KEYS[1], ARGV[4])";
const COMPLETE: &str = "
    if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return end
    redis.call('HSET', KEYS[1], 'status', ARGV[2], 'headers', ARGV[3], 'body', ARGV[4])
    redis.call('HDEL', KEYS[1], 'token', 'lease')";
const RELEASE: &str = "
    if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return end
    redis.call('DEL', KEYS[1])";

/// One request's attempt to hold a key.
pub struct Claim {
    pub identity: Vec<u8>,
    pub fingerprint: Vec<u8>,
    pub token: String,
    pub lease: Duration,
    pub ttl: Duration,
}

/// What a key holds. It has no response while its request runs.
pub struct Record {
    pub fingerprint: Vec<u8>,
    pub response: Option<Stored>,
}

pub enum Store {
    Postgres(Table),
    Valkey(Hashes),
}

impl Store {
    pub fn postgres(url: &str, table: &str) -> Self {
        Self::Postgres(Table { link: Shared::new(url, DEADLINE), name: quoted(table) })
    }

    pub fn valkey(url: &str, prefix: &str) -> Self {
        Self::Valkey(Hashes { link: Shared::new(url, DEADLINE), prefix: prefix.to_owned() })
    }

    /// Gives the record that is in the way, or `None` if the key was won.
    pub async fn claim(&self, claim: &Claim) -> Result<Option<Record>, BoxError> {
        match self {
            Self::Postgres(table) => table.link.call(|client| table.claim(client, claim)).await,
            Self::Valkey(hashes) => hashes.claim(claim).await,
        }
    }

    pub async fn complete(&self, claim: &Claim, response: &Stored) -> Result<(), BoxError> {
        let Stored { status, headers, body } = response;
        match self {
            Self::Postgres(Table { link, name }) => {
                let sql = format!(
                    "UPDATE {name} SET token = NULL, lease_expires_at = NULL,
                        status = $3, headers = $4::jsonb, body = $5 WHERE {IS_HELD}"
                );
                let status = i32::from(*status);
                let more: [Value; 3] =
                    [(&status, Type::INT4), (headers, Type::TEXT), (body, Type::BYTEA)];
                link.call(|client| query(client, &sql, claim, &more)).await.map(drop)
            }
            Self::Valkey(hashes) => hashes.run(COMPLETE, claim, (status, headers, body)).await,
        }
    }

    pub async fn release(&self, claim: &Claim) -> Result<(), BoxError> {
        match self {
            Self::Postgres(Table { link, name }) => {
                let sql = format!("DELETE FROM {name} WHERE {IS_HELD}");
                link.call(|client| query(client, &sql, claim, &[])).await.map(drop)
            }
            Self::Valkey(hashes) => hashes.run(RELEASE, claim, None::<u8>).await,
        }
    }
}

pub struct Table {
    link: Shared<Postgres>,
    name: String,
}

impl Table {
    async fn claim(&self, client: Postgres, claim: &Claim) -> Result<Option<Record>, BoxError> {
        let Self { name, .. } = self;
        let read = format!(
            "SELECT fingerprint, status, headers::text, body FROM {name} AS old
            WHERE identity = $1 AND NOT ({IS_FREE})"
        );
        let take = format!(
            "INSERT INTO {name} AS old (identity, token, fingerprint, lease_expires_at, expires_at)
            VALUES ($1, $2, $3, clock_timestamp() + $4 * interval '1 s', clock_timestamp() + $5 * interval '1 s')
            ON CONFLICT (identity) DO UPDATE SET token = $2, fingerprint = $3, status = NULL, headers = NULL,
                body = NULL, lease_expires_at = excluded.lease_expires_at, expires_at = excluded.expires_at
            WHERE {IS_FREE} RETURNING true"
        );
        let (lease, ttl) = (claim.lease.as_secs_f64(), claim.ttl.as_secs_f64());
        let more: [Value; 3] =
            [(&claim.fingerprint, Type::BYTEA), (&lease, Type::FLOAT8), (&ttl, Type::FLOAT8)];
        // A write that loses means that somebody else's won, so read again.
        for _ in 0..10 {
            if let Some(row) = query(client.clone(), &read, claim, &more[..1]).await? {
                let stored = |status: i16| Stored {
                    status: status as u16,
                    headers: row.get(2),
                    body: row.get(3),
                };
                let response = row.get::<_, Option<i16>>(1).map(stored);
                return Ok(Some(Record { fingerprint: row.get(0), response }));
            }
            if query(client.clone(), &take, claim, &more).await?.is_some() {
                return Ok(None);
            }
        }
        Err("the record keeps changing".into())
    }
}

type Value<'a> = (&'a (dyn ToSql + Sync), Type);

/// Runs a statement whose `$1` is the identity and whose `$2` is the token.
async fn query(
    client: Postgres,
    sql: &str,
    claim: &Claim,
    more: &[Value<'_>],
) -> Result<Option<Row>, BoxError> {
    let first: [Value; 2] = [(&claim.identity, Type::BYTEA), (&claim.token, Type::TEXT)];
    Ok(client.query_typed(sql, &[&first, more].concat()).await?.pop())
}

pub struct Hashes {
    link: Shared<Valkey>,
    prefix: String,
}

impl Hashes {
    async fn claim(&self, claim: &Claim) -> Result<Option<Record>, BoxError> {
        type Fields = (String, Option<u16>, Option<String>, Option<Vec<u8>>);
        let (lease, ttl) = (claim.lease.as_millis() as u64, claim.ttl.as_millis() as u64);
        let old: Option<Fields> =
            self.run(CLAIM, claim, (hex::encode(&claim.fingerprint), lease, ttl)).await?;
        let Some((fingerprint, status, headers, body)) = old else { return Ok(None) };
        let body = body.unwrap_or_default();
        let response =
            status.zip(headers).map(|(status, headers)| Stored { status, headers, body });
        Ok(Some(Record { fingerprint: hex::decode(fingerprint)?, response }))
    }

    /// Runs a script whose first argument is the token.
    async fn run<T: FromRedisValue>(
        &self,
        script: &str,
        claim: &Claim,
        more: impl ToRedisArgs,
    ) -> Result<T, BoxError> {
        let key = format!("{}:{}", self.prefix, hex::encode(&claim.identity));
        let mut command = redis::cmd("EVAL");
        let command = &*command.arg(script).arg(1).arg(key).arg(&claim.token).arg(more);
        self.link.call(|mut link| async move { Ok(command.query_async(&mut link).await?) }).await
    }
}
