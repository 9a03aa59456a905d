//! The one path to the store. A call is a few tries under one token, all within one deadline, and
//! each try has to be [admitted](super::admission).

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, timeout_at};

use super::Engine;
use super::admission::{Overload, Priority, Sample, Slot};
use crate::{BoxError, BoxFuture, StoreError, sent};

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

impl Engine {
    pub(super) async fn call<'a, T>(
        &self,
        plan: Plan,
        try_once: impl Fn() -> BoxFuture<'a, Result<T, StoreError>>,
    ) -> Called<T> {
        let mut now = Instant::now();
        let deadline = plan.deadline.unwrap_or(now + self.limits.store_deadline);
        let mut pauses = plan.pauses.iter().copied().map(Duration::from_millis);
        let mut in_doubt = false;
        loop {
            let slot = match self.admit(plan, now, deadline).await {
                Ok(slot) => slot,
                Err(overload) => {
                    let result = Err(Failure::Refused(overload));
                    return Called {
                        result,
                        in_doubt,
                        began: now,
                        ended: Instant::now(),
                        deadline,
                    };
                }
            };
            let began = slot.since;
            let (result, ended) = self.send(slot, deadline, &try_once).await;
            let error = match result {
                Ok(answer) => {
                    return Called { result: Ok(answer), in_doubt, began, ended, deadline };
                }
                Err(error) => error,
            };
            in_doubt |= error.is_unknown();
            // Capped, so that one slow spell does not rule out retries for good.
            let round_trip = self.admission.round_trip().min(self.limits.store_deadline / 2);
            let Some(pause) = pauses
                .next()
                .filter(|pause| error.is_retryable() && ended + *pause + round_trip < deadline)
            else {
                return Called {
                    result: Err(Failure::Store(error)),
                    in_doubt,
                    began,
                    ended,
                    deadline,
                };
            };
            tracing::debug!(%error, ?pause, "retrying a store call");
            if !pause.is_zero() {
                sleep(pause).await;
            }
            now = Instant::now();
        }
    }

    async fn admit(
        &self,
        plan: Plan,
        now: Instant,
        deadline: Instant,
    ) -> Result<Slot<'_>, Overload> {
        // Each claim that wins brings another ending, and none may be dropped.
        if plan.priority == Priority::Claim
            && self.counters.pending_endings.get() >= self.limits.max_pending_endings as u64
        {
            return Err(Overload::PendingEndings);
        }
        if let Some(slot) = self.admission.try_admit(now) {
            return Ok(slot);
        }
        // Boxed, so that a call which need not queue does not carry the room for it.
        let queue_until = plan.queue_until.unwrap_or(deadline);
        Box::pin(self.admission.admit(plan.priority, queue_until, deadline)).await
    }

    /// Makes one try, and says when it ended.
    async fn send<'a, T>(
        &self,
        mut slot: Slot<'_>,
        deadline: Instant,
        try_once: &impl Fn() -> BoxFuture<'a, Result<T, StoreError>>,
    ) -> (Result<T, StoreError>, Instant) {
        let caught = AssertUnwindSafe(async { try_once().await }).catch_unwind();
        let (outcome, was_sent) = sent::observe(timeout_at(deadline, caught)).await;
        let (ended, limit) = (Instant::now(), self.limits.store_deadline);
        slot.sample = match outcome {
            Ok(Ok(Ok(_))) => Some(Sample::Replied(ended - slot.since)),
            Ok(_) => None,
            Err(_) => Some(Sample::TimedOut),
        };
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
        (result, ended)
    }
}
