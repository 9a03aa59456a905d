//! Keeps a subscription in force: heartbeat, back off, subscribe again, wake every waiter.
//!
//! A heartbeat pings the listening connection, which finds a half-open one, then publishes a random
//! identity on the other connection and waits to hear it, which finds a deaf one. In between it
//! checks the server's role, which finds a failover. At worst a repair takes an interval and two
//! deadlines (a hung publisher, then a lost probe), or a deadline and the longest back-off.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::{Inbox, Publisher, Role, Settings, Subscription};
use crate::backend::within;
use crate::{BoxError, Health, Identity, Sink};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(2);

/// Makes listening connections.
pub(crate) trait Subscriber: Send + Sync + 'static {
    type Subscription: Subscription;

    /// Dials and subscribes.
    fn subscribe(
        &self,
        inbox: Arc<Inbox>,
    ) -> impl Future<Output = Result<Self::Subscription, BoxError>> + Send;

    /// One round trip. It borrows nothing, so that notifications are heard meanwhile.
    fn ping(subscription: &Self::Subscription) -> crate::BoxFuture<'static, Result<(), BoxError>>;
}

pub(super) struct Healer<S: Subscriber> {
    subscriber: S,
    subscription: Option<S::Subscription>,
    publisher: Arc<dyn Publisher>,
    inbox: Arc<Inbox>,
    settings: Settings,
    backoff: Duration,
    /// What was last reported in this outage, so that a long one is not reported at every try.
    reported: Option<String>,
}

enum Outage {
    Down(BoxError),
    Deaf,
}

impl<S: Subscriber> Healer<S> {
    pub fn new(
        subscriber: S,
        publisher: Arc<dyn Publisher>,
        inbox: Arc<Inbox>,
        settings: Settings,
    ) -> Self {
        Self {
            subscriber,
            subscription: None,
            publisher,
            inbox,
            settings,
            backoff: FIRST_BACKOFF,
            reported: None,
        }
    }

    /// Makes the first try.
    pub async fn start(mut self) -> Self {
        if self.subscribe().await {
            self.inbox.set(Health::Listening);
        }
        self
    }

    pub async fn run_until(mut self, stopped: oneshot::Receiver<()>) -> Result<(), BoxError> {
        tokio::select! {
            biased;
            _ = stopped => {}
            never = self.run() => match never {},
        }
        if let Some(subscription) = &mut self.subscription {
            // The connection is ours and is about to close, which unsubscribes it anyway.
            let _ = timeout(self.settings.deadline, subscription.unsubscribe()).await;
        }
        Ok(())
    }

    async fn run(&mut self) -> Infallible {
        loop {
            self.watch().await;
            self.back_off().await;
            // Subscribing proves nothing about a listener that was deaf; a probe will.
            if self.subscribe().await && self.inbox.health() != Health::Deaf {
                recovered(&self.inbox);
            }
        }
    }

    async fn subscribe(&mut self) -> bool {
        let subscribe = self.subscriber.subscribe(Arc::clone(&self.inbox));
        match within(self.settings.deadline, "connecting the listener", subscribe).await {
            Ok(subscription) => self.subscription = Some(subscription),
            Err(error) => self.report(Outage::Down(error)),
        }
        self.subscription.is_some()
    }

    /// Hears and checks the subscription until it fails.
    async fn watch(&mut self) {
        let since = Instant::now();
        if let Err(outage) = self.beat_until_outage().await {
            self.subscription = None;
            self.report(outage);
        }
        // A server that accepts and then drops every listener is backed off from too.
        if since.elapsed() >= LONGEST_BACKOFF {
            self.backoff = FIRST_BACKOFF;
        }
    }

    async fn beat_until_outage(&mut self) -> Result<(), Outage> {
        let mut role = None;
        while let Some(subscription) = &mut self.subscription {
            let next_beat = sleep(self.settings.interval);
            let ping = within(self.settings.deadline, "the listener's ping", S::ping(subscription));
            hearing(subscription, ping).await?.map_err(Outage::Down)?;
            let probe = probe(&*self.publisher, &self.inbox, &self.settings, &mut role);
            let heard = hearing(subscription, probe).await??;
            if heard && self.inbox.health() == Health::Deaf {
                recovered(&self.inbox);
            }
            if self.inbox.health() == Health::Listening {
                self.reported = None;
            }
            hearing(subscription, next_beat).await?;
        }
        Ok(())
    }

    fn report(&mut self, outage: Outage) {
        let (health, error) = match outage {
            Outage::Down(error) => (Health::Connecting, error),
            Outage::Deaf => (Health::Deaf, DEAF.into()),
        };
        self.inbox.set(health);
        let message = Some(error.to_string());
        if self.reported != message {
            self.reported = message;
            self.inbox.sinks.failed(error);
        }
    }

    /// Sleeps for between half and all of the back-off, so that a fleet does not dial in step.
    async fn back_off(&mut self) {
        let mut jitter = [0];
        self.settings.random.fill(&mut jitter);
        sleep(self.backoff * (256 + u32::from(jitter[0])) / 512).await;
        self.backoff = LONGEST_BACKOFF.min(self.backoff * 2);
    }
}

const DEAF: &str = "the listener is deaf: it is subscribed, but does not hear what is published; \
                    behind a transaction pooler, give the notifier the database's own address";

fn recovered(inbox: &Inbox) {
    inbox.set(Health::Listening);
    inbox.sinks.reconnected();
}

/// Does `work` while hearing, unless the connection fails first.
async fn hearing<T>(
    subscription: &mut impl Subscription,
    work: impl Future<Output = T>,
) -> Result<T, Outage> {
    // `work` comes first so that a flood cannot starve it.
    tokio::select! {
        biased;
        done = work => Ok(done),
        error = subscription.hear() => Err(Outage::Down(error)),
    }
}

/// Says whether a probe was heard. One that could not be published is no fault of the listener's.
/// `first_role` is what the server was when this subscription began.
async fn probe(
    publisher: &dyn Publisher,
    inbox: &Inbox,
    settings: &Settings,
    first_role: &mut Option<Role>,
) -> Result<bool, Outage> {
    let began = Instant::now();
    let Ok(role) = timeout(settings.deadline, publisher.check_role()).await else {
        return Ok(false);
    };
    // Only a change counts, so an address that is meant to lead to a replica keeps its listener.
    if role.is_some_and(|role| role != *first_role.get_or_insert(role)) {
        return Err(Outage::Down("the server changed its role in a failover".into()));
    }
    let mut bytes = [0; 32];
    settings.random.fill(&mut bytes);
    let probe = [Identity::from_bytes(bytes)];
    let heard = inbox.expect(probe[0]);
    let time_left = settings.deadline.saturating_sub(began.elapsed());
    if let Err(error) = within(time_left, "publishing", publisher.publish(&probe)).await {
        tracing::debug!(%error, "cannot publish the listener's probe");
        return Ok(false);
    }
    timeout(settings.deadline, heard).await.map(|_| true).map_err(|_| Outage::Deaf)
}

#[cfg(test)]
mod tests;
