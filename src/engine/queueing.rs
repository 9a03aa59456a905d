//! A call's wait for its turn at the store.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::Engine;
use super::admission::{MAX_HOLD_UP, Next, Overload, Priority, Queued, RoundTrip};
use super::batches::{Answer, Call};
use super::calls::Tried;
use super::concurrency::Sample;
use crate::{StoreError, lock};

/// A batch ends by its callers' deadlines, unless the runtime that it is on has stopped.
const GRACE: Duration = Duration::from_millis(100);

/// How a wait ended.
pub(super) enum Turn {
    /// The caller makes its try itself.
    Alone(Slot),
    /// The try was made in a batch, which may have left it unanswered.
    Batched(Tried<Option<Answer>>),
    Refused(Overload),
}

impl Turn {
    fn lost(began: Instant) -> Self {
        let result = Err(StoreError::unknown("the runtime that sent the batch has stopped"));
        Self::Batched(Tried { result, began, ended: Instant::now() })
    }
}

/// The right to make one round trip. Dropping it lets the next calls go.
pub(super) struct Slot {
    engine: Arc<Engine>,
    round_trip: RoundTrip,
    is_finished: bool,
    /// False until a batch's task runs. A runtime that is shutting down drops each new task at once,
    /// so the whole queue would be drained by recursion.
    pub sends_next: bool,
}

impl Slot {
    /// Takes what the round trip showed of the store's load. An error shows nothing.
    pub fn finish(&mut self, sample: Option<Sample>) {
        if !std::mem::replace(&mut self.is_finished, true) {
            lock(&self.engine.admission).finish(self.round_trip, sample);
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.finish(None);
        let mut admission = lock(&self.engine.admission);
        admission.stop_holding_up(self.round_trip);
        let (_, queued) = admission.sizes();
        drop(admission);
        if self.sends_next && queued > 0 {
            self.engine.send_queued();
        }
    }
}

/// A place in a queue, which is given up if its caller goes.
struct Place<'a> {
    engine: &'a Engine,
    priority: Priority,
    id: u64,
}

impl Place<'_> {
    /// Says whether the call was still queued.
    fn withdraw(&self) -> bool {
        let withdrawn = lock(&self.engine.admission).withdraw(self.priority, self.id);
        withdrawn.is_some()
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.withdraw();
    }
}

impl Engine {
    pub(super) fn try_admit(self: &Arc<Self>, may_batch: bool) -> Option<Slot> {
        let round_trip = lock(&self.admission).try_admit(may_batch, Instant::now())?;
        Some(self.slot(round_trip))
    }

    fn slot(self: &Arc<Self>, round_trip: RoundTrip) -> Slot {
        Slot { engine: Arc::clone(self), round_trip, is_finished: false, sends_next: true }
    }

    /// Queues until `queue_until`, or until a reply could no longer come by `deadline`.
    pub(super) async fn queue(
        self: &Arc<Self>,
        priority: Priority,
        call: Option<Call>,
        mut queue_until: Instant,
        deadline: Instant,
    ) -> Turn {
        let (now, delay) = (Instant::now(), self.limits.max_queue_delay);
        let is_shedding = |now| lock(&self.admission).is_shedding(now);
        // Endings can keep claims waiting for seconds, and in an overload another will take its place.
        if priority == Priority::Claim && is_shedding(now) {
            queue_until = queue_until.min(now + delay * 2 / 5);
        }
        let time_needed = lock(&self.admission).limit.time_needed();
        let leave_at = deadline.checked_sub(time_needed).unwrap_or(now).min(queue_until);
        let (sender, mut turn) = oneshot::channel();
        let held_up_until = if call.is_some() { now + MAX_HOLD_UP } else { now };
        let runtime = Handle::current();
        let queued = Queued {
            since: now,
            held_up_until,
            queue_until,
            deadline,
            call,
            runtime,
            turn: sender,
        };
        let enqueued = lock(&self.admission).enqueue(priority, queued);
        let place = match enqueued {
            Ok(id) => Place { engine: self, priority, id },
            Err(overload) => return Turn::Refused(overload),
        };
        self.send_queued();
        if now < held_up_until {
            match timeout_at(held_up_until, &mut turn).await {
                Ok(ended) => return ended.unwrap_or_else(|_| Turn::lost(now)),
                Err(_) => self.send_queued(),
            }
        }
        // New claims are refused for as long as old ones queue. So in an overload a backlog gives
        // way early, and the server is back to normal within one `store_deadline`.
        let gives_way_at = leave_at.checked_sub(delay).filter(|&at| at > now + delay);
        let gives_way_at = gives_way_at.filter(|_| priority == Priority::Claim).unwrap_or(leave_at);
        let mut ended = timeout_at(gives_way_at, &mut turn).await;
        if ended.is_err() && !is_shedding(Instant::now()) {
            ended = timeout_at(leave_at, &mut turn).await;
        }
        if ended.is_err() {
            if place.withdraw() {
                return Turn::Refused(Overload::OutOfTime);
            }
            ended = timeout_at(deadline + GRACE, turn).await;
        }
        ended.ok().and_then(Result::ok).unwrap_or_else(|| Turn::lost(now))
    }

    /// Lets calls go for as long as there is room.
    fn send_queued(self: &Arc<Self>) {
        let (max_batch, now) = (self.store.max_batch(), Instant::now());
        loop {
            // The lock is let go before a slot can be dropped.
            let Some(next) = lock(&self.admission).next(max_batch, now) else { return };
            match next {
                Next::TooLate(late) => _ = late.turn.send(Turn::Refused(Overload::OutOfTime)),
                Next::Send(mut calls, round_trip) => {
                    let mut slot = self.slot(round_trip);
                    if calls.len() == 1 {
                        _ = calls.remove(0).turn.send(Turn::Alone(slot));
                    } else {
                        slot.sends_next = false;
                        // It has a task of its own, so that it depends on none of its callers.
                        calls[0].runtime.clone().spawn(Arc::clone(self).send_batch(slot, calls));
                    }
                }
            }
        }
    }
}
