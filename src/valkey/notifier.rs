//! The notifier: `PUBLISH` to announce, and `SUBSCRIBE` on a connection of its own to hear.

use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use redis::aio::{ConnectionLike, PubSub, PubSubSink, PubSubStream};
use redis::{Msg, Value};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::Address;
use super::commands::{Commands, Given, Own, Request, plain};
use crate::listener::{
    Inbox, Listener, Publisher, Role, Settings, Subscriber, Subscription, notifier,
};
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
        let inbox = Arc::new(Inbox::default());
        let delivery = Delivery { inbox: Arc::clone(&inbox), channel };
        let subscribe = async {
            let mut connection = subscriber.lock_owned().await;
            connection.subscribe(&*delivery.channel).await.map_err(plain)?;
            Ok(GivenSubscription { connection, delivery })
        };
        Ok(ValkeyNotifier(Listener::given(inbox, publisher, subscribe, &self.0).await?))
    }
}

struct Delivery {
    inbox: Arc<Inbox>,
    channel: Arc<str>,
}

impl Delivery {
    async fn all(&self, mut messages: impl Stream<Item = Msg> + Unpin) -> BoxError {
        while let Some(message) = messages.next().await {
            if message.get_channel_name() == &*self.channel {
                self.inbox.heard(message.get_payload_bytes());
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

    async fn subscribe(&self, inbox: Arc<Inbox>) -> Result<OwnSubscription, BoxError> {
        let (mut requests, messages) = self.address.connect_pubsub().await?.split();
        requests.subscribe(&*self.name).await.map_err(plain)?;
        Ok(OwnSubscription {
            requests,
            messages,
            delivery: Delivery { inbox, channel: Arc::clone(&self.name) },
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

    /// A demoted node goes on accepting `PUBLISH`, and tells only its own subscribers. `HELLO` gives
    /// the role, and unlike `ROLE` and `INFO` no ACL can forbid it.
    fn check_role(&self) -> BoxFuture<'_, Option<Role>> {
        Box::pin(async move {
            let hello = self.commands.send(Request::One(&redis::cmd("HELLO"))).await.ok()?;
            let says = |field: &str, wanted: &str| {
                let is = |value: &Value, text: &str| matches!(value, Value::BulkString(bytes) if bytes == text.as_bytes());
                let mut fields = hello.as_map_iter().into_iter().flatten();
                fields.any(|(name, value)| is(name, field) && is(value, wanted))
            };
            // In a cluster, every node passes messages on to every other.
            if says("role", "replica") && !says("mode", "cluster") {
                self.commands.redial();
                return Some(Role::Replica);
            }
            Some(Role::Primary)
        })
    }
}
