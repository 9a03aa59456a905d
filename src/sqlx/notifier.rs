//! The notifier: `pg_notify` to announce, and `LISTEN` on a connection of its own to hear.

use std::sync::Arc;

use sqlx::postgres::{PgListener, PgPoolOptions};
use sqlx::{Connection, Executor, PgConnection, PgPool};
use tokio::sync::{Mutex, mpsc, oneshot};

use super::failure::plain;
use crate::listener::{Inbox, Listener, Publisher, Settings, Subscriber, Subscription, notifier};
use crate::sql::{check_name, statements};
use crate::{BoxError, BoxFuture, Identity, OptionError};

/// Announces with `pg_notify` and hears with `LISTEN`. It works with any store.
#[derive(Debug)]
pub struct SqlxNotifier(Listener);

/// The options of an [`SqlxNotifier`]. Its channel is case-exact, and 1 to 63 bytes long.
#[derive(Debug, Clone)]
#[must_use]
pub struct SqlxNotifierBuilder(Settings);

notifier!(SqlxNotifier, SqlxNotifierBuilder);

impl SqlxNotifierBuilder {
    /// Makes a notifier that heals itself. It opens two connections of its own with the pool's
    /// connect options, and takes none from the pool. They must not lead to a transaction pooler.
    ///
    /// It returns once it listens or its first try has failed, and in that case goes on trying.
    ///
    /// # Errors
    /// If an option cannot be used.
    pub async fn connect(self, pool: &PgPool) -> Result<SqlxNotifier, OptionError> {
        check_name("channel", &self.0.channel)?;
        self.0.check()?;
        let channel = Channel { pool: pool.clone(), name: self.0.channel.as_str().into() };
        let publisher = OwnPublisher { channel: channel.clone(), idle: Mutex::default() };
        Ok(SqlxNotifier(Listener::healing(channel, publisher, self.0).await))
    }
}

#[derive(Clone)]
struct Channel {
    /// Its options are read at each dial, since a password may be rotated.
    pool: PgPool,
    name: Arc<str>,
}

type Pong = oneshot::Sender<Result<(), BoxError>>;

impl Subscriber for Channel {
    type Subscription = Listening;

    async fn subscribe(&self, inbox: Arc<Inbox>) -> Result<Listening, BoxError> {
        // A `PgListener` can get its connection only from a pool.
        let own = PgPoolOptions::new().max_connections(1).max_lifetime(None).idle_timeout(None);
        let own = own.connect_lazy_with((*self.pool.connect_options()).clone());
        let mut listener = PgListener::connect_with(&own).await.map_err(plain)?;
        // Reconnecting in silence would wake no waiter.
        listener.eager_reconnect(false);
        let mut listener = Closing(Some(listener));
        listener.get().listen(&self.name).await.map_err(plain)?;
        let (pings, asked) = mpsc::channel(1);
        Ok(Listening { pings, hearing: Box::pin(hear(listener, inbox, asked)) })
    }

    fn ping(subscription: &Listening) -> BoxFuture<'static, Result<(), BoxError>> {
        let pings = subscription.pings.clone();
        Box::pin(async move {
            let (pong, answer) = oneshot::channel();
            pings.send(pong).await.map_err(|_| CLOSED)?;
            answer.await.map_err(|_| CLOSED)?
        })
    }
}

const CLOSED: &str = "postgres: the listener's connection closed";

struct Listening {
    pings: mpsc::Sender<Pong>,
    /// Owns the connection. It is kept between polls, so that no ping is left half done.
    hearing: BoxFuture<'static, BoxError>,
}

impl Subscription for Listening {
    async fn hear(&mut self) -> BoxError {
        (&mut self.hearing).await
    }

    async fn unsubscribe(&mut self) -> Result<(), BoxError> {
        // Closing the connection ends its subscription.
        self.hearing = Box::pin(std::future::pending());
        Ok(())
    }
}

/// Delivers notifications and sends pings, until the connection fails.
async fn hear(
    mut listener: Closing,
    inbox: Arc<Inbox>,
    mut pings: mpsc::Receiver<Pong>,
) -> BoxError {
    loop {
        tokio::select! {
            biased;
            Some(pong) = pings.recv() => {
                let answer = listener.get().execute(statements::PING).await;
                let _ = pong.send(answer.map(drop).map_err(plain));
            }
            heard = listener.get().try_recv() => match heard {
                Ok(Some(notification)) => inbox.heard(notification.payload().as_bytes()),
                Ok(None) => return CLOSED.into(),
                Err(error) => return plain(error),
            },
        }
        // A flood must not keep the heartbeat, which shares this task, from its turn.
        tokio::task::consume_budget().await;
    }
}

/// A listener whose socket closes when it is dropped.
struct Closing(Option<PgListener>);

impl Closing {
    fn get(&mut self) -> &mut PgListener {
        self.0.as_mut().expect("it is there until the drop")
    }
}

/// A `PgListener` that is dropped spawns a task to send `UNLISTEN`, which on a half-open connection
/// would wait for ever. A runtime that has shut down drops that task instead, socket and all.
impl Drop for Closing {
    fn drop(&mut self) {
        let Ok(runtime) = tokio::runtime::Builder::new_current_thread().build() else { return };
        let ended = runtime.handle().clone();
        runtime.shutdown_background();
        let _entered = ended.enter();
        self.0 = None;
    }
}

struct OwnPublisher {
    channel: Channel,
    idle: Mutex<Option<PgConnection>>,
}

impl Publisher for OwnPublisher {
    /// The connection is put back only after an answer, so one that failed or hung is closed.
    fn publish<'a>(&'a self, identities: &'a [Identity]) -> BoxFuture<'a, Result<(), BoxError>> {
        Box::pin(async {
            let Channel { pool, name } = &self.channel;
            let mut idle = self.idle.lock().await;
            let mut connection = match idle.take() {
                Some(connection) => connection,
                None => PgConnection::connect_with(&pool.connect_options()).await.map_err(plain)?,
            };
            let payloads: Vec<String> = identities.iter().map(Identity::to_string).collect();
            let notify = sqlx::query(statements::NOTIFY).bind(&**name).bind(payloads);
            notify.execute(&mut connection).await.map_err(plain)?;
            *idle = Some(connection);
            Ok(())
        })
    }
}
