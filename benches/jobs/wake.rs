//! One wake, timed from before the holder's complete to the answer of a waiter on another server.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::join_all;
use idemkeys::Identity;
use idemlab::terms::{Notifier, Pair};
use redis::aio::MultiplexedConnection;
use tokio::sync::Notify;
use tokio::time::sleep;
use tokio_postgres::{AsyncMessage, NoTls, Statement};

use super::floor::{Floor, postgres_client, valkey_connection};
use super::library::Library;
use super::{Client, Servers, new_identity};

/// Long enough for a waiter's first try to be over. The floor idles as long, and gets as cold.
pub const SETTLE: Duration = Duration::from_millis(3);

pub struct LibraryWake {
    holder: Library,
    pub waiter: Library,
}

impl LibraryWake {
    pub async fn connect(servers: &Servers, pair: Pair) -> Self {
        let server = || Library::connect(servers, pair, "wakes", Duration::from_secs(10));
        Self { holder: server().await, waiter: server().await }
    }

    /// The time to the last answer among `waiters`, whose key's handler takes `handler`.
    pub async fn time(&self, waiters: usize, handler: Duration) -> Duration {
        let identity = new_identity();
        let attempt = self.holder.claim(identity).await;
        let wait = |_| {
            let waiter = self.waiter.clone();
            tokio::spawn(async move {
                waiter.replay(identity).await;
                Instant::now()
            })
        };
        let answers = join_all((0..waiters).map(wait));
        sleep(handler).await;
        let began = Instant::now();
        self.holder.complete(attempt).await;
        answers.await.into_iter().map(Result::unwrap).max().unwrap() - began
    }
}

/// A complete, a notification and a read.
pub struct FloorWake {
    holder: Floor,
    waiter: Arc<Floor>,
    publisher: Publisher,
    heard: Arc<Notify>,
    listening: tokio::task::AbortHandle,
}

enum Publisher {
    Postgres(tokio_postgres::Client, Statement),
    Valkey(MultiplexedConnection),
}

impl FloorWake {
    pub async fn connect(servers: &Servers, pair: Pair) -> Self {
        let heard = Arc::new(Notify::new());
        let (publisher, listening) = match pair.notifier {
            Notifier::Postgres => on_postgres(servers, heard.clone()).await,
            _ => on_valkey(servers, heard.clone()).await,
        };
        let holder = Floor::connect(servers, pair.store).await;
        let waiter = Arc::new(Floor::connect(servers, pair.store).await);
        Self { holder, waiter, publisher, heard, listening }
    }

    pub async fn time(&self) -> Duration {
        let identity = new_identity();
        self.holder.claim(0, identity).await;
        let (waiter, heard) = (self.waiter.clone(), self.heard.clone());
        let answer = tokio::spawn(async move {
            heard.notified().await;
            waiter.replay(identity).await;
            Instant::now()
        });
        self.waiter.poll(identity).await;
        sleep(SETTLE).await;
        let began = Instant::now();
        self.holder.complete(0, identity).await;
        self.announce(identity).await;
        answer.await.unwrap() - began
    }

    async fn announce(&self, identity: Identity) {
        let payload = identity.to_string();
        match &self.publisher {
            Publisher::Postgres(client, notify) => {
                _ = client.execute(notify, &[&payload]).await.unwrap()
            }
            Publisher::Valkey(connection) => {
                let mut connection = connection.clone();
                redis::cmd("PUBLISH")
                    .arg(("floor", payload))
                    .exec_async(&mut connection)
                    .await
                    .unwrap();
            }
        }
    }
}

impl Drop for FloorWake {
    fn drop(&mut self) {
        self.listening.abort();
    }
}

async fn on_postgres(
    servers: &Servers,
    heard: Arc<Notify>,
) -> (Publisher, tokio::task::AbortHandle) {
    let (listener, mut connection) =
        tokio_postgres::connect(&servers.postgres.url(), NoTls).await.unwrap();
    let listener = Arc::new(listener);
    let kept_open = listener.clone();
    let listening = tokio::spawn(async move {
        let _kept_open = kept_open;
        while let Some(Ok(message)) =
            std::future::poll_fn(|context| connection.poll_message(context)).await
        {
            if matches!(message, AsyncMessage::Notification(_)) {
                heard.notify_one();
            }
        }
    });
    listener.batch_execute("LISTEN floor").await.unwrap();
    let client = postgres_client(servers).await;
    let notify = client.prepare("SELECT pg_notify('floor', $1)").await.unwrap();
    (Publisher::Postgres(client, notify), listening.abort_handle())
}

async fn on_valkey(servers: &Servers, heard: Arc<Notify>) -> (Publisher, tokio::task::AbortHandle) {
    let mut listener =
        redis::Client::open(servers.valkey.url()).unwrap().get_async_pubsub().await.unwrap();
    listener.subscribe("floor").await.unwrap();
    let listening = tokio::spawn(async move {
        while listener.on_message().next().await.is_some() {
            heard.notify_one();
        }
    });
    (Publisher::Valkey(valkey_connection(servers).await), listening.abort_handle())
}
