//! The one path to the store. A call is a few tries under one token, all within one deadline, and
//! each try has to be [admitted](super::admission).

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, timeout_at};

use super::Engine;
use super::admission::{MAX_HOLD_UP, Overload, Priority};
use super::batches::{Answer, Call};
use super::concurrency::Sample;
use super::queueing::{Slot, Turn};
use crate::{BoxError, BoxFuture, StoreError, lock, sent};

/// How a call is made.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    priority: Priority,
    /// The pause before each retry, in milliseconds.
    pauses: &'static [u64],
    queue_until: Option<Instant>,
    /// Set if it goes on with an earlier call, and has no deadline of its own.
    deadline: Option<Instant>,
}

impl Plan {
    /// Retries enough to get past a dead connection. A refused request can safely be sent again.
    pub const CLAIM: Self = Self::new(Priority::Claim, &[0, 50, 200]);
    pub const RENEWAL: Self = Self::new(Priority::Ending, Self::CLAIM.pauses);
    /// Retries enough to outlast a quick restart, so that the response is stored before it is sent.
    pub const ENDING: Self =
        Self::new(Priority::Ending, &[0, 50, 200, 500, 1000, 1000, 1000, 1000]);

    /// For a caller that does its own retrying.
    pub const fn once(priority: Priority) -> Self {
        Self::new(priority, &[])
    }

    pub fn poll(queue_until: Instant) -> Self {
        Self { priority: Priority::Poll, queue_until: Some(queue_until), ..Self::CLAIM }
    }

    /// For the second half of a claim. It goes first, since the key may be held meanwhile.
    pub fn confirmation(deadline: Instant) -> Self {
        Self { deadline: Some(deadline), ..Self::RENEWAL }
    }

    /// Whether the call is tried again, should a batch that it is in fail.
    pub fn retries(&self) -> bool {
        !self.pauses.is_empty()
    }

    const fn new(priority: Priority, pauses: &'static [u64]) -> Self {
        Self { priority, pauses, queue_until: None, deadline: None }
    }
}

pub(super) struct Called<T> {
    pub result: Result<T, Failure>,
    /// Whether a try that gave no answer may have taken effect.
    pub in_doubt: bool,
    /// When the last try began and ended.
    pub began: Instant,
    pub ended: Instant,
    pub deadline: Instant,
}

pub(super) enum Failure {
    /// The last try was not sent.
    Refused(Overload),
    Store(StoreError),
}

impl Failure {
    pub fn is_retryable(&self) -> bool {
        !matches!(self, Self::Store(error) if !error.is_retryable())
    }
}

impl From<Failure> for BoxError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(overload) => overload.into(),
            Failure::Store(error) => error.into(),
        }
    }
}

/// One round trip.
pub(super) struct Tried<T> {
    pub result: Result<T, StoreError>,
    pub began: Instant,
    pub ended: Instant,
}

impl Engine {
    /// Makes a call whose first try may travel in a batch, if `call` is given. `accept` takes the
    /// batch's answer, or has the call made alone after all. Retries always go alone, so that no
    /// call fails twice for another's sake.
    pub(super) async fn call<'a, T>(
        self: &Arc<Self>,
        plan: Plan,
        call: Option<Call>,
        accept: impl Fn(Answer) -> Option<T>,
        try_once: impl Fn() -> BoxFuture<'a, Result<T, StoreError>>,
    ) -> Called<T> {
        let deadline = plan.deadline.unwrap_or_else(|| Instant::now() + self.limits.store_deadline);
        let mut pauses = plan.pauses.iter().copied().map(Duration::from_millis);
        // A call must not be refused for the time that it was held up.
        let may_hold_up = self.limits.max_queue_delay >= 10 * MAX_HOLD_UP;
        let mut call = call.filter(|_| may_hold_up && self.store.max_batch() > 1);
        let mut in_doubt = false;
        loop {
            let Tried { result, began, ended } = match self.turn(plan, call.take(), deadline).await
            {
                Turn::Alone(mut slot) => {
                    self.send(&mut slot, deadline, async { try_once().await }).await
                }
                Turn::Batched(Tried { result, began, ended }) => {
                    match result.map(|answer| answer.and_then(&accept)).transpose() {
                        Some(result) => Tried { result, began, ended },
                        None => continue,
                    }
                }
                Turn::Refused(overload) => {
                    let (result, now) = (Err(Failure::Refused(overload)), Instant::now());
                    return Called { result, in_doubt, began: now, ended: now, deadline };
                }
            };
            let error = match result {
                Ok(answer) => {
                    return Called { result: Ok(answer), in_doubt, began, ended, deadline };
                }
                Err(error) => error,
            };
            in_doubt |= error.is_unknown();
            // Capped, so that one slow spell does not rule out retries for good.
            let round_trip = lock(&self.admission).limit.round_trip();
            let round_trip = round_trip.min(self.limits.store_deadline / 2);
            let Some(pause) = pauses
                .next()
                .filter(|pause| error.is_retryable() && ended + *pause + round_trip < deadline)
            else {
                let result = Err(Failure::Store(error));
                return Called { result, in_doubt, began, ended, deadline };
            };
            tracing::debug!(%error, ?pause, "retrying a store call");
            if !pause.is_zero() {
                sleep(pause).await;
            }
        }
    }

    /// Makes a call that travels alone.
    pub(super) fn call_alone<'a, T>(
        self: &Arc<Self>,
        plan: Plan,
        try_once: impl Fn() -> BoxFuture<'a, Result<T, StoreError>>,
    ) -> impl Future<Output = Called<T>> {
        self.call(plan, None, |_| None, try_once)
    }

    async fn turn(self: &Arc<Self>, plan: Plan, call: Option<Call>, deadline: Instant) -> Turn {
        // Each claim that wins brings another ending, and none may be dropped.
        if plan.priority == Priority::Claim
            && self.counters.pending_endings.get() >= self.limits.max_pending_endings as u64
        {
            return Turn::Refused(Overload::PendingEndings);
        }
        if let Some(slot) = self.try_admit(call.is_some()) {
            return Turn::Alone(slot);
        }
        // Boxed, so that a call which need not queue does not carry the room for it.
        let queue_until = plan.queue_until.unwrap_or(deadline);
        Box::pin(self.queue(plan.priority, call, queue_until, deadline)).await
    }

    pub(super) async fn send<T>(
        &self,
        slot: &mut Slot,
        deadline: Instant,
        round_trip: impl Future<Output = Result<T, StoreError>>,
    ) -> Tried<T> {
        let (began, caught) = (Instant::now(), AssertUnwindSafe(round_trip).catch_unwind());
        let (outcome, was_sent) = sent::observe(timeout_at(deadline, caught)).await;
        let (ended, limit) = (Instant::now(), self.limits.store_deadline);
        slot.finish(match outcome {
            Ok(Ok(Ok(_))) => Some(Sample::Replied(ended - began)),
            Ok(_) => None,
            Err(_) => Some(Sample::TimedOut),
        });
        let result = match outcome {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err(StoreError::unknown("the store panicked")),
            Err(_) if was_sent => {
                Err(StoreError::unknown(format!("the store gave no answer within {limit:?}")))
            }
            Err(_) => {
                Err(StoreError::transient(format!("no connection to the store within {limit:?}")))
            }
        };
        Tried { result, began, ended }
    }
}
