//! Admission control: which store calls go next, which go together, and which are refused.
//!
//! Two things are limited: the calls that the store has at once, and the round trips that carry
//! them. A call that finds no room queues by priority. A burst and an overload both fill the queue,
//! but only an overload keeps arriving once the queue is old, so it is the age of the oldest claim
//! that turns new ones away.
//!
//! Nothing waits for a batch to fill. A call that finds the store idle is sent at once. Those that
//! come while it is under way wait for its reply, and then go together.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::batches::Call;
use super::concurrency::{ConcurrencyLimit, Sample};
use super::queueing::Turn;

/// While both are queued, a poll goes after this many claims.
const CLAIMS_PER_POLL: usize = 7;

/// The longest that a round trip keeps calls waiting for its reply. The store may be far away, or the
/// round trip stuck behind a lock.
pub(super) const MAX_HOLD_UP: Duration = Duration::from_millis(2);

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
    pub max_round_trips: usize,
    pub max_queued_claims: usize,
    pub max_queue_delay: Duration,
    pub max_pending_endings: usize,
}

pub(super) struct Admission {
    limits: Limits,
    pub limit: ConcurrencyLimit,
    calls: usize,
    round_trips: usize,
    /// The latest round trip, while it is under way.
    latest: Option<RoundTrip>,
    /// One for each priority, in order of arrival.
    queues: [BTreeMap<u64, Queued>; 3],
    next_id: u64,
    claims_since_poll: usize,
    /// When a claim was last turned away for the age of the queue.
    last_shed: Option<Instant>,
}

pub(super) struct Queued {
    pub since: Instant,
    /// From then on it waits for room, and for nothing else.
    pub held_up_until: Instant,
    pub queue_until: Instant,
    pub deadline: Instant,
    /// `None` if it must travel alone.
    pub call: Option<Call>,
    /// Its caller's, which is known to be running while the caller waits.
    pub runtime: Handle,
    pub turn: oneshot::Sender<Turn>,
}

/// One statement or script that has been admitted.
#[derive(Clone, Copy)]
pub(super) struct RoundTrip {
    id: u64,
    began: Instant,
    calls: usize,
    /// The number of calls in flight as it began, with its own.
    in_flight: usize,
}

/// What leaves the queues next.
pub(super) enum Next {
    Send(Vec<Queued>, RoundTrip),
    TooLate(Queued),
}

impl Admission {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            limit: ConcurrencyLimit::new(limits.max_store_calls, limits.store_deadline / 10),
            calls: 0,
            round_trips: 0,
            latest: None,
            queues: Default::default(),
            next_id: 0,
            claims_since_poll: 0,
            last_shed: None,
        }
    }

    /// The number of calls in flight, and of calls that are queued.
    pub fn sizes(&self) -> (usize, usize) {
        (self.calls, self.queues.iter().map(BTreeMap::len).sum())
    }

    fn has_room(&self) -> bool {
        self.calls < self.limit.get() && self.round_trips < self.limits.max_round_trips
    }

    /// Whether calls that may be batched wait for the latest round trip's reply.
    fn is_held_up(&self, now: Instant) -> bool {
        self.latest.is_some_and(|latest| now < latest.began + MAX_HOLD_UP)
    }

    /// Admits a call that need not queue. Room is always used, whatever came before, so a store that
    /// is back is found at once.
    pub fn try_admit(&mut self, may_batch: bool, now: Instant) -> Option<RoundTrip> {
        let waits = may_batch && (self.is_held_up(now) || self.sizes().1 > 0);
        (self.has_room() && !waits).then(|| self.admit(1, now))
    }

    fn admit(&mut self, calls: usize, began: Instant) -> RoundTrip {
        self.next_id += 1;
        self.round_trips += 1;
        self.calls += calls;
        *self.latest.insert(RoundTrip { id: self.next_id, began, calls, in_flight: self.calls })
    }

    /// Lets the calls go that waited for it.
    pub fn stop_holding_up(&mut self, round_trip: RoundTrip) {
        self.latest.take_if(|latest| latest.id == round_trip.id);
    }

    /// Gives back its room.
    pub fn finish(&mut self, round_trip: RoundTrip, sample: Option<Sample>) {
        self.round_trips -= 1;
        for _ in 0..round_trip.calls {
            if let Some(sample) = sample {
                self.limit.learn(sample, round_trip.in_flight, self.calls);
            }
            self.calls -= 1;
        }
    }

    /// Gives the id by which to withdraw it.
    pub fn enqueue(&mut self, priority: Priority, queued: Queued) -> Result<u64, Overload> {
        // The other queues are bounded by the attempts and the waiters that there are.
        if priority == Priority::Claim && !self.has_room() {
            self.check_queue(queued.since)?;
        }
        self.next_id += 1;
        self.queues[priority as usize].insert(self.next_id, queued);
        Ok(self.next_id)
    }

    /// Gives the call back, unless it has left the queue.
    pub fn withdraw(&mut self, priority: Priority, id: u64) -> Option<Queued> {
        self.queues[priority as usize].remove(&id)
    }

    pub fn is_shedding(&self, now: Instant) -> bool {
        self.last_shed.is_some_and(|at| now < at + self.limits.store_deadline)
    }

    fn check_queue(&mut self, now: Instant) -> Result<(), Overload> {
        let claims = &self.queues[Priority::Claim as usize];
        if claims.len() >= self.limits.max_queued_claims {
            return Err(Overload::QueueFull);
        }
        // Once it is known to be an overload, a long queue would only delay those who are served.
        let allowed = self.limits.max_queue_delay / if self.is_shedding(now) { 4 } else { 1 };
        if claims.values().next().is_some_and(|oldest| now > oldest.since + allowed) {
            self.last_shed = Some(now);
            return Err(Overload::QueueSlow);
        }
        Ok(())
    }

    /// Whether the queued calls go now, and do not wait for the latest round trip's reply.
    fn is_due(&self, max_batch: usize, now: Instant) -> bool {
        let mut oldest = self.queues.iter().filter_map(|queue| queue.values().next());
        !self.is_held_up(now)
            || self.sizes().1 >= max_batch.min(self.limits.max_queued_claims)
            || oldest.any(|it| it.held_up_until <= now)
    }

    /// Admits the next call, with as many as may travel with it, if it is their turn.
    pub fn next(&mut self, max_batch: usize, now: Instant) -> Option<Next> {
        let first =
            (self.has_room() && self.is_due(max_batch, now)).then(|| self.take_first())??;
        // Asked now, as the store may have slowed down while they queued.
        let time_needed = self.limit.time_needed();
        let is_in_time = |it: &Queued| now <= it.queue_until && now + time_needed <= it.deadline;
        if !is_in_time(&first) {
            return Some(Next::TooLate(first));
        }
        let size = max_batch.min(self.limit.get() - self.calls);
        let mut batch = vec![first];
        for queue in &mut self.queues {
            // The search is bounded, as a queue may be full of calls that cannot join.
            let last = queue.keys().nth(2 * size).map_or(u64::MAX, |id| *id);
            let mut next = 0;
            while batch.len() < size
                && let Some((&id, _)) =
                    queue.range(next..last).find(|(_, it)| is_in_time(it) && it.may_join(&batch))
            {
                batch.extend(queue.remove(&id));
                next = id;
            }
        }
        let round_trip = self.admit(batch.len(), now);
        Some(Next::Send(batch, round_trip))
    }

    fn take_first(&mut self) -> Option<Queued> {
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

impl Queued {
    fn may_join(&self, batch: &[Self]) -> bool {
        batch.iter().all(|other| {
            self.call.as_ref().zip(other.call.as_ref()).is_some_and(|(a, b)| a.may_travel_with(b))
        })
    }
}
