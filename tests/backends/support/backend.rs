//! Postgres and Valkey behind one face, for the tests that hold for both.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use idemkeys::postgres::{PostgresNotifier, PostgresStore};
use idemkeys::valkey::{ValkeyNotifier, ValkeyStore};
use idemkeys::{Notifier, Store, postgres, valkey};
use idemlab::live::databases::{Database, Kind, Options};
use libtest_mimic::Trial;
use redis::aio::MultiplexedConnection;
use tokio_postgres::{Client, NoTls};

use super::relay::Relay;
use super::{HANG, Need, trial};

/// An interval and a deadline that notice a fault soon.
pub const ALERT: (Duration, Duration) = (Duration::from_millis(50), Duration::from_millis(500));
/// An interval and a deadline that never take a slow machine for a fault.
pub const PATIENT: (Duration, Duration) = (Duration::from_secs(1), HANG);

#[derive(Clone, Copy, PartialEq)]
pub enum Backend {
    Postgres,
    Valkey,
}

impl Backend {
    pub const BOTH: [Self; 2] = [Self::Postgres, Self::Valkey];

    pub fn name(self) -> &'static str {
        self.choose("postgres", "valkey")
    }

    pub fn need(self) -> Need {
        self.choose(Need::Postgres, Need::Valkey)
    }

    pub fn choose<T>(self, postgres: T, valkey: T) -> T {
        if self == Self::Postgres { postgres } else { valkey }
    }

    /// The server that tests share, and so must not disturb. It ends with this process.
    pub fn shared(self) -> Server {
        static POSTGRES: LazyLock<Server> = LazyLock::new(|| Backend::Postgres.private());
        static VALKEY: LazyLock<Server> = LazyLock::new(|| Backend::Valkey.private());
        Server::clone(self.choose(&POSTGRES, &VALKEY))
    }

    pub fn private(self) -> Server {
        self.launch(|options| options)
    }

    pub fn launch(self, set_up: impl FnOnce(Options) -> Options) -> Server {
        let database =
            set_up(Options::new(self.choose(Kind::Postgres, Kind::Valkey))).launch().unwrap();
        Server { backend: self, url: database.url(), database, relay: None }
    }
}

/// One trial on each backend for each async function.
macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {
        [$($crate::support::backend::both($crate::support::trial_name(module_path!(), stringify!($test)), $test)),+]
            .into_iter().flatten().collect::<Vec<_>>()
    };
}
pub(crate) use on_both;

pub fn both<F: Future<Output = ()> + 'static>(name: String, test: fn(Backend) -> F) -> [Trial; 2] {
    Backend::BOTH.map(|backend| {
        trial(format!("{name}::{}", backend.name()), &[backend.need()], move || test(backend))
    })
}

/// A server, and a way to reach it.
#[derive(Clone)]
pub struct Server {
    pub backend: Backend,
    pub database: Database,
    pub url: String,
    relay: Option<Relay>,
}

impl Server {
    pub fn at(&self, url: impl Into<String>) -> Self {
        Self { url: url.into(), ..self.clone() }
    }

    pub fn through(&self, relay: &Relay) -> Self {
        Self { relay: Some(relay.clone()), ..self.clone() }
    }

    pub fn postgres_address(&self) -> postgres::Address {
        let address = postgres::Address::parse(&self.url).unwrap();
        self.relay.iter().fold(address, |address, relay| address.dialer(relay.clone()))
    }

    pub fn valkey_address(&self) -> valkey::Address {
        let address = valkey::Address::parse(&self.url).unwrap();
        self.relay.iter().fold(address, |address, relay| address.dialer(relay.clone()))
    }

    /// A store that has not connected yet.
    pub fn cold_store(&self, name: &str) -> Arc<dyn Store> {
        match self.backend {
            Backend::Postgres => Arc::new(
                PostgresStore::builder().table(name).connect(self.postgres_address()).unwrap(),
            ),
            Backend::Valkey => Arc::new(
                ValkeyStore::builder().prefix(name).connect(self.valkey_address()).unwrap(),
            ),
        }
    }

    pub async fn store(&self, name: &str) -> Arc<dyn Store> {
        match self.backend {
            Backend::Postgres => Arc::new(self.postgres_store(name).await),
            Backend::Valkey => self.cold_store(name),
        }
    }

    pub async fn postgres_store(&self, table: &str) -> PostgresStore {
        let store = PostgresStore::builder().table(table).connect(self.postgres_address()).unwrap();
        store.create_table().await.unwrap();
        store
    }

    pub async fn notifier(
        &self,
        channel: &str,
        (interval, deadline): (Duration, Duration),
    ) -> Arc<dyn Notifier> {
        match self.backend {
            Backend::Postgres => {
                let builder =
                    PostgresNotifier::builder().channel(channel).heartbeat(interval, deadline);
                Arc::new(builder.connect(self.postgres_address()).await.unwrap())
            }
            Backend::Valkey => {
                let builder =
                    ValkeyNotifier::builder().channel(channel).heartbeat(interval, deadline);
                Arc::new(builder.connect(self.valkey_address()).await.unwrap())
            }
        }
    }

    /// A notifier on the caller's connections. Only its listener goes through the relay.
    pub async fn given_notifier(&self, channel: &str) -> (Arc<dyn Notifier>, GivenListener) {
        let stream =
            self.relay.clone().unwrap_or_default().open(self.database.address()).await.unwrap();
        match self.backend {
            Backend::Postgres => {
                let config: tokio_postgres::Config = self.url.parse().unwrap();
                let (client, connection) = config.connect_raw(stream, NoTls).await.unwrap();
                let (client, builder) = (
                    Arc::new(client),
                    PostgresNotifier::builder().channel(channel).heartbeat(HANG, HANG),
                );
                let notifier = builder
                    .listen(Arc::new(self.client().await), Arc::clone(&client), connection)
                    .await;
                (Arc::new(notifier.unwrap()), GivenListener::Postgres(client))
            }
            Backend::Valkey => {
                let pubsub = redis::aio::PubSub::new(&Default::default(), stream).await.unwrap();
                let (pubsub, builder) = (
                    Arc::new(pubsub.into()),
                    ValkeyNotifier::builder().channel(channel).heartbeat(HANG, HANG),
                );
                let notifier = builder.listen(self.connection().await, Arc::clone(&pubsub)).await;
                (Arc::new(notifier.unwrap()), GivenListener::Valkey(pubsub))
            }
        }
    }

    pub async fn client(&self) -> Client {
        let (client, connection) = tokio_postgres::connect(&self.url, NoTls).await.unwrap();
        tokio::spawn(connection);
        client
    }

    pub async fn connection(&self) -> MultiplexedConnection {
        let config = redis::AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None);
        let client = redis::Client::open(&*self.url).unwrap();
        client.get_multiplexed_async_connection_with_config(&config).await.unwrap()
    }

    /// Sends Valkey a command whose words are parted by spaces.
    pub async fn command<T: redis::FromRedisValue>(&self, line: &str) -> T {
        let words: Vec<_> = line.split(' ').collect();
        redis::cmd(words[0])
            .arg(&words[1..])
            .query_async(&mut self.connection().await)
            .await
            .unwrap()
    }

    /// Publishes as another implementation would.
    pub async fn publish(&self, channel: &str, payload: &str) {
        match self.backend {
            Backend::Postgres => drop(
                self.client()
                    .await
                    .execute("SELECT pg_notify($1, $2)", &[&channel, &payload])
                    .await
                    .unwrap(),
            ),
            Backend::Valkey => redis::cmd("PUBLISH")
                .arg(channel)
                .arg(payload)
                .exec_async(&mut self.connection().await)
                .await
                .unwrap(),
        }
    }
}

pub enum GivenListener {
    Postgres(Arc<Client>),
    Valkey(Arc<tokio::sync::Mutex<redis::aio::PubSub>>),
}
