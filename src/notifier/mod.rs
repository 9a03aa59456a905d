//! What the engine asks of a notifier, and how a notifier talks back.

#[cfg(any(feature = "memory", feature = "postgres", feature = "sqlx", feature = "valkey"))]
mod sinks;

use std::sync::{Arc, Weak};

#[cfg(any(feature = "memory", feature = "postgres", feature = "sqlx", feature = "valkey"))]
pub(crate) use sinks::Sinks;

use crate::{BoxError, BoxFuture, Identity};

/// Tells other servers that a key is worth asking about again.
///
/// A notification carries no authority: one that is lost, late, repeated or forged changes only how
/// soon a waiter asks the store.
pub trait Notifier: Send + Sync + 'static {
    /// Delivers what the notifier hears to `sink` from now on, for as long as the sink lives. A
    /// notifier that is shared is given one sink by each [`IdempotencyKeys`](crate::IdempotencyKeys).
    fn attach(&self, sink: Weak<dyn Sink>);

    /// Makes one try at sending one notification for each identity.
    ///
    /// An engine has at most one call in flight, and gives up on it by dropping the future.
    fn announce<'a>(&'a self, identities: &'a [Identity]) -> BoxFuture<'a, Result<(), BoxError>>;

    /// Whether notifications are being heard. It is read at every ending, so it must be cheap.
    fn health(&self) -> Health;

    /// Stops listening for good, and leaves open any connection that the notifier was given.
    /// Announcing goes on working, so that other servers lose nothing.
    fn close(&self) -> BoxFuture<'_, Result<(), BoxError>>;
}

impl<N: Notifier + ?Sized> Notifier for Arc<N> {
    fn attach(&self, sink: Weak<dyn Sink>) {
        (**self).attach(sink);
    }

    fn announce<'a>(&'a self, identities: &'a [Identity]) -> BoxFuture<'a, Result<(), BoxError>> {
        (**self).announce(identities)
    }

    fn health(&self) -> Health {
        (**self).health()
    }

    fn close(&self) -> BoxFuture<'_, Result<(), BoxError>> {
        (**self).close()
    }
}

/// The state of a notifier's listener. In every state but the first, waiters rely on polling.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Health {
    /// Subscribed.
    Listening,
    /// Not subscribed, and trying to be.
    Connecting,
    /// Subscribed, but its own probes do not come back, as behind a transaction pooler.
    Deaf,
    /// The connection that it was given failed, and it cannot make another.
    Failed,
    /// Closed by its owner.
    Closed,
}

/// The engine's side of a notifier. No method blocks.
pub trait Sink: Send + Sync + 'static {
    /// A notification named `identity`.
    fn wake(&self, identity: Identity);

    /// The listener is subscribed after a time in which it was not, so any waiter may have missed
    /// its notification. Wakes them all, and counts a reconnect.
    fn reconnected(&self);

    /// The listener failed or is deaf. Goes to `on_error`, so it must hold no password.
    fn failed(&self, error: BoxError);

    /// [`Notifier::health`] may have changed. It is read again at once, so hold no lock of it.
    fn health_changed(&self) {}
}
