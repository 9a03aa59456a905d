//! The loop that claims on behalf of a group of waiters, one try at a time, and deals out answers.
//!
//! It belongs to no waiter, so a try is seen through whoever leaves. The group polls on its newest
//! member's schedule: gaps only grow with age, so that is often enough for all the others.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout_at};

use super::Engine;
use super::admission::Overload;
use super::calls::{Failure, Plan};
use super::lease::Lease;
use super::schedule::Schedule;
use super::waiters::{Cause, GroupKey, Reply, Step, Try};
use crate::protocol::Fingerprints;
use crate::{Attempt, Claim, Error, ErrorKind, Identity, Outcome, StoreError, lock};

impl Engine {
    /// Joins the group before any claim is sent, so that no wake can fall between the two.
    pub(super) fn join(
        self: &Arc<Self>,
        identity: Identity,
        fingerprints: Fingerprints,
    ) -> Registration<'_> {
        let key = (identity, fingerprints.combined());
        let (reply, answer) = oneshot::channel();
        let (id, new_group) = {
            // The clock is read under the lock, which keeps a group in order of deadline.
            let mut waiters = lock(&self.waiters);
            waiters.join(key, Instant::now() + self.wait, reply)
        };
        if let Some(changed) = new_group {
            let engine = Arc::clone(self);
            self.start(
                Claimer { engine, key, fingerprints, changed, key_was_held: false, stopped: false }
                    .run(),
            );
        }
        Registration { engine: self, key, id, answer }
    }
}

/// A waiter's place in the table, which it gives up if it is dropped before its answer.
pub(super) struct Registration<'a> {
    engine: &'a Engine,
    key: GroupKey,
    id: u64,
    answer: oneshot::Receiver<Result<Outcome, Error>>,
}

impl Future for Registration<'_> {
    type Output = Result<Outcome, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let answer = ready!(Pin::new(&mut self.answer).poll(context));
        Poll::Ready(
            answer.unwrap_or_else(|_| Err(Error::new(ErrorKind::ShuttingDown).about(self.key.0))),
        )
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        if !self.answer.is_terminated() {
            lock(&self.engine.waiters).leave(self.key, self.id);
        }
    }
}

struct Claimer {
    engine: Arc<Engine>,
    key: GroupKey,
    fingerprints: Fingerprints,
    changed: Arc<Notify>,
    /// Whether a try has found the request running, or set it running.
    key_was_held: bool,
    stopped: bool,
}

impl Claimer {
    /// Ends when the group is empty, which each waiter's deadline sees to.
    #[expect(
        clippy::manual_async_fn,
        reason = "an `async fn` keeps two copies of `self`, in every group"
    )]
    fn run(mut self) -> impl Future<Output = ()> {
        async move {
            let mut schedule = Schedule::after_first_try(Instant::now());
            loop {
                match self.next_step(&mut schedule) {
                    // Boxed, so that a sleeping group does not carry the room for a call.
                    Step::Send(tried) => Box::pin(self.send(tried)).await,
                    Step::SleepUntil(due) => drop(timeout_at(due, self.changed.notified()).await),
                    Step::Stop => break,
                }
            }
        }
    }

    fn next_step(&mut self, schedule: &mut Schedule) -> Step {
        let mut waiters = lock(&self.engine.waiters);
        let step = waiters.step(self.key, schedule.due(), Instant::now());
        self.stopped = matches!(step, Step::Stop);
        if let Step::Send(tried) = &step {
            match tried.cause {
                Cause::Arrival => *schedule = Schedule::after_first_try(tried.sent),
                Cause::Schedule => schedule.tried(tried.sent),
                Cause::Wake => {}
            }
        }
        step
    }

    async fn send(&mut self, tried: Try) {
        let engine = &self.engine;
        let identity = self.key.0;
        if tried.cause != Cause::Arrival {
            engine.counters.polls.add(1);
        }
        tracing::trace!(%identity, cause = ?tried.cause, "claiming");
        let is_poll = tried.cause != Cause::Arrival && tried.sent < tried.first_deadline;
        let plan = if is_poll {
            // It must not hold up a waiter's last try.
            Plan::poll(tried.first_deadline.min(tried.sent + engine.limits.max_queue_delay))
        } else {
            Plan::CLAIM
        };
        match engine.claim(identity, &self.fingerprints, plan).await {
            Ok((Claim::Claimed, token, end)) => {
                self.hand_over(&tried, Lease::new(Arc::clone(engine), identity, token, end));
            }
            Ok((Claim::Running(holder) | Claim::Completed(holder, _), ..))
                if !self.fingerprints.contains(holder) =>
            {
                self.answer_all(&tried, || Ok(Outcome::Mismatch));
            }
            Ok((Claim::Completed(_, response), ..)) => {
                self.answer_all(&tried, || Ok(Outcome::Replay(response.clone())))
            }
            Ok((Claim::Running(_), ..)) => self.keep_waiting(&tried),
            Err(Failure::Refused(_)) if is_poll => engine.counters.skipped_polls.add(1),
            Err(Failure::Refused(overload)) => self.refuse(&tried, overload),
            Err(Failure::Store(error)) => self.fail(&tried, error),
        }
    }

    /// An attempt that reaches nobody releases its key as it is dropped.
    fn hand_over(&mut self, tried: &Try, lease: Arc<Lease>) {
        let attempt = Attempt::new(lease);
        let winner = lock(&self.engine.waiters).take_oldest(tried);
        if let Some(winner) = winner {
            let _ = winner.send(Ok(Outcome::Run(attempt)));
            self.keep_waiting(tried);
        }
    }

    fn keep_waiting(&mut self, tried: &Try) {
        self.key_was_held = true;
        let turned_away = lock(&self.engine.waiters).keep_waiting(tried);
        answer(turned_away.out_of_time, || Ok(Outcome::Conflict));
        if !turned_away.out_of_room.is_empty() {
            let error = self.error(ErrorKind::TooManyWaiters);
            self.engine.report(&error);
            answer(turned_away.out_of_room, || Err(error.clone()));
        }
    }

    fn refuse(&self, tried: &Try, overload: Overload) {
        let engine = &self.engine;
        let replies = lock(&engine.waiters).take_dependent(tried);
        engine.counters.refusals.add(replies.len());
        let (in_flight, queued) = lock(&engine.admission).sizes();
        let pending = engine.counters.pending_endings.get();
        let error = self.error(ErrorKind::Overloaded).because(format!(
            "{overload} (calls in flight: {in_flight}, queued: {queued}, pending endings: {pending})"
        ));
        engine.report(&error);
        answer(replies, || Err(error.clone()));
    }

    /// Anybody can send a notification, so a try that nothing else called for fails no request.
    fn fail(&self, tried: &Try, cause: StoreError) {
        let only_a_wake = tried.cause == Cause::Wake;
        let kind = if only_a_wake { ErrorKind::WakeFailed } else { ErrorKind::ClaimFailed };
        let error = self.error(kind).because(cause);
        self.engine.report(&error);
        if !only_a_wake {
            self.answer_all(tried, || Err(error.clone()));
        }
    }

    fn error(&self, kind: ErrorKind) -> Error {
        Error::new(kind).about(self.key.0).while_held(self.key_was_held)
    }

    fn answer_all(&self, tried: &Try, outcome: impl Fn() -> Result<Outcome, Error>) {
        let replies = lock(&self.engine.waiters).take_all(tried);
        answer(replies, outcome);
    }
}

/// A runtime that shuts down drops the loop, and waiters on other runtimes must not hang for it.
impl Drop for Claimer {
    fn drop(&mut self) {
        if !self.stopped {
            let _unanswered = lock(&self.engine.waiters).abandon(self.key);
        }
    }
}

fn answer(replies: Vec<Reply>, outcome: impl Fn() -> Result<Outcome, Error>) {
    for reply in replies {
        let _ = reply.send(outcome());
    }
}
