//! Connections to the databases. Both drivers let many calls share one.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::BoxError;
use redis::aio::MultiplexedConnection;
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout_at};

pub type Postgres = Arc<tokio_postgres::Client>;
pub type Valkey = MultiplexedConnection;

pub trait Dial: Clone + Send + Sync {
    fn dial(url: &str) -> impl Future<Output = Result<Self, BoxError>> + Send;
}

impl Dial for Postgres {
    async fn dial(url: &str) -> Result<Self, BoxError> {
        let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await?;
        tokio::spawn(connection);
        Ok(Arc::new(client))
    }
}

impl Dial for Valkey {
    async fn dial(url: &str) -> Result<Self, BoxError> {
        let config = redis::AsyncConnectionConfig::new();
        let config = config.set_connection_timeout(None).set_response_timeout(None);
        Ok(redis::Client::open(url)?.get_multiplexed_async_connection_with_config(&config).await?)
    }
}

/// A shared connection. Any failure or missed deadline replaces it, since a node that a failover
/// has demoted keeps its connections open, and only refuses their writes.
pub struct Shared<C> {
    pub url: String,
    deadline: Duration,
    current: Mutex<Arc<OnceCell<C>>>,
}

impl<C: Dial> Shared<C> {
    pub fn new(url: &str, deadline: Duration) -> Self {
        Self { url: url.to_owned(), deadline, current: Mutex::default() }
    }

    /// Tries `work` twice, since the first try may find a dead connection.
    pub async fn call<T, F>(&self, work: impl Fn(C) -> F) -> Result<T, BoxError>
    where
        F: Future<Output = Result<T, BoxError>>,
    {
        let began = Instant::now();
        match self.try_until(began + self.deadline, &work).await {
            Err(_) if began.elapsed() < self.deadline / 2 => {}
            outcome => return outcome,
        }
        self.try_until(began + self.deadline, &work).await
    }

    async fn try_until<T, F>(&self, end: Instant, work: &impl Fn(C) -> F) -> Result<T, BoxError>
    where
        F: Future<Output = Result<T, BoxError>>,
    {
        let current = || self.current.lock().unwrap_or_else(PoisonError::into_inner);
        let used = current().clone();
        let call = async { work(used.get_or_try_init(|| C::dial(&self.url)).await?.clone()).await };
        let outcome = timeout_at(end, call).await.unwrap_or_else(|late| Err(late.into()));
        let mut current = current();
        if outcome.is_err() && Arc::ptr_eq(&used, &current) {
            *current = Arc::default();
        }
        outcome
    }
}

/// A table's or a channel's name, for SQL.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
