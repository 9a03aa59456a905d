//! The engine: claiming, waiting, ending and announcing, over any store and notifier.
//!
//! It starts tasks only while it has work, and reads time only from `tokio::time`.

mod admission;
mod announcer;
mod attempt;
mod batches;
mod builder;
mod calls;
mod claims;
mod concurrency;
mod keys;
mod lease;
#[cfg(feature = "metrics")]
mod metrics;
mod pending;
mod queueing;
mod schedule;
mod stats;
mod tasks;
mod tries;
mod waiters;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use attempt::{Attempt, Ending};
pub use builder::Builder;
pub use keys::{IdempotencyKeys, Outcome};
pub use stats::Stats;
#[cfg(feature = "layer")]
pub(crate) use tasks::Unstoppable;
#[cfg(feature = "postgres")]
pub(crate) use tasks::spawn_if_possible;

use crate::{BoxError, Error, ErrorKind, Identity, Lifetimes, Notifier, Random, Sink, Store, lock};

/// What the clones of an [`IdempotencyKeys`], its attempts and its tasks share.
struct Engine {
    store: Box<dyn Store>,
    notifier: Mutex<Option<Arc<dyn Notifier>>>,
    random: Box<dyn Random>,
    on_error: Box<dyn Fn(&Error) + Send + Sync>,
    lifetimes: Lifetimes,
    wait: Duration,
    limits: admission::Limits,
    admission: Mutex<admission::Admission>,
    /// Bounds the abandoned claims that are watched in case they land late.
    late_claim_watches: Arc<Semaphore>,
    announce_deadline: Duration,
    waiters: Mutex<waiters::Table>,
    announcements: Mutex<announcer::Queue>,
    counters: stats::Counters,
    /// Everything that a shutdown waits for. Closed once one has begun.
    work: TaskTracker,
    /// Cancelled at the same moment, or when the engine is dropped, for work that may be cut short.
    closing: CancellationToken,
}

impl Engine {
    fn notifier(&self) -> Option<Arc<dyn Notifier>> {
        lock(&self.notifier).clone()
    }

    /// Runs the user's code, so no lock may be held.
    fn report(&self, error: &Error) {
        self.counters.errors.add(1);
        #[cfg(feature = "metrics")]
        self.record_error(error.kind());
        let identity = error.identity().map(tracing::field::display);
        tracing::warn!(kind = error.kind().as_str(), identity, "{error:#}");
        // A panic there must not cost a response or a waiter's next try.
        let _ = catch_unwind(AssertUnwindSafe(|| (self.on_error)(error)));
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}

impl Sink for Engine {
    fn wake(&self, identity: Identity) {
        if lock(&self.waiters).wake(identity) {
            self.counters.wakes.add(1);
            tracing::trace!(%identity, "woken");
        }
    }

    fn reconnected(&self) {
        self.counters.reconnects.add(1);
        tracing::info!("listening again");
        lock(&self.waiters).wake_all();
    }

    #[cfg(feature = "metrics")]
    fn health_changed(&self) {
        self.record_health();
    }

    fn failed(&self, error: BoxError) {
        self.report(&Error::new(ErrorKind::ListenerFailed).because(error));
    }
}
