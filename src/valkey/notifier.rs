//! The notifier: `PUBLISH` to announce, and `SUBSCRIBE` on a connection of its own to hear.

use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use redis::aio::{ConnectionLike, PubSub, PubSubSink, PubSubStream};
use redis::{Msg, Value};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::Address;
use super::commands::{Commands, Given, Own, Request, plain};
use crate::listener::{Ear, Listener, Publisher, Settings, Subscriber, Subscription, notifier};
use crate::{BoxError, BoxFuture, Identity, ListenError, OptionError, StoreError};

/// Announces with `PUBLISH` and hears with `SUBSCRIBE`. It works with any store.
#[derive(Debug)]
pub struct ValkeyNotifier(Listener);

/// The options of a [`ValkeyNotifier`].
#[derive(Debug, Clone)]
#[must_use]
pub struct ValkeyNotifierBuilder(Settings);

notifier!(ValkeyNotifier, ValkeyNotifierBuilder);

impl ValkeyNotifierBuilder {
    /// Makes a notifier that heals itself, on two connections of its own. In a cluster, the address
    /// of any node will do.
    ///
    /// It returns once it listens or its first try has failed, and in that case goes on trying.
    ///
    /// # Errors
    /// If an option cannot be used.
    pub async fn connect(self, address: Address) -> Result<ValkeyNotifier, OptionError> {
        self.0.check()?;
        let channel = Arc::<str>::from(self.0.channel.as_str());
        let publisher =
            Publishing { commands: Own::new(address.clone()), channel: Arc::clone(&channel) };
        Ok(ValkeyNotifier(
            Listener::healing(Channel { address, name: channel }, publisher, self.0).await,
        ))
    }

    /// Makes a notifier on your connections, and returns once it listens.
    ///
    /// The notifier holds the lock on `subscriber` until it is closed; keep a clone to use the
    /// connection afterwards. If the connection fails, that is reported and waiters poll.
    ///
    /// # Errors
    /// If an option cannot be used, or `SUBSCRIBE` fails.
    pub async fn listen(
        self,
        publisher: impl ConnectionLike + Clone + Send + Sync + 'static,
        subscriber: Arc<Mutex<PubSub>>,
    ) -> Result<ValkeyNotifier, ListenError> {
        self.0.check()?;
        let channel = Arc::<str>::from(self.0.channel.as_str());
        let publisher = Publishing { commands: Given(publisher), channel: Arc::clone(&channel) };
        let ear = Arc::new(Ear::default());
        let delivery = Delivery { ear: Arc::clone(&ear), channel };
        let subscribe = async {
            let mut connection = subscriber.lock_owned().await;
            connection.subscribe(&*delivery.channel).await.map_err(plain)?;
            Ok(GivenSubscription { connection, delivery })
        };
        Ok(ValkeyNotifier(Listener::given(ear, publisher, subscribe, &self.0).await?))
    }
}

struct Delivery {
    ear: Arc<Ear>,
    channel: Arc<str>,
}

impl Delivery {
    async fn all(&self, mut messages: impl Stream<Item = Msg> + Unpin) -> BoxError {
        while let Some(message) = messages.next().await {
            if message.get_channel_name() == &*self.channel {
                self.ear.heard(message.get_payload_bytes());
            }
        }
        "valkey: the listener's connection closed".into()
    }
}

struct GivenSubscription {
    connection: OwnedMutexGuard<PubSub>,
    delivery: Delivery,
}

impl Subscription for GivenSubscription {
    async fn hear(&mut self) -> BoxError {
        self.delivery.all(self.connection.on_message()).await
    }

    async fn unsubscribe(&mut self) -> Result<(), BoxError> {
        self.connection.unsubscribe(&*self.delivery.channel).await.map_err(plain)
    }
}

struct OwnSubscription {
    requests: PubSubSink,
    messages: PubSubStream,
    delivery: Delivery,
}

impl Subscription for OwnSubscription {
    async fn hear(&mut self) -> BoxError {
        self.delivery.all(&mut self.messages).await
    }

    async fn unsubscribe(&mut self) -> Result<(), BoxError> {
        self.requests.unsubscribe(&*self.delivery.channel).await.map_err(plain)
    }
}

struct Channel {
    address: Address,
    name: Arc<str>,
}

impl Subscriber for Channel {
    type Subscription = OwnSubscription;

    async fn subscribe(&self, ear: Arc<Ear>) -> Result<OwnSubscription, BoxError> {
        let (mut requests, messages) = self.address.connect_pubsub().await?.split();
        requests.subscribe(&*self.name).await.map_err(plain)?;
        Ok(OwnSubscription {
            requests,
            messages,
            delivery: Delivery { ear, channel: Arc::clone(&self.name) },
        })
    }

    fn ping(subscription: &OwnSubscription) -> BoxFuture<'static, Result<(), BoxError>> {
        let mut requests = subscription.requests.clone();
        // Any answer shows that the connection lives, even a refusal to a user who may not `PING`.
        Box::pin(async move { requests.ping::<Value>().await.map(drop).map_err(plain) })
    }
}

struct Publishing<C> {
    commands: C,
    channel: Arc<str>,
}

impl<C: Commands> Publisher for Publishing<C> {
    fn publish<'a>(&'a self, identities: &'a [Identity]) -> BoxFuture<'a, Result<(), BoxError>> {
        Box::pin(async move {
            let mut pipeline = redis::Pipeline::with_capacity(identities.len());
            for identity in identities {
                pipeline.publish(&*self.channel, identity.to_string()).ignore();
            }
            self.commands.send(Request::Many(&pipeline)).await.map_err(StoreError::from)?;
            Ok(())
        })
    }
}
