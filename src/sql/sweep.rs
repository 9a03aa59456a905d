//! Deleting ended rows in the background.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::driver::{Driver, delete_expired};
use crate::random::SystemRandom;
use crate::{OptionError, Random, StoreError};

/// The options of a background sweep, for a Postgres store's `start_sweep`.
///
/// Every server may run one. A sweep deletes only rows whose key has ended, skips those that are
/// locked, and commits each batch by itself.
#[derive(Clone)]
#[must_use]
pub struct Sweep {
    interval: Duration,
    deadline: Duration,
    batch_size: u32,
    on_error: Arc<dyn Fn(&StoreError) + Send + Sync>,
    random: Arc<dyn Random>,
}

/// A sweep that is running. Dropping it stops the sweep.
#[derive(Debug)]
#[must_use = "the sweep stops when this is dropped"]
pub struct Sweeper {
    _task: AbortOnDropHandle<()>,
}

impl Default for Sweep {
    fn default() -> Self {
        Self {
            interval: Duration::from_mins(5),
            deadline: Duration::from_secs(30),
            batch_size: 1000,
            on_error: Arc::new(|_| {}),
            random: Arc::new(SystemRandom),
        }
    }
}

impl Sweep {
    /// The pause between passes. The first comes at a random time within it, so that servers which
    /// start together do not sweep together. Default: 5 minutes.
    pub fn interval(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }

    /// How long a pass may take. Then its statement is cancelled, and the next pass goes on from
    /// where it stopped. Default: 30 s.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// How many rows one transaction deletes. Default: 1,000.
    pub fn batch_size(self, batch_size: u32) -> Self {
        Self { batch_size, ..self }
    }

    /// Called when a pass fails or misses its deadline, which is also logged as a warning.
    pub fn on_error(self, on_error: impl Fn(&StoreError) + Send + Sync + 'static) -> Self {
        Self { on_error: Arc::new(on_error), ..self }
    }

    /// Where the time of the first pass comes from. Default: the operating system.
    pub fn random(self, random: impl Random) -> Self {
        Self { random: Arc::new(random), ..self }
    }

    pub(crate) fn start(self, driver: impl Driver) -> Result<Sweeper, OptionError> {
        let zeros = [
            ("interval", self.interval.is_zero()),
            ("deadline", self.deadline.is_zero()),
            ("batch_size", self.batch_size == 0),
        ];
        if let Some((option, _)) = zeros.into_iter().find(|(_, is_zero)| *is_zero) {
            return Err(OptionError::new(option, "must be above zero"));
        }
        Ok(Sweeper { _task: AbortOnDropHandle::new(tokio::spawn(self.run(driver))) })
    }

    async fn run(self, driver: impl Driver) {
        let mut share = [0];
        self.random.fill(&mut share);
        sleep(self.interval / 256 * u32::from(share[0])).await;
        let mut after = Vec::new();
        loop {
            match timeout(self.deadline, delete_expired(&driver, self.batch_size, &mut after)).await
            {
                Ok(Ok(deleted)) => tracing::debug!(deleted, "swept"),
                Ok(Err(error)) => self.report(&error),
                Err(_) => self.report(&StoreError::unknown(format!(
                    "postgres: the sweep took over {:?}",
                    self.deadline
                ))),
            }
            sleep(self.interval).await;
        }
    }

    fn report(&self, error: &StoreError) {
        tracing::warn!("could not sweep: {error}");
        // A panic there must not end the sweep.
        let _ = catch_unwind(AssertUnwindSafe(|| (self.on_error)(error)));
    }
}

impl fmt::Debug for Sweep {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Sweep")
            .field("interval", &self.interval)
            .field("deadline", &self.deadline)
            .field("batch_size", &self.batch_size)
            .finish_non_exhaustive()
    }
}
