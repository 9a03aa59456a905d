//! Reporting through the `metrics` crate. docs/library.md lists the series.
//!
//! Each is looked up when it is used, so the recorder may be installed at any time.

use std::num::NonZeroUsize;

use ::metrics::{counter, gauge, histogram};
use tokio::time::Instant;

use super::Engine;
use crate::{
    BoxFuture, Claim, ClaimCall, ErrorKind, Fingerprint, Health, Identity, Lifetimes, Store,
    StoreError, StoredResponse, Token, UpdateCall,
};

impl Engine {
    pub(super) fn record_outcome(&self, outcome: &'static str, arrived: Instant) {
        counter!("idemkeys_requests_total", "outcome" => outcome).increment(1);
        histogram!("idemkeys_wait_seconds", "outcome" => outcome).record(arrived.elapsed());
        // For a notifier that does not say when its health changes.
        self.record_health();
    }

    pub(super) fn record_error(&self, kind: ErrorKind) {
        counter!("idemkeys_errors_total", "kind" => kind.as_str()).increment(1);
    }

    pub(super) fn record_health(&self) {
        if let Some(notifier) = self.notifier() {
            gauge!("idemkeys_notifier_listening")
                .set(u8::from(notifier.health() == Health::Listening));
        }
    }
}

/// A store whose tries are timed.
pub(super) struct Timed<S>(pub S);

/// Records when it is dropped, so that a try which misses its deadline counts too.
struct Timer {
    operation: &'static str,
    result: &'static str,
    began: Instant,
}

impl Drop for Timer {
    fn drop(&mut self) {
        let labels = [("operation", self.operation), ("result", self.result)];
        histogram!("idemkeys_store_seconds", &labels).record(self.began.elapsed());
    }
}

fn timed<'a, T: 'a>(
    operation: &'static str,
    call: BoxFuture<'a, Result<T, StoreError>>,
) -> BoxFuture<'a, Result<T, StoreError>> {
    Box::pin(async move {
        let mut timer = Timer { operation, result: "timeout", began: Instant::now() };
        let answer = call.await;
        timer.result = if answer.is_ok() { "ok" } else { "error" };
        drop(timer);
        answer
    })
}

impl<S: Store> Store for Timed<S> {
    fn claim(
        &self,
        identity: Identity,
        fingerprint: Fingerprint,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<Claim, StoreError>> {
        timed("claim", self.0.claim(identity, fingerprint, token, lifetimes))
    }

    fn complete(
        &self,
        identity: Identity,
        token: Token,
        response: StoredResponse,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        timed("complete", self.0.complete(identity, token, response))
    }

    fn release(&self, identity: Identity, token: Token) -> BoxFuture<'_, Result<bool, StoreError>> {
        timed("release", self.0.release(identity, token))
    }

    fn renew(
        &self,
        identity: Identity,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        timed("renew", self.0.renew(identity, token, lifetimes))
    }

    fn max_calls(&self) -> Option<NonZeroUsize> {
        self.0.max_calls()
    }

    fn max_batch(&self) -> usize {
        self.0.max_batch()
    }

    fn claim_batch<'a>(
        &'a self,
        calls: &'a [ClaimCall],
        lifetimes: Lifetimes,
    ) -> BoxFuture<'a, Result<Vec<Option<Claim>>, StoreError>> {
        timed("claim_batch", self.0.claim_batch(calls, lifetimes))
    }

    fn update_batch<'a>(
        &'a self,
        calls: &'a [UpdateCall],
        lifetimes: Lifetimes,
    ) -> BoxFuture<'a, Result<Vec<Option<bool>>, StoreError>> {
        timed("update_batch", self.0.update_batch(calls, lifetimes))
    }
}
