//! What the plain engine does about a store that is slow or away, if it is built for load: it bounds
//! its claims, and goes on in the background with endings that failed.

use std::sync::Arc;
use std::time::Duration;

use idemkeys::{Identity, StoreError, Token};
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, sleep, timeout};

use super::Mutant::*;
use super::engine::{Ending, Engine};
use crate::profile::LoadLimits;

/// How many claims it has under way.
pub const PLACES: usize = 16;
/// How long a claim waits for a place.
const QUEUE_TIME: Duration = Duration::from_secs(1);
const LONG_QUEUE_TIME: Duration = Duration::from_millis(4_500);
const TRY_DEADLINE: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

/// What it promises.
pub const LIMITS: LoadLimits = LoadLimits {
    refuses_within: Some(Duration::from_millis(1_500)),
    isolates_keys_within: None,
    ..LoadLimits::STRICT
};

impl Engine {
    /// A place among the claims under way, or the status of a refusal.
    pub(super) async fn admit(&self) -> Result<Option<SemaphorePermit<'_>>, u16> {
        if !self.mutant.is_built_for_load() || self.is(QueuesEveryClaim) {
            return Ok(None);
        }
        let patience = if self.is(RefusesAtDeadline) { LONG_QUEUE_TIME } else { QUEUE_TIME };
        timeout(patience, self.places.acquire()).await.map(Result::ok).map_err(|_| 503)
    }

    pub(super) fn claim_failed(self: &Arc<Self>, identity: Identity, token: Token) {
        if self.mutant.is_built_for_load() && !self.is(KeepsAbandonedClaim) {
            self.keep_trying(Ending { identity, token, kept: None });
        }
    }

    pub(super) fn ending_failed(self: &Arc<Self>, ending: Ending, error: &StoreError) {
        let is_final = self.is(DropsFailedEnding)
            || self.is(FullStoreDropsResponse) && error.to_string().contains("OOM");
        if self.mutant.is_built_for_load() && !is_final {
            self.keep_trying(ending);
        }
    }

    /// A release that finds nothing is tried again too, as it may have overtaken its claim.
    fn keep_trying(self: &Arc<Self>, ending: Ending) {
        // Tries that held the engine would keep each other going after it is dropped.
        let (engine, store) = (Arc::downgrade(self), self.store.clone());
        let until = Instant::now() + self.backends.config.options.lease;
        tokio::spawn(async move {
            let mut pause = FIRST_PAUSE;
            while Instant::now() < until && engine.strong_count() > 0 {
                sleep(pause).await;
                if let Ok(Ok(held)) = timeout(TRY_DEADLINE, ending.write(&*store)).await
                    && (held || ending.kept.is_some())
                    && let Some(engine) = engine.upgrade()
                {
                    _ = engine.wakes.announce(ending.identity).await;
                    return;
                }
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        });
    }
}
