//! The right to run a request, and the ways in which it ends.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::Engine;
use super::calls::{Called, Retries};
use super::tasks::Unstoppable;
use crate::{Error, ErrorKind, Identity, StoredResponse, Token};

/// A claim that was won. Do the work, then [`complete`](Self::complete) or
/// [`release`](Self::release), and only then answer the client.
///
/// Dropping it leaves the key to its lease, since nobody knows how much of the work was done.
#[must_use = "an attempt that is dropped holds its key until the lease ends"]
pub struct Attempt {
    hold: Arc<Hold>,
    /// Whether a caller got it. If not, no work was done and the key can be released.
    delivered: bool,
    /// Dropping this stops automatic renewal.
    renewal: Option<oneshot::Sender<()>>,
    _delays_shutdown: TaskTrackerToken,
}

/// How an attempt ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The response is stored.
    Completed,
    /// The key is free.
    Released,
    /// The key had been taken over or forgotten, so nothing changed. This is reported.
    Lost,
    /// A try got no answer, and its retry found the token gone: most likely the first one worked.
    Unknown,
}

/// What an attempt shares with its renewals.
struct Hold {
    engine: Arc<Engine>,
    identity: Identity,
    token: Token,
    is_ending: AtomicBool,
    is_lost: AtomicBool,
}

impl Attempt {
    pub(super) fn new(engine: Arc<Engine>, identity: Identity, token: Token) -> Self {
        engine.counters.running_attempts.add(1);
        let _delays_shutdown = engine.work.token();
        let hold = Hold { engine, identity, token, is_ending: false.into(), is_lost: false.into() };
        Self { hold: Arc::new(hold), delivered: false, renewal: None, _delays_shutdown }
    }

    pub(super) fn mark_delivered(&mut self) {
        self.delivered = true;
    }

    /// The record that is held.
    pub fn identity(&self) -> Identity {
        self.hold.identity
    }

    /// The token that holds it.
    pub fn token(&self) -> Token {
        self.hold.token
    }

    /// Stores the response for duplicates. Once polled, this finishes even if it is dropped.
    ///
    /// # Errors
    /// If the store failed, which is also reported. The client should get the response all the same.
    pub async fn complete(self, response: StoredResponse) -> Result<Ending, Error> {
        Unstoppable::new(self.end(Some(response))).await
    }

    /// Frees the key, so that a duplicate runs. Once polled, this finishes even if it is dropped.
    ///
    /// # Errors
    /// If the store failed, which is also reported.
    pub async fn release(self) -> Result<Ending, Error> {
        Unstoppable::new(self.end(None)).await
    }

    /// Starts the lease and the key's lifetime again, and says whether the key was still held.
    ///
    /// # Errors
    /// If the store failed or cannot renew, which is also reported.
    pub async fn renew(&self) -> Result<bool, Error> {
        let hold = Arc::clone(&self.hold);
        Unstoppable::new(async move { hold.renew().await }).await
    }

    /// Renews in the background, three times a lease, until the attempt has ended or is dropped or
    /// the key is lost. Work that hangs then holds its key for ever, so give it a timeout.
    pub fn keep_renewed(&mut self) {
        let (renewal, stopped) = oneshot::channel();
        self.renewal = Some(renewal);
        self.hold.engine.spawn(Arc::clone(&self.hold).renew_until(stopped));
    }

    async fn end(self, response: Option<StoredResponse>) -> Result<Ending, Error> {
        self.start_ending();
        let Hold { engine, identity, token, .. } = &*self.hold;
        let (done, failed) = match response {
            Some(_) => (Ending::Completed, ErrorKind::CompleteFailed),
            None => (Ending::Released, ErrorKind::ReleaseFailed),
        };
        let try_once = || match &response {
            Some(response) => engine.store.complete(*identity, *token, response.clone()),
            None => engine.store.release(*identity, *token),
        };
        let Called { result, in_doubt } = engine.call(Retries::PATIENT, try_once).await;
        let ending = match result {
            Ok(true) => done,
            Ok(false) if in_doubt => Ending::Unknown,
            Ok(false) => Ending::Lost,
            Err(cause) => {
                if in_doubt {
                    engine.announce(*identity);
                }
                return Err(self.hold.report(Error::new(failed).because(cause)));
            }
        };
        self.ended_elsewhere(ending);
        Ok(ending)
    }

    /// From here on, a renewal that finds no token may only have been overtaken by the ending.
    pub(crate) fn start_ending(&self) {
        self.hold.is_ending.store(true, Ordering::SeqCst);
    }

    /// Announces or reports an ending that is already in the store, and stops renewal.
    pub(crate) fn ended_elsewhere(self, ending: Ending) {
        self.start_ending();
        tracing::debug!(identity = %self.identity(), ?ending, "ended");
        match ending {
            Ending::Lost => self.hold.report_lost(),
            Ending::Completed | Ending::Released | Ending::Unknown => {
                self.hold.engine.announce(self.identity())
            }
        }
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn report(&self, error: Error) -> Error {
        self.hold.report(error)
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn store_deadline(&self) -> Duration {
        self.hold.engine.store_deadline
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.hold.engine.counters.running_attempts.subtract_one();
        if !self.delivered {
            self.hold.engine.release_unused(self.identity(), self.token());
        }
    }
}

impl fmt::Debug for Attempt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Attempt")
            .field("identity", &self.identity())
            .finish_non_exhaustive()
    }
}

impl Hold {
    async fn renew(&self) -> Result<bool, Error> {
        let engine = &self.engine;
        let called = engine
            .call(Retries::BRIEF, || {
                engine.store.renew(self.identity, self.token, engine.lifetimes)
            })
            .await;
        let held = called
            .result
            .map_err(|cause| self.report(Error::new(ErrorKind::RenewFailed).because(cause)))?;
        if !held && !self.is_ending.load(Ordering::SeqCst) {
            self.report_lost();
        }
        Ok(held)
    }

    /// Stops only between calls, because dropping one would cost its connection.
    async fn renew_until(self: Arc<Self>, mut stopped: oneshot::Receiver<()>) {
        let period = (self.engine.lifetimes.lease / 3).max(Duration::from_millis(1));
        let mut sent = Instant::now();
        while timeout_at(sent + period, &mut stopped).await.is_err() {
            sent = Instant::now();
            if matches!(self.renew().await, Ok(false)) {
                break;
            }
        }
    }

    fn report_lost(&self) {
        if !self.is_lost.swap(true, Ordering::Relaxed) {
            self.engine.counters.lost_leases.add(1);
            self.report(Error::new(ErrorKind::LeaseLost));
        }
    }

    fn report(&self, error: Error) -> Error {
        let error = error.about(self.identity);
        self.engine.report(&error);
        error
    }
}

impl Engine {
    /// Gives back, as far as it can, a claim that may have been won and that nobody will use.
    pub(super) fn release_unused(self: &Arc<Self>, identity: Identity, token: Token) {
        let engine = Arc::clone(self);
        self.spawn(async move {
            let called =
                engine.call(Retries::BRIEF, || engine.store.release(identity, token)).await;
            if called.in_doubt || matches!(called.result, Ok(true)) {
                engine.announce(identity);
            }
            if let Err(cause) = called.result {
                engine.report(&Error::new(ErrorKind::ReleaseFailed).about(identity).because(cause));
            }
        });
    }
}
