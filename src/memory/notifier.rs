//! The notifier that never leaves the process.

use std::fmt;
use std::future::ready;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use crate::notifier::Sinks;
use crate::{BoxError, BoxFuture, Health, Identity, Notifier, Sink};

/// Wakes waiters in this process, with any store. Clones are one notifier: every
/// [`IdempotencyKeys`](crate::IdempotencyKeys) that has one hears the others, and closing one
/// closes all.
#[derive(Clone, Default)]
pub struct MemoryNotifier(Arc<Shared>);

#[derive(Default)]
struct Shared {
    sinks: Sinks,
    closed: AtomicBool,
}

impl MemoryNotifier {
    /// An open notifier.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Notifier for MemoryNotifier {
    fn attach(&self, sink: Weak<dyn Sink>) {
        self.0.sinks.attach(sink);
    }

    fn announce<'a>(&'a self, identities: &'a [Identity]) -> BoxFuture<'a, Result<(), BoxError>> {
        if self.health() == Health::Listening {
            identities.iter().for_each(|identity| self.0.sinks.wake(*identity));
        }
        Box::pin(ready(Ok(())))
    }

    fn health(&self) -> Health {
        if self.0.closed.load(Ordering::Relaxed) { Health::Closed } else { Health::Listening }
    }

    fn close(&self) -> BoxFuture<'_, Result<(), BoxError>> {
        self.0.closed.store(true, Ordering::Relaxed);
        self.0.sinks.health_changed();
        Box::pin(ready(Ok(())))
    }
}

impl fmt::Debug for MemoryNotifier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("MemoryNotifier").field(&self.health()).finish()
    }
}
