//! The library's own stores and notifiers, made as a server's configuration says.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use idemkeys::postgres::{self, PostgresNotifier, PostgresStore};
use idemkeys::valkey::{self, ValkeyNotifier, ValkeyStore};
use idemkeys::{BoxError, BoxFuture, Dialer, Endpoint, Notifier, Random, Store, Stream};
use redis::aio::{MultiplexedConnection, PubSub};
use redis::{AsyncConnectionConfig, IntoConnectionInfo};
use tokio_postgres::NoTls;

use super::{Config, Surroundings};
use crate::scenario::Connections;
use crate::terms::Database;

/// How long a server spends on the connections that it gives to a notifier.
const CONNECT_DEADLINE: Duration = Duration::from_secs(2);

/// Makes one server's store and notifier.
pub struct Backends {
    /// Which ones, and where.
    pub config: Config,
    /// How to reach them.
    pub surroundings: Surroundings,
}

impl Backends {
    /// The store. It dials when it is first used.
    pub fn store(&self) -> Result<Arc<dyn Store>, BoxError> {
        let prefix = &self.config.prefix;
        Ok(match self.config.pair.store {
            Database::Postgres => Arc::new(self.postgres_store()?),
            Database::Valkey => {
                Arc::new(ValkeyStore::builder().prefix(prefix).connect(self.valkey()?)?)
            }
            Database::External => return Err("a built-in subject has no external store".into()),
        })
    }

    /// The store, where that is on Postgres.
    pub fn postgres_store(&self) -> Result<PostgresStore, BoxError> {
        Ok(PostgresStore::builder().table(&self.config.table).connect(self.postgres()?)?)
    }

    /// A new notifier, if the pair has one.
    pub async fn notifier(&self) -> Result<Option<Arc<dyn Notifier>>, BoxError> {
        let Some(database) = self.config.pair.notifier.database() else { return Ok(None) };
        let channel = &self.config.channel;
        Ok(Some(match (self.config.options.connections, database) {
            (Connections::Address, Database::Postgres) => Arc::new(
                PostgresNotifier::builder()
                    .channel(channel)
                    .random(self.random())
                    .connect(self.postgres()?)
                    .await?,
            ),
            (Connections::Address, Database::Valkey) => Arc::new(
                ValkeyNotifier::builder()
                    .channel(channel)
                    .random(self.random())
                    .connect(self.valkey()?)
                    .await?,
            ),
            (Connections::Given, Database::Postgres) => {
                Arc::new(tokio::time::timeout(CONNECT_DEADLINE, self.given_postgres()).await??)
            }
            (Connections::Given, Database::Valkey) => {
                Arc::new(tokio::time::timeout(CONNECT_DEADLINE, self.given_valkey()).await??)
            }
            (_, Database::External) => unreachable!("no notifier is on an external store"),
        }))
    }

    async fn given_postgres(&self) -> Result<PostgresNotifier, BoxError> {
        let url = &self.config.postgres_url;
        let config: tokio_postgres::Config = url.parse()?;
        let (publisher, connection) =
            config.connect_raw(self.dial(url, 5432).await?, NoTls).await?;
        tokio::spawn(connection);
        let (listener, connection) = config.connect_raw(self.dial(url, 5432).await?, NoTls).await?;
        let builder = PostgresNotifier::builder().channel(&self.config.channel);
        Ok(builder.listen(Arc::new(publisher), Arc::new(listener), connection).await?)
    }

    async fn given_valkey(&self) -> Result<ValkeyNotifier, BoxError> {
        let url = &self.config.valkey_url;
        let info = url.as_str().into_connection_info()?;
        let patient = AsyncConnectionConfig::new().set_response_timeout(None);
        let stream = self.dial(url, 6379).await?;
        let (publisher, connection) =
            MultiplexedConnection::new_with_config(info.redis_settings(), stream, patient).await?;
        tokio::spawn(connection);
        let subscriber = PubSub::new(info.redis_settings(), self.dial(url, 6379).await?).await?;
        let builder = ValkeyNotifier::builder().channel(&self.config.channel);
        Ok(builder.listen(publisher, Arc::new(subscriber.into())).await?)
    }

    /// Opens a stream to the host of `url`.
    pub async fn dial(&self, url: &str, default_port: u16) -> Result<Box<dyn Stream>, BoxError> {
        let url = url::Url::parse(url)?;
        let host = url.host_str().ok_or("the URL names no host")?.to_owned();
        Ok(self
            .surroundings
            .dialer
            .dial(&Endpoint::Tcp { host, port: url.port().unwrap_or(default_port) })
            .await?)
    }

    fn postgres(&self) -> Result<postgres::Address, BoxError> {
        Ok(postgres::Address::parse(&self.config.postgres_url)?
            .dialer(SharedDialer(self.surroundings.dialer.clone())))
    }

    fn valkey(&self) -> Result<valkey::Address, BoxError> {
        Ok(valkey::Address::parse(&self.config.valkey_url)?
            .dialer(SharedDialer(self.surroundings.dialer.clone())))
    }

    fn random(&self) -> impl Random {
        let random = self.surroundings.random.clone();
        move |bytes: &mut [u8]| random.fill(bytes)
    }
}

struct SharedDialer(Arc<dyn Dialer>);

impl Dialer for SharedDialer {
    fn dial<'a>(&'a self, endpoint: &'a Endpoint) -> BoxFuture<'a, io::Result<Box<dyn Stream>>> {
        self.0.dial(endpoint)
    }
}
