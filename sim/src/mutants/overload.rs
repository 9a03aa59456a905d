//! What the plain engine does about a store that is slow or away, if it is built for load: it bounds
//! its claims, and goes on in the background with endings that failed.

use std::sync::{Arc, Weak};
use std::time::Duration;

use idemkeys::{Identity, StoreError, StoredResponse, Token};
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, sleep, timeout};

use super::Mutant::*;
use super::engine::Engine;
use crate::profile::LoadLimits;

/// How many claims it has under way.
pub const PLACES: usize = 16;
/// How long a claim waits for a place.
const QUEUE_TIME: Duration = Duration::from_secs(1);
const LONG_QUEUE_TIME: Duration = Duration::from_millis(4_500);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

/// What it promises.
pub const LIMITS: LoadLimits =
    LoadLimits { refuses_within: Some(Duration::from_millis(1_500)), ..LoadLimits::STRICT };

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
            tokio::spawn(keep_trying(
                Arc::downgrade(self),
                self.lease_end(),
                identity,
                token,
                None,
            ));
        }
    }

    pub(super) fn ending_failed(
        self: &Arc<Self>,
        identity: Identity,
        token: Token,
        kept: Option<StoredResponse>,
        error: &StoreError,
    ) {
        let is_final = self.is(DropsFailedEnding)
            || self.is(FullStoreDropsResponse) && error.to_string().contains("OOM");
        if self.mutant.is_built_for_load() && !is_final {
            tokio::spawn(keep_trying(
                Arc::downgrade(self),
                self.lease_end(),
                identity,
                token,
                kept,
            ));
        }
    }

    fn lease_end(&self) -> Instant {
        Instant::now() + self.backends.config.options.lease
    }
}

/// A release that finds nothing is tried again too, as it may have overtaken its claim.
async fn keep_trying(
    engine: Weak<Engine>,
    until: Instant,
    identity: Identity,
    token: Token,
    kept: Option<StoredResponse>,
) {
    let mut pause = FIRST_PAUSE;
    while Instant::now() < until {
        sleep(pause).await;
        let Some(engine) = engine.upgrade() else { return };
        if engine
            .write_ending(identity, token, kept.as_ref())
            .await
            .is_ok_and(|held| held || kept.is_some())
        {
            _ = engine.wakes.announce(identity).await;
            return;
        }
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}
