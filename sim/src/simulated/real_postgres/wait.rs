//! A stopped backend's wait for a lock or for `pg_sleep`, in simulated time.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use super::backend::Backend;
use crate::wire::postgres::Report;

const CANCELLED: Report = Report::error("57014", "canceling statement due to user request");
const STATEMENT_TIMEOUT: Report =
    Report::error("57014", "canceling statement due to statement timeout");
const LOCK_TIMEOUT: Report = Report::error("55P03", "canceling statement due to lock timeout");
const DEADLOCK: Report = Report::error("40P01", "deadlock detected");

impl Backend {
    /// Waits out `sleep`, or else for the lock. Gives the error that cut the wait short, if one did.
    pub async fn wait(&self, sleep: Option<Duration>) -> io::Result<Option<Report<'static>>> {
        let began = self.state.now();
        let for_a_lock =
            |timeout: Option<Duration>| Some(began + timeout.filter(|_| sleep.is_none())?);
        let awake = sleep.map(|sleep| began + sleep);
        let statement_end = self.timeouts.statement.map(|it| self.clock.statement_began + it);
        let lock_end = for_a_lock(self.timeouts.lock);
        // Like Postgres, it looks for a deadlock once in each wait.
        let mut deadlock_check = for_a_lock(self.timeouts.deadlock);
        let interruption = loop {
            let now = self.state.now();
            let is_due = |time: Option<Duration>| time.is_some_and(|time| time <= now);
            if self.mailbox.is_cancelled.take() {
                break Some(CANCELLED);
            } else if is_due(awake) || sleep.is_none() && !self.is_blocked()? {
                break None;
            } else if is_due(statement_end) {
                break Some(STATEMENT_TIMEOUT);
            } else if is_due(lock_end) {
                break Some(LOCK_TIMEOUT);
            } else if deadlock_check.take_if(|it| *it <= now).is_some() && self.is_deadlocked()? {
                break Some(DEADLOCK);
            }
            let next = [awake, statement_end, lock_end, deadlock_check].into_iter().flatten().min();
            let changed = self.mailbox.changed.notified();
            match next {
                Some(next) => _ = tokio::time::timeout(next - now, changed).await,
                None => changed.await,
            }
        };
        self.mailbox.blockers.take();
        Ok(interruption)
    }

    /// Postgres grants a lock to a stopped backend as to any other, in the order of its queue.
    fn is_blocked(&self) -> io::Result<bool> {
        let blockers = BTreeSet::from_iter(self.state.cluster().blockers(self.process)?);
        let is_blocked = !blockers.is_empty();
        self.mailbox.blockers.replace(blockers);
        Ok(is_blocked)
    }

    fn is_deadlocked(&self) -> io::Result<bool> {
        let (mut seen, mut waiting) = (BTreeSet::new(), vec![self.process]);
        while let Some(process) = waiting.pop() {
            let blockers = self.state.cluster().blockers(process)?;
            waiting.extend(blockers.into_iter().filter(|&blocker| seen.insert(blocker)));
        }
        Ok(seen.contains(&self.process))
    }
}
