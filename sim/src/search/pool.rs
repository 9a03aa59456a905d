//! Spreads runs over threads. A run stays on one thread, so the results do not depend on how many.

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use tokio_util::sync::CancellationToken;

use crate::judge::Verdict;
use crate::report::Report;
use crate::simulated::Breakdown;

/// How to get through many runs.
#[derive(Clone, Copy)]
pub struct Pool<'a> {
    /// How many at once.
    pub jobs: NonZeroUsize,
    /// Whether to start no more after one has failed.
    pub fail_fast: bool,
    /// Called after each.
    pub on_progress: &'a (dyn Fn() + Sync),
    /// Once this is cancelled, no more are started.
    pub stop: Option<&'a CancellationToken>,
    /// Takes the harness's own failures. The report of what ran is then returned in their place.
    pub on_breakdown: Option<&'a (dyn Fn(Breakdown) + Sync)>,
}

impl Default for Pool<'_> {
    fn default() -> Self {
        let jobs = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Self { jobs, fail_fast: false, on_progress: &|| {}, stop: None, on_breakdown: None }
    }
}

impl Pool<'_> {
    /// Whether it has been told to stop.
    pub fn is_cancelled(&self) -> bool {
        self.stop.is_some_and(CancellationToken::is_cancelled)
    }

    /// Gives each of `items` to `work`, with the report of the thread that it is on.
    pub fn work_through<T>(
        &self,
        command: &str,
        items: impl Iterator<Item = T> + Send,
        work: impl Fn(T, &mut Report) -> Result<(), Breakdown> + Sync,
    ) -> Result<Report, Breakdown> {
        let items = Mutex::new(items);
        let is_stopped = AtomicBool::new(false);
        let next = || match is_stopped.load(Ordering::Relaxed) || self.is_cancelled() {
            true => None,
            false => items.lock().unwrap_or_else(PoisonError::into_inner).next(),
        };
        let worker = || {
            let mut report = Report::new(command);
            while let Some(item) = next() {
                let outcome = catch_unwind(AssertUnwindSafe(|| work(item, &mut report)))
                    .unwrap_or_else(|_| Err(Breakdown::panicked()));
                if outcome.is_err() || (self.fail_fast && report.verdict() == Verdict::Fail) {
                    is_stopped.store(true, Ordering::Relaxed);
                }
                match (outcome, self.on_breakdown) {
                    (Err(breakdown), Some(take)) => take(breakdown),
                    (outcome, _) => outcome?,
                }
                (self.on_progress)();
            }
            Ok(report)
        };
        std::thread::scope(|scope| {
            let workers: Vec<_> = (0..self.jobs.get()).map(|_| scope.spawn(worker)).collect();
            let mut all = Report::new(command);
            for worker in workers {
                all.merge(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            }
            Ok(all)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_found_before_a_breakdown_is_kept() {
        let taken = Mutex::new(Vec::new());
        let take = |breakdown: Breakdown| taken.lock().unwrap().push(breakdown.to_string());
        let pool = Pool { jobs: NonZeroUsize::MIN, on_breakdown: Some(&take), ..Pool::default() };
        let work = |item, report: &mut Report| {
            assert!(item < 2, "a bug in the harness");
            report.count("done", 1);
            Ok(())
        };
        assert_eq!(pool.work_through("sim", 0..9, work).unwrap().json()["counts"]["done"], 2);
        assert_eq!(*taken.lock().unwrap(), [Breakdown::panicked().to_string()]);
        assert!(Pool::default().work_through("sim", 0..9, work).is_err());
    }
}
