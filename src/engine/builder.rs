//! The engine's options, their defaults and their checks.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Semaphore;

use super::admission::{Admission, Limits};
use super::waiters::Table;
use super::{Engine, IdempotencyKeys};
use crate::random::SystemRandom;
use crate::{Error, Lifetimes, Notifier, OptionError, Random, Store};

/// Keeps sums of times far from overflow, here and in the databases.
const CENTURY: Duration = Duration::from_hours(100 * 365 * 24);

/// Options for an [`IdempotencyKeys`]. Times are whole milliseconds.
#[must_use]
pub struct Builder {
    store: Box<dyn Store>,
    notifier: Option<Arc<dyn Notifier>>,
    random: Box<dyn Random>,
    on_error: Box<dyn Fn(&Error) + Send + Sync>,
    lifetimes: Lifetimes,
    wait: Duration,
    store_deadline: Duration,
    announce_deadline: Duration,
    max_waiters: usize,
    max_store_calls: usize,
    max_queued_claims: usize,
    max_queue_delay: Option<Duration>,
    max_pending_endings: usize,
}

impl Builder {
    pub(super) fn new(store: Box<dyn Store>) -> Self {
        Self {
            store,
            notifier: None,
            random: Box::new(SystemRandom),
            on_error: Box::new(|_| {}),
            lifetimes: Lifetimes { lease: Duration::from_secs(60), ttl: Duration::from_hours(24) },
            wait: Duration::from_secs(10),
            store_deadline: Duration::from_secs(5),
            announce_deadline: Duration::from_secs(2),
            max_waiters: 16_384,
            max_store_calls: 4096,
            max_queued_claims: 16_384,
            max_queue_delay: None,
            max_pending_endings: 1024,
        }
    }

    /// Wakes waiters as soon as a request ends. Without one they answer up to a second later.
    pub fn notifier(mut self, notifier: impl Notifier) -> Self {
        self.notifier = Some(Arc::new(notifier));
        self
    }

    /// How long a key is remembered, from its claim or last renewal. Default: 24 hours.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.lifetimes.ttl = ttl;
        self
    }

    /// How long a holder has before a duplicate may take over and run. Below `ttl`. Default: 60 s.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lifetimes.lease = lease;
        self
    }

    /// How long a duplicate waits for a running request. Zero answers at once. Default: 10 s.
    pub fn wait(mut self, wait: Duration) -> Self {
        self.wait = wait;
        self
    }

    /// How long a store call may take, its queueing and retries included. Default: 5 s.
    pub fn store_deadline(mut self, deadline: Duration) -> Self {
        self.store_deadline = deadline;
        self
    }

    /// How long a batch of announcements may take before it is dropped. Default: 2 s.
    pub fn announce_deadline(mut self, deadline: Duration) -> Self {
        self.announce_deadline = deadline;
        self
    }

    /// How many duplicates may wait at once. One more is refused after its first try; fresh keys
    /// and replays are still served. Default: 16,384.
    pub fn max_waiters(mut self, count: usize) -> Self {
        self.max_waiters = count;
        self
    }

    /// The most calls that the store has at once, counting each one of a batch; the rest queue. There
    /// are fewer if the store [asks for that](Store::max_calls), and while more would only slow its
    /// replies. Default: 4,096.
    pub fn max_store_calls(mut self, count: usize) -> Self {
        self.max_store_calls = count;
        self
    }

    /// How many claims may queue for the store. One more is refused. Default: 16,384.
    pub fn max_queued_claims(mut self, count: usize) -> Self {
        self.max_queued_claims = count;
        self
    }

    /// New claims are refused while the oldest in the queue has waited longer than this, or than a
    /// quarter of it while an overload goes on. A poll that waits this long is skipped. Default: a
    /// fifth of `store_deadline`.
    pub fn max_queue_delay(mut self, delay: Duration) -> Self {
        self.max_queue_delay = Some(delay);
        self
    }

    /// New claims are refused while this many endings are being retried in the background. Attempts
    /// that are already running can add to them, as none is dropped. Default: 1,024.
    pub fn max_pending_endings(mut self, count: usize) -> Self {
        self.max_pending_endings = count;
        self
    }

    /// Called with each failure, on whichever task met it, so it must not block. Each is also
    /// logged as a `tracing` warning.
    pub fn on_error(mut self, on_error: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        self.on_error = Box::new(on_error);
        self
    }

    /// Where tokens come from. Default: the operating system.
    pub fn random(mut self, random: impl Random) -> Self {
        self.random = Box::new(random);
        self
    }

    /// Checks the options. Needs no runtime, and sends nothing to the store.
    ///
    /// # Errors
    /// If a time is not whole milliseconds, is over a century, or is zero (`wait` may be), if
    /// `lease` is not below `ttl`, or if a limit on calls, claims or endings is zero.
    pub fn build(self) -> Result<IdempotencyKeys, OptionError> {
        self.check()?;
        let store_limit = self.store.max_calls().map_or(usize::MAX, NonZeroUsize::get);
        let calls_that_fit = store_limit.saturating_mul(self.store.max_batch().max(1));
        let limits = Limits {
            store_deadline: self.store_deadline,
            max_store_calls: self.max_store_calls.min(calls_that_fit),
            max_round_trips: store_limit,
            max_queued_claims: self.max_queued_claims,
            max_queue_delay: self.max_queue_delay.unwrap_or(self.store_deadline / 5),
            max_pending_endings: self.max_pending_endings,
        };
        let keys = IdempotencyKeys(Arc::new(Engine {
            store: self.store,
            notifier: Mutex::default(),
            random: self.random,
            on_error: self.on_error,
            lifetimes: self.lifetimes,
            wait: self.wait,
            limits,
            admission: Mutex::new(Admission::new(limits)),
            late_claim_watches: Semaphore::new(
                self.max_pending_endings.min(Semaphore::MAX_PERMITS),
            )
            .into(),
            announce_deadline: self.announce_deadline,
            waiters: Mutex::new(Table::new(self.max_waiters)),
            announcements: Mutex::default(),
            counters: Default::default(),
            work: Default::default(),
            closing: Default::default(),
        }));
        if let Some(notifier) = self.notifier {
            keys.install(notifier);
        }
        Ok(keys)
    }

    fn check(&self) -> Result<(), OptionError> {
        let Lifetimes { lease, ttl } = self.lifetimes;
        check_time("ttl", ttl, 1)?;
        check_time("lease", lease, 1)?;
        check_time("wait", self.wait, 0)?;
        check_time("store_deadline", self.store_deadline, 1)?;
        check_time("announce_deadline", self.announce_deadline, 1)?;
        if let Some(delay) = self.max_queue_delay {
            check_time("max_queue_delay", delay, 1)?;
        }
        let counts = [
            ("max_store_calls", self.max_store_calls),
            ("max_queued_claims", self.max_queued_claims),
            ("max_pending_endings", self.max_pending_endings),
        ];
        if let Some((option, _)) = counts.into_iter().find(|(_, count)| *count == 0) {
            return Err(OptionError::new(option, "must be at least 1"));
        }
        if lease >= ttl {
            return Err(OptionError::new(
                "lease",
                format!("({lease:?}) must be below `ttl` ({ttl:?})"),
            ));
        }
        Ok(())
    }
}

fn check_time(option: &'static str, time: Duration, least_millis: u128) -> Result<(), OptionError> {
    if time.subsec_nanos().is_multiple_of(1_000_000)
        && time.as_millis() >= least_millis
        && time <= CENTURY
    {
        return Ok(());
    }
    let problem =
        format!("must be whole milliseconds, from {least_millis} ms to 100 years, and is {time:?}");
    Err(OptionError::new(option, problem))
}

impl fmt::Debug for Builder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Builder");
        fields.field("lifetimes", &self.lifetimes).field("wait", &self.wait).finish_non_exhaustive()
    }
}
