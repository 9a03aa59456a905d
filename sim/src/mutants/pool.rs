//! A Postgres pool that replaces the connection of a statement which timed out, and cancels nothing.

use std::sync::{Arc, Mutex};

use idemkeys::postgres::{Pool, Pooled};
use idemkeys::{BoxError, BoxFuture};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::AbortHandle;
use tokio_postgres::{Client, Config, NoTls};

use super::lock;
use crate::subject::Backends;

const SIZE: usize = 16;

pub struct CarelessPool {
    backends: Arc<Backends>,
    idle: Mutex<Vec<Connection>>,
    places: Semaphore,
}

struct Connection {
    client: Client,
    driver: AbortHandle,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl CarelessPool {
    pub fn new(backends: Arc<Backends>) -> Self {
        Self { backends, idle: Mutex::default(), places: Semaphore::new(SIZE) }
    }

    async fn connect(&self) -> Result<Connection, BoxError> {
        let url = &self.backends.config.postgres_url;
        let stream = self.backends.dial(url, 5432).await?;
        let (client, connection) = url.parse::<Config>()?.connect_raw(stream, NoTls).await?;
        Ok(Connection { client, driver: tokio::spawn(connection).abort_handle() })
    }
}

impl Pool for CarelessPool {
    fn get(&self) -> BoxFuture<'_, Result<Box<dyn Pooled + '_>, BoxError>> {
        Box::pin(async {
            let _place = self.places.acquire().await?;
            let idle = lock(&self.idle).pop();
            let connection = Some(match idle {
                Some(connection) => connection,
                None => self.connect().await?,
            });
            Ok(Box::new(Lent { pool: self, connection, _place }) as Box<dyn Pooled>)
        })
    }
}

struct Lent<'a> {
    pool: &'a CarelessPool,
    /// `None` once it is discarded.
    connection: Option<Connection>,
    _place: SemaphorePermit<'a>,
}

impl Pooled for Lent<'_> {
    fn client(&self) -> &Client {
        &self.connection.as_ref().expect("it has not been discarded").client
    }

    fn discard(mut self: Box<Self>) {
        self.connection = None;
        lock(&self.pool.idle).clear();
    }

    fn abandon(self: Box<Self>) {
        self.discard();
    }
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        lock(&self.pool.idle).extend(self.connection.take());
    }
}
