//! Floors: the least that the bare client crates can do for each job, on the library's records.
//!
//! Each knows beforehand which case it will meet, so a fresh key is a plain insert and a replay a
//! plain read. None has a pool, a deadline, a retry, a random token or a takeover.

use futures_util::future::join_all;
use idemkeys::{BoxFuture, Identity};
use idemlab::terms::Database;
use redis::aio::MultiplexedConnection;
use redis::{FromRedisValue, ToRedisArgs};
use tokio_postgres::{NoTls, Statement};

use super::{BODY, CALLERS, Client, FINGERPRINT, Servers};

const TOKEN: &str = "00112233445566778899aabbccddeeff";
const HEADERS: &str = r#"[["content-type","application/json"]]"#;

const INSERT: &str = "INSERT INTO idempotency_keys (identity, fingerprint, token, lease_expires_at, expires_at) \
    VALUES ($1, $2, $3, clock_timestamp() + '60 s', clock_timestamp() + '24 h') ON CONFLICT DO NOTHING";
const UPDATE: &str = "UPDATE idempotency_keys SET token = NULL, lease_expires_at = NULL, \
    status = 201, headers = $3::text::jsonb, body = $4 WHERE identity = $1 AND token = $2";
const SELECT: &str = "SELECT fingerprint, status, headers::text, body FROM idempotency_keys \
    WHERE identity = $1 AND expires_at > clock_timestamp()";

const CLAIM: &str = "if redis.call('EXISTS', KEYS[1]) == 1 then return 0 end \
    redis.call('HSET', KEYS[1], 'fingerprint', ARGV[1], 'token', ARGV[2], 'lease', redis.call('TIME')[1] + 60 .. '000') \
    return redis.call('PEXPIRE', KEYS[1], '86400000')";
const COMPLETE: &str = "if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return 0 end \
    redis.call('HSET', KEYS[1], 'status', '201', 'headers', ARGV[2], 'body', ARGV[3]) \
    return redis.call('HDEL', KEYS[1], 'token', 'lease')";

pub enum Floor {
    /// A connection for each caller.
    Postgres(Vec<Prepared>),
    Valkey(Scripted),
}

pub struct Prepared {
    client: tokio_postgres::Client,
    insert: Statement,
    update: Statement,
    select: Statement,
}

pub struct Scripted {
    connection: MultiplexedConnection,
    claim: String,
    complete: String,
}

pub async fn postgres_client(servers: &Servers) -> tokio_postgres::Client {
    let (client, connection) =
        tokio_postgres::connect(&servers.postgres.url(), NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

pub async fn valkey_connection(servers: &Servers) -> MultiplexedConnection {
    let client = redis::Client::open(servers.valkey.url()).unwrap();
    let patient = redis::AsyncConnectionConfig::new().set_response_timeout(None);
    client.get_multiplexed_async_connection_with_config(&patient).await.unwrap()
}

impl Prepared {
    async fn connect(servers: &Servers) -> Self {
        let client = postgres_client(servers).await;
        let prepare = async |text| client.prepare(text).await.unwrap();
        let (insert, update, select) =
            (prepare(INSERT).await, prepare(UPDATE).await, prepare(SELECT).await);
        Self { client, insert, update, select }
    }
}

impl Scripted {
    async fn connect(servers: &Servers) -> Self {
        let mut connection = valkey_connection(servers).await;
        let mut load =
            async |text| redis::Script::new(text).load_async(&mut connection).await.unwrap();
        let (claim, complete) = (load(CLAIM).await, load(COMPLETE).await);
        Self { connection, claim, complete }
    }

    async fn send<T: FromRedisValue>(&self, name: &str, arguments: impl ToRedisArgs) -> T {
        redis::cmd(name).arg(arguments).query_async(&mut self.connection.clone()).await.unwrap()
    }
}

fn key(identity: Identity) -> String {
    format!("idempotency_keys:{identity}")
}

impl Floor {
    /// The library must have made its table.
    pub async fn connect(servers: &Servers, store: Database) -> Self {
        match store {
            Database::Postgres => {
                Self::Postgres(join_all((0..CALLERS).map(|_| Prepared::connect(servers))).await)
            }
            Database::Valkey => Self::Valkey(Scripted::connect(servers).await),
            Database::External => unreachable!("the library has no external store"),
        }
    }

    pub async fn claim(&self, caller: usize, identity: Identity) {
        let written: u64 = match self {
            Self::Postgres(connections) => {
                let Prepared { client, insert, .. } = &connections[caller];
                let (identity, fingerprint) =
                    (&identity.as_bytes()[..], &FINGERPRINT.as_bytes()[..]);
                client.execute(insert, &[&identity, &fingerprint, &TOKEN]).await.unwrap()
            }
            Self::Valkey(valkey) => {
                valkey
                    .send(
                        "EVALSHA",
                        (&valkey.claim, 1, key(identity), FINGERPRINT.to_string(), TOKEN),
                    )
                    .await
            }
        };
        assert_ne!(written, 0);
    }

    pub async fn complete(&self, caller: usize, identity: Identity) {
        let written: u64 = match self {
            Self::Postgres(connections) => {
                let Prepared { client, update, .. } = &connections[caller];
                let identity = &identity.as_bytes()[..];
                client
                    .execute(update, &[&identity, &TOKEN, &HEADERS, &BODY.as_bytes()])
                    .await
                    .unwrap()
            }
            Self::Valkey(valkey) => {
                valkey
                    .send("EVALSHA", (&valkey.complete, 1, key(identity), TOKEN, HEADERS, BODY))
                    .await
            }
        };
        assert_ne!(written, 0);
    }

    async fn is_completed(&self, identity: Identity) -> bool {
        match self {
            Self::Postgres(connections) => {
                let Prepared { client, select, .. } = &connections[0];
                let row = client.query_one(select, &[&&identity.as_bytes()[..]]).await.unwrap();
                row.get::<_, Option<&[u8]>>("body").is_some()
            }
            Self::Valkey(valkey) => {
                let fields = (key(identity), "fingerprint", "status", "headers", "body");
                let [.., body]: [Option<Vec<u8>>; 4] = valkey.send("HMGET", fields).await;
                body.is_some()
            }
        }
    }
}

impl Client for Floor {
    fn fresh(&self, caller: usize, identity: Identity) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.claim(caller, identity).await;
            self.complete(caller, identity).await;
        })
    }

    fn replay(&self, identity: Identity) -> BoxFuture<'_, ()> {
        Box::pin(async move { assert!(self.is_completed(identity).await) })
    }

    fn poll(&self, identity: Identity) -> BoxFuture<'_, ()> {
        Box::pin(async move { assert!(!self.is_completed(identity).await) })
    }
}
