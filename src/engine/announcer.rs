//! Announcing, off the response path: a bounded queue, and one task that sends it in batches.
//!
//! Nothing is retried. By the time a retry was through, the waiters would have polled.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{sleep, timeout};

use super::Engine;
use crate::{BoxError, Error, ErrorKind, Health, Identity, Sink, lock};

const LONGEST_QUEUE: usize = 16_384;
const LARGEST_BATCH: usize = 256;

/// How long the next batch is left to fill once endings overlap. A busy server then sends few,
/// large batches, and an ending on a quiet one goes out at once.
const LINGER: Duration = Duration::from_millis(8);

#[derive(Default)]
pub(super) struct Queue {
    identities: VecDeque<Identity>,
    /// Dropped since the last report.
    overflowed: usize,
    has_sender: bool,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.identities.len()
    }
}

impl Engine {
    /// Wakes this process's waiters, and queues the news for the others. Never waits.
    pub(super) fn announce(self: &Arc<Self>, identity: Identity) {
        let Some(notifier) = self.notifier() else { return };
        if notifier.health() != Health::Closed {
            self.wake(identity);
        }
        let mut queue = lock(&self.announcements);
        if queue.len() == LONGEST_QUEUE {
            // The oldest is the likeliest to have been overtaken by a poll.
            queue.identities.pop_front();
            queue.overflowed += 1;
            self.counters.dropped_announcements.add(1);
        }
        queue.identities.push_back(identity);
        let had_sender = std::mem::replace(&mut queue.has_sender, true);
        drop(queue);
        if !had_sender {
            self.spawn(Sender { engine: Arc::clone(self), stopped: false }.run());
        }
    }
}

struct Sender {
    engine: Arc<Engine>,
    stopped: bool,
}

impl Sender {
    /// Ends when the queue is empty.
    async fn run(mut self) {
        while !self.stopped {
            let batch = self.take_batch();
            if let Err(cause) = self.send(&batch).await {
                self.give_up(batch.len(), cause);
            }
            let queued = lock(&self.engine.announcements).len();
            let is_busy = batch.len() + queued > 1;
            if is_busy && queued < LARGEST_BATCH && !self.engine.work.is_closed() {
                sleep(LINGER).await;
            }
            let mut queue = lock(&self.engine.announcements);
            queue.has_sender = queue.len() > 0;
            self.stopped = !queue.has_sender;
        }
    }

    fn take_batch(&self) -> Vec<Identity> {
        let mut queue = lock(&self.engine.announcements);
        let size = queue.len().min(LARGEST_BATCH);
        let batch = queue.identities.drain(..size).collect();
        let overflowed = std::mem::take(&mut queue.overflowed);
        drop(queue);
        if overflowed > 0 {
            let cause = format!("{overflowed} were dropped");
            self.engine.report(&Error::new(ErrorKind::AnnouncementsDropped).because(cause));
        }
        batch
    }

    async fn send(&self, batch: &[Identity]) -> Result<(), BoxError> {
        let Some(notifier) = self.engine.notifier() else { return Ok(()) };
        let deadline = self.engine.announce_deadline;
        let caught = AssertUnwindSafe(async { notifier.announce(batch).await }).catch_unwind();
        timeout(deadline, caught)
            .await
            .map_err(|_| format!("the notifier gave no answer within {deadline:?}"))?
            .map_err(|_| "the notifier panicked")?
    }

    fn give_up(&self, mut count: usize, cause: BoxError) {
        // A shutdown waits for a broken notifier once, and not for every batch.
        if self.engine.work.is_closed() {
            count += std::mem::take(&mut lock(&self.engine.announcements).identities).len();
        }
        self.engine.counters.dropped_announcements.add(count);
        self.engine.report(&Error::new(ErrorKind::AnnounceFailed).because(cause));
    }
}

/// If its runtime shuts down first, the next announcement starts a sender on another.
impl Drop for Sender {
    fn drop(&mut self) {
        if !self.stopped {
            lock(&self.engine.announcements).has_sender = false;
        }
    }
}
