//! What the engine asks of a store.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use crate::{
    BoxError, BoxFuture, ClaimCall, Fingerprint, Identity, StoredResponse, Token, UpdateCall,
};

/// Keeps one record for each identity, and alone decides who runs a request.
///
/// Each operation is atomic for its identity, sees every earlier one, and reads the store's own
/// clock. A lease or key has ended once its end is at or before now, and an ended key is absent.
///
/// Each call is **one try**. The engine queues, sets deadlines, and retries under the same token.
/// It gives up on a call by dropping the future; the connection that carried it must not be used again.
pub trait Store: Send + Sync + 'static {
    /// Writes a running record for `token`, with a new lease and key lifetime, if there is no
    /// record, or a running one with this fingerprint whose lease has ended or whose token is
    /// `token`. Otherwise writes nothing, and answers with what is there.
    fn claim(
        &self,
        identity: Identity,
        fingerprint: Fingerprint,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<Claim, StoreError>>;

    /// If the record holds `token`, replaces token and lease with the response and keeps the key's
    /// end. Says whether it did.
    fn complete(
        &self,
        identity: Identity,
        token: Token,
        response: StoredResponse,
    ) -> BoxFuture<'_, Result<bool, StoreError>>;

    /// If the record holds `token`, deletes it. Says whether it did.
    fn release(&self, identity: Identity, token: Token) -> BoxFuture<'_, Result<bool, StoreError>>;

    /// If the record holds `token`, starts its lease and key lifetime again. Says whether it did.
    ///
    /// A store need not support this: the default fails.
    fn renew(
        &self,
        identity: Identity,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        let _ = (identity, token, lifetimes);
        Box::pin(async { Err(StoreError::permanent("this store cannot renew a lease")) })
    }

    /// How many calls the store can work on at once, if that is fixed, as by the size of a pool. A
    /// batch counts as one. The engine queues the rest itself, where endings can overtake claims. It
    /// asks once.
    ///
    /// The default is `None`: the engine finds a limit from how long replies take.
    fn max_calls(&self) -> Option<NonZeroUsize> {
        None
    }

    /// The most calls that the store takes in one round trip. Above 1, which is the default, calls
    /// that are waiting at the same moment go to [`claim_batch`](Self::claim_batch) and
    /// [`update_batch`](Self::update_batch). The engine asks before each call, so it must be cheap.
    fn max_batch(&self) -> usize {
        1
    }

    /// Makes each of `calls` as [`claim`](Self::claim) would, and answers them in order. No two have
    /// the same identity. The batch as a whole need not be atomic.
    ///
    /// `None` says that a call had no effect, and the engine then makes it alone. That is the answer
    /// for whatever would hold up or fail the other calls: a record that is locked, unreadable or
    /// huge. The default gives it for all.
    ///
    /// An error counts for every call, and each is retried alone, even after a permanent one.
    fn claim_batch<'a>(
        &'a self,
        calls: &'a [ClaimCall],
        lifetimes: Lifetimes,
    ) -> BoxFuture<'a, Result<Vec<Option<Claim>>, StoreError>> {
        let _ = lifetimes;
        Box::pin(async { Ok(vec![None; calls.len()]) })
    }

    /// The same for completes, releases and renewals. Each answer says whether the record held the
    /// token. `lifetimes` is for the renewals.
    fn update_batch<'a>(
        &'a self,
        calls: &'a [UpdateCall],
        lifetimes: Lifetimes,
    ) -> BoxFuture<'a, Result<Vec<Option<bool>>, StoreError>> {
        let _ = lifetimes;
        Box::pin(async { Ok(vec![None; calls.len()]) })
    }
}

impl<S: Store + ?Sized> Store for Arc<S> {
    fn claim(
        &self,
        identity: Identity,
        fingerprint: Fingerprint,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<Claim, StoreError>> {
        (**self).claim(identity, fingerprint, token, lifetimes)
    }

    fn complete(
        &self,
        identity: Identity,
        token: Token,
        response: StoredResponse,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        (**self).complete(identity, token, response)
    }

    fn release(&self, identity: Identity, token: Token) -> BoxFuture<'_, Result<bool, StoreError>> {
        (**self).release(identity, token)
    }

    fn renew(
        &self,
        identity: Identity,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        (**self).renew(identity, token, lifetimes)
    }

    fn max_calls(&self) -> Option<NonZeroUsize> {
        (**self).max_calls()
    }

    fn max_batch(&self) -> usize {
        (**self).max_batch()
    }

    fn claim_batch<'a>(
        &'a self,
        calls: &'a [ClaimCall],
        lifetimes: Lifetimes,
    ) -> BoxFuture<'a, Result<Vec<Option<Claim>>, StoreError>> {
        (**self).claim_batch(calls, lifetimes)
    }

    fn update_batch<'a>(
        &'a self,
        calls: &'a [UpdateCall],
        lifetimes: Lifetimes,
    ) -> BoxFuture<'a, Result<Vec<Option<bool>>, StoreError>> {
        (**self).update_batch(calls, lifetimes)
    }
}

/// How long a claim or a renewal lasts, in whole milliseconds from the store's now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lifetimes {
    /// Until another request may take the key over.
    pub lease: Duration,
    /// Until the key is forgotten.
    pub ttl: Duration,
}

/// A store's answer to a claim.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Claim {
    /// The record now holds the caller's token.
    Claimed,
    /// A request with this fingerprint holds the key.
    Running(Fingerprint),
    /// A request with this fingerprint got this response.
    Completed(Fingerprint, StoredResponse),
}

/// One try at a store operation failed. The cause must hold no password, key or body.
#[derive(Debug, Clone)]
pub struct StoreError {
    class: Class,
    cause: Arc<dyn std::error::Error + Send + Sync>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Class {
    Unknown,
    Transient,
    Permanent,
}

impl StoreError {
    /// The operation may have taken effect, or may yet: the link broke after it was sent.
    pub fn unknown(cause: impl Into<BoxError>) -> Self {
        Self::new(Class::Unknown, cause.into())
    }

    /// It had no effect, and another try may work: no connection, or a serialization failure.
    pub fn transient(cause: impl Into<BoxError>) -> Self {
        Self::new(Class::Transient, cause.into())
    }

    /// It had no effect, and another try would fail too: a missing table, or a corrupt record.
    pub fn permanent(cause: impl Into<BoxError>) -> Self {
        Self::new(Class::Permanent, cause.into())
    }

    fn new(class: Class, cause: BoxError) -> Self {
        Self { class, cause: cause.into() }
    }

    /// Whether the operation may have taken effect.
    pub fn is_unknown(&self) -> bool {
        self.class == Class::Unknown
    }

    /// Whether another try may work.
    pub fn is_retryable(&self) -> bool {
        self.class != Class::Permanent
    }
}

impl std::fmt::Display for StoreError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.cause.fmt(formatter)
    }
}

impl std::error::Error for StoreError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.source()
    }
}
