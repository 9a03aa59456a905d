//! Admission control: which store call goes next, and which are refused.
//!
//! A try needs a slot, which stands for one round trip to the store. When none is free it queues
//! by priority. A burst and an overload both fill the queue, but only an overload keeps arriving
//! once the queue is old, so it is the age of the oldest claim that turns new ones away.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::concurrency::ConcurrencyLimit;
use crate::lock;

/// While both are queued, a poll goes after this many claims.
const CLAIMS_PER_POLL: usize = 7;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Priority {
    /// Work that has been done depends on it: an ending or a renewal.
    Ending,
    /// A request's answer depends on it.
    Claim,
    /// It can be left out.
    Poll,
}

/// Why a call was not sent.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(super) enum Overload {
    #[error("`max_queued_claims` claims are queued")]
    QueueFull,
    #[error("the oldest queued claim has waited too long")]
    QueueSlow,
    #[error("the call would not have had time for its reply")]
    OutOfTime,
    #[error("`max_pending_endings` endings are waiting for the store")]
    PendingEndings,
}

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub store_deadline: Duration,
    pub max_store_calls: usize,
    pub max_queued_claims: usize,
    pub max_queue_delay: Duration,
    pub max_pending_endings: usize,
}

pub(super) struct Admission {
    limits: Limits,
    state: Mutex<State>,
}

/// Nothing is queued while `in_flight` is below the limit.
struct State {
    limit: ConcurrencyLimit,
    in_flight: usize,
    /// One for each priority, in order of arrival.
    queues: [BTreeMap<u64, Queued>; 3],
    next_id: u64,
    claims_since_poll: usize,
    /// When a claim was last turned away for the age of the queue.
    last_shed: Option<Instant>,
}

struct Queued {
    since: Instant,
    /// Takes the number of calls in flight, with this one.
    admitted: oneshot::Sender<usize>,
}

/// A place in a queue, and then the right to make one try. Dropping it gives up either.
pub(super) struct Slot<'a> {
    admission: &'a Admission,
    queued_as: Option<(Priority, u64)>,
    in_flight_then: usize,
    pub since: Instant,
    /// What the try showed of the store's load. An error shows nothing.
    pub sample: Option<Sample>,
}

pub(super) enum Sample {
    Replied(Duration),
    TimedOut,
}

impl Admission {
    pub fn new(limits: Limits) -> Self {
        let state = State {
            limit: ConcurrencyLimit::new(limits.max_store_calls, limits.store_deadline / 10),
            in_flight: 0,
            queues: Default::default(),
            next_id: 0,
            claims_since_poll: 0,
            last_shed: None,
        };
        Self { limits, state: Mutex::new(state) }
    }

    /// The number of calls in flight, and of calls that are queued.
    pub fn sizes(&self) -> (usize, usize) {
        let state = lock(&self.state);
        (state.in_flight, state.queues.iter().map(BTreeMap::len).sum())
    }

    pub fn round_trip(&self) -> Duration {
        lock(&self.state).limit.round_trip()
    }

    /// A free slot is always used, whatever came before, so a store that is back is found at once.
    pub fn try_admit(&self, now: Instant) -> Option<Slot<'_>> {
        let mut state = lock(&self.state);
        (state.in_flight < state.limit.get()).then(|| {
            state.in_flight += 1;
            self.slot(None, state.in_flight, now)
        })
    }

    /// Queues for a slot until `queue_until`, or until a reply could no longer come by `deadline`.
    pub async fn admit(
        &self,
        priority: Priority,
        queue_until: Instant,
        deadline: Instant,
    ) -> Result<Slot<'_>, Overload> {
        // Endings can keep claims waiting for seconds, and in an overload another will take its place.
        let now = Instant::now();
        let queue_until =
            match priority == Priority::Claim && lock(&self.state).is_shedding(&self.limits, now) {
                true => queue_until.min(now + self.limits.max_queue_delay * 2 / 5),
                false => queue_until,
            };
        let send_by = || {
            let time_needed = lock(&self.state).limit.time_needed();
            deadline.checked_sub(time_needed).map(|latest| latest.min(queue_until))
        };
        let leave_at = send_by().ok_or(Overload::OutOfTime)?;
        let (mut slot, mut turn) = self.enqueue(priority)?;
        // New claims are refused for as long as old ones queue. So in an overload a backlog gives
        // way early, and the server is back to normal within one `store_deadline`.
        let delay = self.limits.max_queue_delay;
        let gives_way_at = leave_at.checked_sub(delay).filter(|&at| at > now + delay);
        let gives_way_at = gives_way_at.filter(|_| priority == Priority::Claim).unwrap_or(leave_at);
        let mut admitted = timeout_at(gives_way_at, &mut turn).await;
        if admitted.is_err() && !lock(&self.state).is_shedding(&self.limits, Instant::now()) {
            admitted = timeout_at(leave_at, turn).await;
        }
        slot.since = Instant::now();
        match admitted {
            // Asked again, as the store may have slowed down meanwhile.
            Ok(Ok(in_flight)) if Some(slot.since) <= send_by() => {
                (slot.queued_as, slot.in_flight_then) = (None, in_flight);
                Ok(slot)
            }
            _ => Err(Overload::OutOfTime),
        }
    }

    fn enqueue(
        &self,
        priority: Priority,
    ) -> Result<(Slot<'_>, oneshot::Receiver<usize>), Overload> {
        let mut state = lock(&self.state);
        let now = Instant::now();
        // The other queues are bounded by the attempts and the waiters that there are.
        if priority == Priority::Claim {
            state.check_room(&self.limits, now)?;
        }
        let (id, (admitted, receiver)) = (state.next_id, oneshot::channel());
        state.next_id += 1;
        state.queues[priority as usize].insert(id, Queued { since: now, admitted });
        state.fill_slots();
        Ok((self.slot(Some((priority, id)), 0, now), receiver))
    }

    fn slot(&self, queued_as: Option<(Priority, u64)>, in_flight: usize, now: Instant) -> Slot<'_> {
        Slot { admission: self, queued_as, in_flight_then: in_flight, since: now, sample: None }
    }
}

impl State {
    fn is_shedding(&self, limits: &Limits, now: Instant) -> bool {
        self.last_shed.is_some_and(|at| now < at + limits.store_deadline)
    }

    fn check_room(&mut self, limits: &Limits, now: Instant) -> Result<(), Overload> {
        let claims = &self.queues[Priority::Claim as usize];
        if claims.len() >= limits.max_queued_claims {
            return Err(Overload::QueueFull);
        }
        // Once it is known to be an overload, a long queue would only delay those who are served.
        let allowed = limits.max_queue_delay / if self.is_shedding(limits, now) { 4 } else { 1 };
        if claims.values().next().is_some_and(|oldest| now > oldest.since + allowed) {
            self.last_shed = Some(now);
            return Err(Overload::QueueSlow);
        }
        Ok(())
    }

    fn fill_slots(&mut self) {
        while self.in_flight < self.limit.get() {
            let Some(next) = self.take_next() else { return };
            self.in_flight += 1;
            // If the caller is leaving, its `Slot` gives this back.
            let _ = next.admitted.send(self.in_flight);
        }
    }

    fn take_next(&mut self) -> Option<Queued> {
        let [endings, claims, polls] = &mut self.queues;
        let queue = if !endings.is_empty() {
            endings
        } else if claims.is_empty()
            || self.claims_since_poll >= CLAIMS_PER_POLL && !polls.is_empty()
        {
            self.claims_since_poll = 0;
            polls
        } else {
            self.claims_since_poll = self.claims_since_poll.saturating_add(1);
            claims
        };
        queue.pop_first().map(|(_, queued)| queued)
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let state = &mut *lock(&self.admission.state);
        if let Some((priority, id)) = self.queued_as
            && state.queues[priority as usize].remove(&id).is_some()
        {
            return;
        }
        match self.sample {
            Some(Sample::Replied(latency)) => {
                state.limit.replied(latency, self.in_flight_then, state.in_flight);
            }
            Some(Sample::TimedOut) => state.limit.timed_out(state.in_flight),
            None => {}
        }
        state.in_flight -= 1;
        state.fill_slots();
    }
}
