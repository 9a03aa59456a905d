//! The handle that an application holds.

use std::fmt;
use std::sync::{Arc, Weak};

use futures_util::FutureExt;
use futures_util::future::OptionFuture;

use super::Engine;
use crate::protocol::Fingerprints;
use crate::{
    Attempt, Builder, Error, ErrorKind, Fingerprint, Identity, Notifier, Stats, Store,
    StoredResponse, lock,
};

/// Decides which request runs, and what its duplicates get. Make one for the process; clones are
/// cheap and share everything.
///
/// HTTP services use it through the tower layer. Anything else calls [`begin`](Self::begin).
#[derive(Clone)]
pub struct IdempotencyKeys(pub(super) Arc<Engine>);

/// What to do with a request. These four are all that there will be: no caller could treat a fifth safely.
#[derive(Debug)]
#[must_use]
pub enum Outcome {
    /// It holds the key: run it.
    Run(Attempt),
    /// It ran before, with this response.
    Replay(StoredResponse),
    /// It was still running elsewhere when the wait ran out: `409`.
    Conflict,
    /// The key was used for another request: `422`.
    Mismatch,
}

impl IdempotencyKeys {
    /// Starts from a store, with no notifier and the default times.
    pub fn builder(store: impl Store) -> Builder {
        #[cfg(feature = "metrics")]
        let store = super::metrics::Timed(store);
        Builder::new(Box::new(store))
    }

    /// Claims the key, waiting while the same request is running here or on another server.
    ///
    /// Dropping the future is safe: it leaves nothing behind, and a claim that it won is released.
    ///
    /// # Errors
    /// If the store failed or is overloaded, too many are waiting, or a shutdown has begun. The
    /// request must not run; answer `503`.
    pub async fn begin(
        &self,
        identity: Identity,
        fingerprint: Fingerprint,
    ) -> Result<Outcome, Error> {
        self.begin_any(identity, fingerprint.into()).await
    }

    /// Like [`begin`](Self::begin), for a request that a record may know by several fingerprints.
    /// It joins the waiters at once, so that the future need not carry the fingerprints.
    pub(crate) fn begin_any(
        &self,
        identity: Identity,
        fingerprints: Fingerprints,
    ) -> impl Future<Output = Result<Outcome, Error>> {
        let engine = &self.0;
        #[cfg(feature = "metrics")]
        let arrived = tokio::time::Instant::now();
        // Taken before the check, or a shutdown could finish between the two.
        let delays_shutdown = engine.work.token();
        let joined = (!engine.work.is_closed()).then(|| engine.join(identity, fingerprints));
        OptionFuture::from(joined).map(move |outcome| {
            let _delays_shutdown = delays_shutdown;
            let mut outcome =
                outcome.unwrap_or_else(|| Err(Error::new(ErrorKind::ShuttingDown).about(identity)));
            let name = self.deliver(&mut outcome);
            #[cfg(feature = "metrics")]
            engine.record_outcome(name, arrived);
            tracing::debug!(%identity, outcome = name, "began");
            outcome
        })
    }

    /// Counts an outcome that has reached its caller, and gives its name.
    fn deliver(&self, outcome: &mut Result<Outcome, Error>) -> &'static str {
        let engine = &self.0;
        let (counter, name) = match outcome {
            Ok(Outcome::Run(attempt)) => {
                attempt.release_on_drop(false);
                (Some(&engine.counters.runs), "run")
            }
            Ok(Outcome::Replay(_)) => (Some(&engine.counters.replays), "replay"),
            Ok(Outcome::Conflict) => (Some(&engine.counters.conflicts), "conflict"),
            Ok(Outcome::Mismatch) => (Some(&engine.counters.mismatches), "mismatch"),
            Err(error) => (None, error.kind().as_str()),
        };
        if let Some(counter) = counter {
            counter.add(1);
        }
        name
    }

    /// The notifier in use, for its [`health`](Notifier::health) or to [`close`](Notifier::close) it.
    pub fn notifier(&self) -> Option<Arc<dyn Notifier>> {
        self.0.notifier()
    }

    /// Uses `notifier` from now on, and gives back the one before it, to be closed. Requests that
    /// are waiting try again at once, in case they missed a notification.
    pub fn replace_notifier(&self, notifier: impl Notifier) -> Option<Arc<dyn Notifier>> {
        self.install(Arc::new(notifier))
    }

    pub(super) fn install(&self, notifier: Arc<dyn Notifier>) -> Option<Arc<dyn Notifier>> {
        let sink: Weak<Engine> = Arc::downgrade(&self.0);
        notifier.attach(sink);
        let former = lock(&self.0.notifier).replace(notifier);
        lock(&self.0.waiters).wake_all();
        #[cfg(feature = "metrics")]
        self.0.record_health();
        former
    }

    /// A snapshot of the counters and gauges.
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }

    /// Refuses new requests, and returns once every waiter has its answer, every attempt has ended
    /// or been dropped, no ending is pending, and the announcements have gone out. It waits as long
    /// as a handler does, and up to a lease for a store that is down, so put a timeout around it.
    /// The notifier stays open.
    pub async fn shutdown(&self) {
        self.0.work.close();
        self.0.closing.cancel();
        self.0.work.wait().await;
    }

    #[cfg(feature = "layer")]
    pub(crate) fn report(&self, error: &Error) {
        self.0.report(error);
    }
}

impl fmt::Debug for IdempotencyKeys {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("IdempotencyKeys").field(&self.stats()).finish()
    }
}
