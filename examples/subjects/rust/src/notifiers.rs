//! The notifiers. Each listens on a connection of its own, which it replaces when a heartbeat fails.

use std::convert::Infallible;
use std::time::Duration;

use axum::BoxError;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::broadcast::Sender;
use tokio::time::{sleep, timeout};
use tokio_postgres::types::Type;
use tokio_postgres::{AsyncMessage, NoTls};

use crate::connections::{Postgres, Shared, Valkey, quoted};

const DEADLINE: Duration = Duration::from_secs(2);
const HEARTBEAT: Duration = Duration::from_secs(1);
const BACK_OFF: Duration = Duration::from_millis(500);

/// Which waiters should try again.
#[derive(Clone)]
pub enum Wake {
    /// Those on this identity.
    One(String),
    /// All, since whatever was announced while nobody listened is lost.
    All,
}

/// The connection that announces, and the channel.
pub enum Notifier {
    Postgres(Shared<Postgres>, String),
    Valkey(Shared<Valkey>, String),
}

impl Notifier {
    pub fn postgres(url: &str, channel: String) -> Self {
        Self::Postgres(Shared::new(url, DEADLINE), channel)
    }

    pub fn valkey(url: &str, channel: String) -> Self {
        Self::Valkey(Shared::new(url, DEADLINE), channel)
    }

    pub async fn announce(&self, identity: &str) -> Result<(), BoxError> {
        match self {
            Self::Postgres(link, channel) => {
                let notify = |client: Postgres| async move {
                    let sql = "SELECT pg_notify($1, $2)";
                    client
                        .query_typed(sql, &[(channel, Type::TEXT), (&identity, Type::TEXT)])
                        .await?;
                    Ok(())
                };
                link.call(notify).await
            }
            Self::Valkey(link, channel) => {
                let publish = |mut link: Valkey| async move {
                    Ok(redis::cmd("PUBLISH")
                        .arg(channel)
                        .arg(identity)
                        .exec_async(&mut link)
                        .await?)
                };
                link.call(publish).await
            }
        }
    }

    pub async fn keep_listening(&self, wakes: &Sender<Wake>) {
        loop {
            let Err(error) = match self {
                Self::Postgres(link, channel) => listen(&link.url, channel, wakes).await,
                Self::Valkey(link, channel) => subscribe(&link.url, channel, wakes).await,
            };
            eprintln!("the listener failed: {error}");
            sleep(BACK_OFF).await;
        }
    }
}

async fn listen(url: &str, channel: &str, wakes: &Sender<Wake>) -> Result<Infallible, BoxError> {
    let (client, mut connection) = timeout(DEADLINE, tokio_postgres::connect(url, NoTls)).await??;
    let hear = async {
        let mut messages = stream::poll_fn(|context| connection.poll_message(context));
        while let Some(message) = messages.try_next().await? {
            if let AsyncMessage::Notification(heard) = message {
                let _ = wakes.send(Wake::One(heard.payload().to_owned()));
            }
        }
        Err("the connection closed".into())
    };
    let watch = async {
        timeout(DEADLINE, client.batch_execute(&format!("LISTEN {}", quoted(channel)))).await??;
        let _ = wakes.send(Wake::All);
        loop {
            sleep(HEARTBEAT).await;
            timeout(DEADLINE, client.batch_execute("SELECT 1")).await??;
        }
    };
    tokio::select! { failure = hear => failure, failure = watch => failure }
}

async fn subscribe(url: &str, channel: &str, wakes: &Sender<Wake>) -> Result<Infallible, BoxError> {
    let client = redis::Client::open(url)?;
    let (mut commands, mut messages) = timeout(DEADLINE, client.get_async_pubsub()).await??.split();
    let hear = async {
        while let Some(heard) = messages.next().await {
            let _ =
                wakes.send(Wake::One(String::from_utf8_lossy(heard.get_payload_bytes()).into()));
        }
        Err("the connection closed".into())
    };
    let watch = async {
        timeout(DEADLINE, commands.subscribe(channel)).await??;
        let _ = wakes.send(Wake::All);
        loop {
            sleep(HEARTBEAT).await;
            timeout(DEADLINE, commands.ping::<redis::Value>()).await??;
        }
    };
    tokio::select! { failure = hear => failure, failure = watch => failure }
}
