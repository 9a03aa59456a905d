//! Endings that no client waits for: those that failed, and the releases of claims that nobody
//! will use. Each is retried until its lease ends, and then once more.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::admission::Priority;
use super::calls::{Failure, Plan};
use super::lease::Lease;
use crate::{Ending, Error, ErrorKind, StoredResponse};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Many pending endings pause for longer, so that a store which is down gets about 250 tries a
/// second from all of them.
const PAUSE_FOR_EACH: Duration = Duration::from_millis(4);
const LONGEST_PAUSE_OF_MANY: Duration = Duration::from_secs(4);

impl Lease {
    /// Goes on with an ending that failed.
    pub fn retry_ending(self: Arc<Self>, response: Option<StoredResponse>, in_doubt: bool) {
        let mut pending = PendingEnding::new(Arc::clone(&self), response, in_doubt);
        self.engine.spawn(async move {
            let (lease, completes) = (Arc::clone(&pending.lease), pending.response.is_some());
            match pending.retry(FIRST_PAUSE).await {
                Ok(held) => lease.ended(Ending::of(completes, held, pending.in_doubt)),
                Err(cause) => pending.give_up(ErrorKind::EndingAbandoned, cause),
            }
        });
    }

    /// Gives back a key that was won for a request which has gone.
    pub fn release_unused(self: Arc<Self>) {
        let pending = PendingEnding::new(Arc::clone(&self), None, false);
        self.engine.spawn(async move { _ = pending.release().await });
    }

    /// Gives back a key that a claim with no answer may have won, or may yet win.
    pub fn release_abandoned(self: Arc<Self>) {
        let pending = PendingEnding::new(Arc::clone(&self), None, false);
        Arc::clone(&self.engine).spawn(async move {
            if pending.release().await == Some(false) {
                self.watch_for_late_claim().await;
            }
        });
    }

    /// A release can overtake its claim, which is on another connection. So one that found nothing
    /// is repeated after 1 s, 2 s and then every 4 s. Most such claims never land, and so this refuses no
    /// new claim, delays a shutdown by one try only, and does not keep the engine alive.
    async fn watch_for_late_claim(self: Arc<Self>) {
        let Ok(_place) = Arc::clone(&self.engine.late_claim_watches).try_acquire_owned() else {
            return;
        };
        let (engine, closing) = (Arc::downgrade(&self.engine), self.engine.closing.clone());
        let (identity, token, end) = (self.identity, self.token, self.end());
        drop(self);
        let (mut pause, mut is_last) = (LONGEST_PAUSE, false);
        while !is_last {
            let due = end.min(Instant::now() + pause);
            is_last = timeout_at(due, closing.cancelled()).await.is_ok() || due == end;
            let Some(engine) = engine.upgrade() else { return };
            let release = || engine.store.release(identity, token);
            let called = engine.call_alone(Plan::once(Priority::Poll), release).await;
            if matches!(called.result, Ok(true)) {
                return engine.announce(identity);
            }
            pause = LONGEST_PAUSE_OF_MANY.min(pause * 2);
        }
    }
}

/// Counts as pending for as long as it lives.
struct PendingEnding {
    lease: Arc<Lease>,
    response: Option<StoredResponse>,
    /// Whether any try so far may have taken effect.
    in_doubt: bool,
}

impl PendingEnding {
    fn new(lease: Arc<Lease>, response: Option<StoredResponse>, in_doubt: bool) -> Self {
        lease.engine.counters.pending_endings.add(1);
        Self { lease, response, in_doubt }
    }

    /// Says whether the token held the key, if the store ever answered. No handler has run, so a
    /// token that is gone is no lost lease.
    async fn release(mut self) -> Option<bool> {
        let answer = self.retry(Duration::ZERO).await;
        let held = answer.map_err(|cause| self.give_up(ErrorKind::ReleaseFailed, cause)).ok()?;
        if held || self.in_doubt {
            self.lease.announce();
        }
        Some(held)
    }

    /// The try after the lease is worth making: it works unless somebody has taken over.
    async fn retry(&mut self, mut pause: Duration) -> Result<bool, Failure> {
        loop {
            if !pause.is_zero() {
                sleep(self.stretch(pause)).await;
            }
            let is_last = self.lease.end() <= Instant::now();
            let plan = Plan::once(Priority::Ending);
            let called = self.lease.send_ending(plan, self.response.as_ref()).await;
            self.in_doubt |= called.in_doubt;
            match called.result {
                // One that was not sent was no try.
                Err(Failure::Refused(_)) => {}
                Err(failure) if failure.is_retryable() && !is_last => {}
                result => return result,
            }
            pause = (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        }
    }

    /// Lengthens a pause when many are pending, but never past the end of the lease.
    fn stretch(&self, pause: Duration) -> Duration {
        let count = self.lease.engine.counters.pending_endings.get();
        let shared = PAUSE_FOR_EACH.saturating_mul(count.try_into().unwrap_or(u32::MAX));
        let pause = pause.max(shared.min(LONGEST_PAUSE_OF_MANY));
        let left = self.lease.end().saturating_duration_since(Instant::now());
        if left.is_zero() { pause } else { pause.min(left) }
    }

    fn give_up(&self, kind: ErrorKind, cause: Failure) {
        if self.in_doubt {
            self.lease.announce();
        }
        self.lease.report(Error::new(kind).because(cause));
    }
}

impl Drop for PendingEnding {
    fn drop(&mut self) {
        self.lease.engine.counters.pending_endings.subtract_one();
    }
}
