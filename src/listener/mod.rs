//! A notifier over any publisher and subscription: all of the Postgres and Valkey notifiers but
//! their commands.
//!
//! One task owns the subscription. On a connection that the caller gave, it listens until that
//! fails, and sends nothing unasked. From an address, it heals: see [`healing`].

mod healing;
mod inbox;

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::backend::DEFAULT_NAME;
#[cfg(any(feature = "postgres", feature = "valkey"))]
use crate::backend::within;
use crate::random::SystemRandom;
use crate::{BoxError, BoxFuture, Health, Identity, Notifier, OptionError, Random, Sink, lock};
pub(crate) use healing::Subscriber;
pub(crate) use inbox::Inbox;

/// Why a notifier could not listen on the connection that it was given.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ListenError {
    /// An option has a value that cannot be used.
    #[error(transparent)]
    Option(#[from] OptionError),
    /// The server refused the subscription, or did not confirm it in time.
    #[error("cannot subscribe: {0}")]
    Subscribe(BoxError),
}

/// Sends one notification for each identity.
pub(crate) trait Publisher: Send + Sync + 'static {
    fn publish<'a>(&'a self, identities: &'a [Identity]) -> BoxFuture<'a, Result<(), BoxError>>;

    /// Asks the server what it is, where a failover can leave connections open. If it is a replica,
    /// the next call dials again, in case the address leads to the primary by then.
    fn check_role(&self) -> BoxFuture<'_, Option<Role>> {
        Box::pin(async { None })
    }
}

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(feature = "valkey"), expect(dead_code, reason = "only Valkey has roles to check"))]
pub(crate) enum Role {
    Primary,
    Replica,
}

/// A subscription in force.
pub(crate) trait Subscription: Send + 'static {
    /// Ends when the connection does. Payloads reach the [`Inbox`] at least while this is polled, and
    /// dropping it loses none.
    fn hear(&mut self) -> impl Future<Output = BoxError> + Send;

    fn unsubscribe(&mut self) -> impl Future<Output = Result<(), BoxError>> + Send;
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub channel: String,
    pub random: Arc<dyn Random>,
    /// From the start of one heartbeat to the start of the next.
    pub interval: Duration,
    /// For each step: subscribing, a ping, publishing a probe, hearing it, unsubscribing.
    pub deadline: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            channel: DEFAULT_NAME.to_owned(),
            random: Arc::new(SystemRandom),
            interval: Duration::from_secs(1),
            deadline: Duration::from_secs(2),
        }
    }
}

impl Settings {
    pub fn check(&self) -> Result<(), OptionError> {
        if self.channel.is_empty() {
            return Err(OptionError::new("channel", "must not be empty"));
        }
        if self.interval.is_zero() || self.deadline.is_zero() {
            return Err(OptionError::new(
                "heartbeat",
                "needs an interval and a deadline above zero",
            ));
        }
        Ok(())
    }
}

impl std::fmt::Debug for Settings {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Settings")
            .field("channel", &self.channel)
            .field("interval", &self.interval)
            .field("deadline", &self.deadline)
            .finish_non_exhaustive()
    }
}

pub(crate) struct Listener {
    inbox: Arc<Inbox>,
    publisher: Arc<dyn Publisher>,
    task: Mutex<Option<Task>>,
}

struct Task {
    /// Dropping it stops the task, so a notifier that is dropped unsubscribes too.
    stop: oneshot::Sender<()>,
    unsubscribed: JoinHandle<Result<(), BoxError>>,
}

impl Listener {
    /// Listens on the caller's connection, once `subscribe` has put the subscription in force.
    #[cfg(any(feature = "postgres", feature = "valkey"))]
    pub async fn given<S: Subscription>(
        inbox: Arc<Inbox>,
        publisher: impl Publisher,
        subscribe: impl Future<Output = Result<S, BoxError>>,
        settings: &Settings,
    ) -> Result<Self, ListenError> {
        let deadline = settings.deadline;
        let subscription =
            within(deadline, "subscribing", subscribe).await.map_err(ListenError::Subscribe)?;
        inbox.set(Health::Listening);
        let (stop, stopped) = oneshot::channel();
        let unsubscribed =
            tokio::spawn(hear_until_stopped(subscription, Arc::clone(&inbox), stopped, deadline));
        Ok(Self {
            inbox,
            publisher: Arc::new(publisher),
            task: Mutex::new(Some(Task { stop, unsubscribed })),
        })
    }

    /// Keeps subscribed through `subscriber`. Returns when the first try has worked or failed.
    pub async fn healing(
        subscriber: impl Subscriber,
        publisher: impl Publisher,
        settings: Settings,
    ) -> Self {
        let (inbox, publisher) =
            (Arc::new(Inbox::default()), Arc::new(publisher) as Arc<dyn Publisher>);
        let (stop, stopped) = oneshot::channel();
        let healer =
            healing::Healer::new(subscriber, Arc::clone(&publisher), Arc::clone(&inbox), settings);
        let unsubscribed = tokio::spawn(healer.start().await.run_until(stopped));
        Self { inbox, publisher, task: Mutex::new(Some(Task { stop, unsubscribed })) }
    }
}

#[cfg(any(feature = "postgres", feature = "valkey"))]
async fn hear_until_stopped(
    mut subscription: impl Subscription,
    inbox: Arc<Inbox>,
    stopped: oneshot::Receiver<()>,
    deadline: Duration,
) -> Result<(), BoxError> {
    tokio::select! {
        biased;
        _ = stopped => within(deadline, "unsubscribing", subscription.unsubscribe()).await,
        error = subscription.hear() => {
            inbox.set(Health::Failed);
            inbox.sinks.failed(error);
            Ok(())
        }
    }
}

impl Notifier for Listener {
    fn attach(&self, sink: Weak<dyn Sink>) {
        self.inbox.sinks.attach(sink);
    }

    fn announce<'a>(&'a self, identities: &'a [Identity]) -> BoxFuture<'a, Result<(), BoxError>> {
        if identities.is_empty() {
            return Box::pin(async { Ok(()) });
        }
        self.publisher.publish(identities)
    }

    fn health(&self) -> Health {
        self.inbox.health()
    }

    fn close(&self) -> BoxFuture<'_, Result<(), BoxError>> {
        Box::pin(async {
            self.inbox.set(Health::Closed);
            let Some(Task { stop, unsubscribed }) = lock(&self.task).take() else { return Ok(()) };
            drop(stop);
            unsubscribed.await?
        })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.inbox.set(Health::Closed);
    }
}

impl std::fmt::Debug for Listener {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.health().fmt(formatter)
    }
}

/// Makes a notifier of a newtype over [`Listener`], and gives its builder, a newtype over
/// [`Settings`], the options that every such notifier has.
macro_rules! notifier {
    ($notifier:ident, $builder:ident) => {
        impl $notifier {
            /// Starts from the default options.
            pub fn builder() -> $builder {
                $builder($crate::listener::Settings::default())
            }
        }

        impl $crate::Notifier for $notifier {
            fn attach(&self, sink: std::sync::Weak<dyn $crate::Sink>) {
                self.0.attach(sink);
            }

            fn announce<'a>(
                &'a self,
                identities: &'a [$crate::Identity],
            ) -> $crate::BoxFuture<'a, Result<(), $crate::BoxError>> {
                self.0.announce(identities)
            }

            fn health(&self) -> $crate::Health {
                self.0.health()
            }

            fn close(&self) -> $crate::BoxFuture<'_, Result<(), $crate::BoxError>> {
                self.0.close()
            }
        }

        impl $builder {
            /// The channel, on which servers that share keys must agree. Default: `idempotency_keys`.
            pub fn channel(mut self, channel: impl Into<String>) -> Self {
                self.0.channel = channel.into();
                self
            }

            /// How often a notifier made from an address checks its listener, and how long any
            /// notifier waits for a step such as subscribing or a ping. Default: 1 s and 2 s.
            pub fn heartbeat(
                mut self,
                interval: std::time::Duration,
                deadline: std::time::Duration,
            ) -> Self {
                (self.0.interval, self.0.deadline) = (interval, deadline);
                self
            }

            /// Where probes and the jitter of reconnects come from. Default: the operating system.
            pub fn random(mut self, random: impl $crate::Random) -> Self {
                self.0.random = std::sync::Arc::new(random);
                self
            }
        }
    };
}
pub(crate) use notifier;
