//! One claim, from drawing its token to an answer that can be acted on.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Engine;
use super::batches::{Answer, Call};
use super::calls::{Called, Failure, Plan};
use super::lease::Lease;
use crate::protocol::Fingerprints;
use crate::{BoxFuture, Claim, ClaimCall, Fingerprint, Identity, StoreError, Token};

impl Fingerprints {
    /// A store lets a request take over only under the record's own fingerprint. So a running record
    /// with another accepted one is asked about again under that.
    fn to_ask_under(&self, answer: &Claim) -> Option<Fingerprint> {
        let &Claim::Running(holder) = answer else { return None };
        (holder != self.written && self.contains(holder)).then_some(holder)
    }
}

impl Engine {
    /// Gives the store's answer, with the token and lease end that go with `Claimed`. A claim that
    /// fails and may have been written all the same is released in the background.
    pub(super) async fn claim(
        self: &Arc<Self>,
        identity: Identity,
        fingerprints: &Fingerprints,
        plan: Plan,
    ) -> Result<(Claim, Token, Instant), Failure> {
        let token = Token::draw(&*self.random);
        let claim = || self.try_claim(identity, fingerprints, token);
        let call = Call::Claim(ClaimCall { identity, fingerprint: fingerprints.written, token });
        let accept = |answer| match answer {
            Answer::Claim(claim) if fingerprints.to_ask_under(&claim).is_none() => Some(claim),
            _ => None,
        };
        let mut called = self.call(plan, Some(call), accept, claim).await;
        let took = called.ended - called.began;
        if called.result.as_ref().is_ok_and(|claim| self.is_stale(claim, took)) {
            called = Box::pin(self.confirm(identity, fingerprints, token, called.deadline)).await;
        }
        let lease_end = called.ended + self.lifetimes.lease;
        if called.result.is_err() && called.in_doubt {
            Lease::new(Arc::clone(self), identity, token, lease_end).release_abandoned();
        }
        Ok((called.result?, token, lease_end))
    }

    /// The written fingerprint always goes first, so that a key which has been freed gets it.
    fn try_claim<'a>(
        &'a self,
        identity: Identity,
        fingerprints: &'a Fingerprints,
        token: Token,
    ) -> BoxFuture<'a, Result<Claim, StoreError>> {
        let claim =
            move |fingerprint| self.store.claim(identity, fingerprint, token, self.lifetimes);
        if fingerprints.accepted.is_empty() {
            return claim(fingerprints.written);
        }
        Box::pin(async move {
            let answer = claim(fingerprints.written).await?;
            match fingerprints.to_ask_under(&answer) {
                Some(holder) => claim(holder).await,
                None => Ok(answer),
            }
        })
    }

    /// Claims again under the same token, which starts the lease afresh or finds who took over.
    async fn confirm(
        self: &Arc<Self>,
        identity: Identity,
        fingerprints: &Fingerprints,
        token: Token,
        deadline: Instant,
    ) -> Called<Claim> {
        tracing::debug!(%identity, "confirming a claim whose lease may have ended");
        let claim = move || self.try_claim(identity, fingerprints, token);
        let confirm = || {
            Box::pin(async move {
                let began = Instant::now();
                let answer = claim().await?;
                // Only once more: with a lease shorter than a round trip, no reply is ever in time.
                if self.is_stale(&answer, began.elapsed()) { claim().await } else { Ok(answer) }
            }) as _
        };
        Called { in_doubt: true, ..self.call_alone(Plan::confirmation(deadline), confirm).await }
    }

    /// Whether the key was won, but so long ago that another server may have it by now.
    fn is_stale(&self, claim: &Claim, took: Duration) -> bool {
        matches!(claim, Claim::Claimed) && took >= self.lifetimes.lease
    }
}
