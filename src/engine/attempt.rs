//! The right to run a request, and the ways in which it ends.

use std::fmt;
use std::sync::Arc;

use tokio::sync::oneshot;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::calls::{Called, Plan};
use super::lease::Lease;
use super::tasks::Unstoppable;
use crate::{Error, ErrorKind, Identity, StoredResponse, Token};

/// A claim that was won. Do the work, then [`complete`](Self::complete) or
/// [`release`](Self::release), and only then answer the client.
///
/// Dropping it leaves the key to its lease, since nobody knows how much of the work was done.
#[must_use = "an attempt that is dropped holds its key until the lease ends"]
pub struct Attempt {
    lease: Arc<Lease>,
    /// True until a caller gets it, and while a transaction that holds all its work commits.
    releases_on_drop: bool,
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

impl Ending {
    /// What it means that the store found the token `held` or not.
    pub(super) fn of(completes: bool, held: bool, in_doubt: bool) -> Self {
        match held {
            true if completes => Self::Completed,
            true => Self::Released,
            false if in_doubt => Self::Unknown,
            false => Self::Lost,
        }
    }
}

impl Attempt {
    pub(super) fn new(lease: Arc<Lease>) -> Self {
        lease.engine.counters.running_attempts.add(1);
        let _delays_shutdown = lease.engine.work.token();
        Self { lease, releases_on_drop: true, renewal: None, _delays_shutdown }
    }

    pub(crate) fn release_on_drop(&mut self, release: bool) {
        self.releases_on_drop = release;
    }

    /// The record that is held.
    pub fn identity(&self) -> Identity {
        self.lease.identity
    }

    /// The token that holds it.
    pub fn token(&self) -> Token {
        self.lease.token
    }

    /// Stores the response for duplicates. Once polled, this finishes even if it is dropped.
    ///
    /// # Errors
    /// If the store failed, which is also reported. The client should get the response all the same:
    /// unless the failure is permanent, storing it is retried in the background.
    pub async fn complete(self, response: StoredResponse) -> Result<Ending, Error> {
        Unstoppable::new(self.end(Some(response))).await
    }

    /// Frees the key, so that a duplicate runs. Once polled, this finishes even if it is dropped.
    ///
    /// # Errors
    /// If the store failed, which is also reported. Unless the failure is permanent, the release is
    /// retried in the background.
    pub async fn release(self) -> Result<Ending, Error> {
        Unstoppable::new(self.end(None)).await
    }

    /// Starts the lease and the key's lifetime again, and says whether the key was still held.
    ///
    /// # Errors
    /// If the store failed or cannot renew, which is also reported.
    pub async fn renew(&self) -> Result<bool, Error> {
        let lease = Arc::clone(&self.lease);
        Unstoppable::new(async move { lease.renew().await }).await
    }

    /// Renews in the background, three times a lease, until the attempt has ended or is dropped or
    /// the key is lost. Work that hangs then holds its key for ever, so give it a timeout.
    pub fn keep_renewed(&mut self) {
        let (renewal, stopped) = oneshot::channel();
        self.renewal = Some(renewal);
        self.lease.engine.spawn(Arc::clone(&self.lease).renew_until(stopped));
    }

    async fn end(self, response: Option<StoredResponse>) -> Result<Ending, Error> {
        let (lease, completes) = (&self.lease, response.is_some());
        lease.start_ending();
        let Called { result, in_doubt, .. } =
            lease.send_ending(Plan::ENDING, response.as_ref()).await;
        let cause = match result {
            Ok(held) => {
                let ending = Ending::of(completes, held, in_doubt);
                lease.ended(ending);
                return Ok(ending);
            }
            Err(cause) => cause,
        };
        if in_doubt {
            lease.announce();
        }
        if cause.is_retryable() {
            Arc::clone(lease).retry_ending(response, in_doubt);
        }
        let kind = if completes { ErrorKind::CompleteFailed } else { ErrorKind::ReleaseFailed };
        Err(lease.report(Error::new(kind).because(cause)))
    }

    pub(crate) fn start_ending(&self) {
        self.lease.start_ending();
    }

    /// Announces or reports an ending that is already in the store, and stops renewal.
    pub(crate) fn ended_elsewhere(self, ending: Ending) {
        self.lease.ended(ending);
    }

    pub(crate) fn report(&self, error: Error) -> Error {
        self.lease.report(error)
    }

    pub(crate) fn store_deadline(&self) -> std::time::Duration {
        self.lease.engine.limits.store_deadline
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.lease.engine.counters.running_attempts.subtract_one();
        if self.releases_on_drop {
            Arc::clone(&self.lease).release_unused();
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
