//! The notifier: `pg_notify` to announce, and `LISTEN` on a connection of its own to hear.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;
use tokio_postgres::{Client, Connection, Notification};

use super::address::Connected;
use super::connections::send;
use super::failure::{leaves_reusable, plain};
use super::session::{Messages, messages, pump};
use super::{Address, Connections, cancel, statements};
use crate::link::{Driver, Link, Shared};
use crate::listener::{Inbox, Listener, Publisher, Settings, Subscriber, Subscription, notifier};
use crate::sql::check_name;
use crate::{BoxError, BoxFuture, Identity, ListenError, OptionError};

/// Announces with `pg_notify` and hears with `LISTEN`. It works with any store.
#[derive(Debug)]
pub struct PostgresNotifier(Listener);

/// The options of a [`PostgresNotifier`]. Its channel is case-exact, and 1 to 63 bytes long.
#[derive(Debug, Clone)]
#[must_use]
pub struct PostgresNotifierBuilder(Settings);

notifier!(PostgresNotifier, PostgresNotifierBuilder);

impl PostgresNotifierBuilder {
    /// Makes a notifier that heals itself, on two connections of its own.
    ///
    /// It returns once it listens or its first try has failed, and in that case goes on trying.
    ///
    /// # Errors
    /// If an option cannot be used.
    pub async fn connect(self, address: Address) -> Result<PostgresNotifier, OptionError> {
        self.check()?;
        let channel = Channel { address, name: self.0.channel.as_str().into() };
        let publisher = OwnPublisher { channel: channel.clone(), connection: Shared::default() };
        Ok(PostgresNotifier(Listener::healing(channel, publisher, self.0).await))
    }

    /// Makes a notifier on your connections, and returns once it listens.
    ///
    /// `client` and `connection` are the two halves that `tokio_postgres::connect` gives, and must
    /// not go through a transaction pooler. The notifier drives `connection` for as long as any
    /// clone of `client` lives, so the client is still usable after `close` or an error. If the
    /// connection fails, that is reported and waiters poll.
    ///
    /// # Errors
    /// If an option cannot be used, or `LISTEN` fails.
    pub async fn listen<S, T>(
        self,
        publisher: impl Into<Connections>,
        client: Arc<Client>,
        connection: Connection<S, T>,
    ) -> Result<PostgresNotifier, ListenError>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
        T: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let (inbox, channel) =
            (Arc::new(Inbox::default()), Arc::<str>::from(self.0.channel.as_str()));
        let (ended, reason) = oneshot::channel();
        tokio::spawn(drive_given(
            messages(connection),
            deliver(&inbox, &channel),
            ended,
            Arc::downgrade(&client),
        ));
        self.check()?;
        let publisher =
            GivenPublisher { connections: publisher.into(), channel: Arc::clone(&channel) };
        let subscribe = Listening { client, channel, reason, _driver: None }.subscribe();
        Ok(PostgresNotifier(Listener::given(inbox, publisher, subscribe, &self.0).await?))
    }

    fn check(&self) -> Result<(), OptionError> {
        check_name("channel", &self.0.channel)?;
        self.0.check()
    }
}

fn deliver(
    inbox: &Arc<Inbox>,
    channel: &Arc<str>,
) -> impl Fn(&Notification) + Clone + Send + use<> {
    let (inbox, channel) = (Arc::clone(inbox), Arc::clone(channel));
    move |notification| {
        if notification.channel() == &*channel {
            inbox.heard(notification.payload().as_bytes());
        }
    }
}

/// Drives the caller's connection until it ends or nobody can use it.
async fn drive_given(
    messages: Messages,
    heard: impl Fn(&Notification),
    mut ended: oneshot::Sender<BoxError>,
    client: Weak<Client>,
) {
    // Dropping the last client ends a healthy connection, but not one that waits for a reply.
    let abandoned = async {
        ended.closed().await;
        while client.strong_count() > 0 {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! {
        biased;
        reason = pump(messages, heard) => drop(ended.send(reason)),
        () = abandoned => {}
    }
}

struct Listening {
    client: Arc<Client>,
    channel: Arc<str>,
    reason: oneshot::Receiver<BoxError>,
    /// Only a connection of ours ends with the subscription.
    _driver: Option<Driver>,
}

impl Listening {
    async fn subscribe(self) -> Result<Self, BoxError> {
        self.client.batch_execute(&statements::listen(&self.channel)).await.map_err(plain)?;
        Ok(self)
    }
}

impl Subscription for Listening {
    async fn hear(&mut self) -> BoxError {
        (&mut self.reason).await.unwrap_or_else(Into::into)
    }

    async fn unsubscribe(&mut self) -> Result<(), BoxError> {
        self.client.batch_execute(&statements::unlisten(&self.channel)).await.map_err(plain)
    }
}

#[derive(Clone)]
struct Channel {
    address: Address,
    name: Arc<str>,
}

impl Subscriber for Channel {
    type Subscription = Listening;

    async fn subscribe(&self, inbox: Arc<Inbox>) -> Result<Listening, BoxError> {
        let Connected { link: Link { client, driver }, reason, .. } =
            self.address.connect_hearing(deliver(&inbox, &self.name)).await?;
        let channel = Arc::clone(&self.name);
        Listening { client: Arc::new(client), channel, reason, _driver: Some(driver) }
            .subscribe()
            .await
    }

    fn ping(subscription: &Listening) -> BoxFuture<'static, Result<(), BoxError>> {
        let client = Arc::clone(&subscription.client);
        Box::pin(async move { client.batch_execute(statements::PING).await.map_err(plain) })
    }
}

// Neither publisher prepares its statement: it is cheap to plan, and so passes through any pooler.

struct OwnPublisher {
    channel: Channel,
    /// With the number of its host.
    connection: Shared<(Client, usize)>,
}

impl Publisher for OwnPublisher {
    fn publish<'a>(&'a self, identities: &'a [Identity]) -> BoxFuture<'a, Result<(), BoxError>> {
        Box::pin(async {
            let address = &self.channel.address;
            let connect = || {
                let address = address.clone();
                async move {
                    let Connected { link: Link { client, driver }, host, .. } =
                        address.connect().await?;
                    Ok(Link { client: (client, host), driver })
                }
            };
            let call = self.connection.call(connect).await?;
            let (client, host) = call.client();
            let if_given_up = cancel::OnDrop { address, host: *host, client };
            let sent = send(
                client,
                &statements::notify(),
                None,
                &[&&*self.channel.name, &payloads(identities)],
            )
            .await;
            std::mem::forget(if_given_up);
            call.answered(sent.as_ref().err().is_none_or(leaves_reusable));
            sent.map(drop).map_err(plain)
        })
    }
}

struct GivenPublisher {
    connections: Connections,
    channel: Arc<str>,
}

impl Publisher for GivenPublisher {
    fn publish<'a>(&'a self, identities: &'a [Identity]) -> BoxFuture<'a, Result<(), BoxError>> {
        Box::pin(async {
            self.connections
                .run(&statements::notify(), &[&&*self.channel, &payloads(identities)], false)
                .await?;
            Ok(())
        })
    }
}

fn payloads(identities: &[Identity]) -> Vec<String> {
    identities.iter().map(Identity::to_string).collect()
}
