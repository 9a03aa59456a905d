//! The layer's options and their defaults.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderName, Method, Response, StatusCode, request, response};
use tower_layer::Layer;

use super::{Idempotency, LegacyFingerprints, Refusal};
use crate::IdempotencyKeys;
use crate::protocol::{KEY_HEADER, REPLAY_HEADER};

const MEBIBYTE: usize = 1 << 20;

type FromRequest = Arc<dyn Fn(&request::Parts) -> Option<String> + Send + Sync>;
type RewriteBody = Arc<dyn Fn(&request::Parts, &[u8]) -> Option<Vec<u8>> + Send + Sync>;
type Policy = Arc<dyn Fn(&response::Parts, Option<&[u8]>) -> bool + Send + Sync>;
type WriteRefusal = Arc<dyn Fn(&Refusal) -> Response<Bytes> + Send + Sync>;

/// Runs each request that has an `Idempotency-Key` once, and replays its response to duplicates.
///
/// Put it inside authentication, and inside compression and anything else that differs between a
/// request and its retry. Clone it to give routes different options. Where two layers find the same
/// identity in a request, the outer one handles it.
#[derive(Clone)]
#[must_use]
pub struct IdempotencyLayer {
    pub(super) keys: IdempotencyKeys,
    pub(super) scope: FromRequest,
    pub(super) operation: FromRequest,
    pub(super) target: FromRequest,
    pub(super) methods: Vec<Method>,
    pub(super) fingerprint_headers: Vec<HeaderName>,
    pub(super) fingerprint_body: RewriteBody,
    pub(super) legacy_fingerprints: LegacyFingerprints,
    pub(super) key_header: HeaderName,
    pub(super) replay_header: HeaderName,
    pub(super) store_headers: Arc<dyn Fn(&HeaderName) -> bool + Send + Sync>,
    pub(super) require_key: bool,
    pub(super) auto_renew: bool,
    pub(super) max_request_bytes: usize,
    pub(super) max_response_bytes: usize,
    pub(super) release_when: Policy,
    pub(super) refuse_with: WriteRefusal,
}

impl IdempotencyLayer {
    /// `scope` names the authenticated caller, so that nobody can get another's response by guessing
    /// a key. A request that has a key and no scope is refused.
    pub fn new(
        keys: IdempotencyKeys,
        scope: impl Fn(&request::Parts) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self {
            keys,
            scope: Arc::new(scope),
            operation: Arc::new(|_| None),
            target: Arc::new(|_| None),
            methods: vec![Method::POST, Method::PATCH],
            fingerprint_headers: Vec::new(),
            fingerprint_body: Arc::new(|_, _| None),
            legacy_fingerprints: LegacyFingerprints::default(),
            key_header: KEY_HEADER,
            replay_header: REPLAY_HEADER,
            store_headers: Arc::new(|_| true),
            require_key: false,
            auto_renew: false,
            max_request_bytes: MEBIBYTE,
            max_response_bytes: MEBIBYTE,
            release_when: Arc::new(|response, _| response.status == StatusCode::TOO_MANY_REQUESTS),
            refuse_with: Arc::new(Refusal::to_response),
        }
    }

    /// Names the operation, which gives it keys of its own. Default: none, so a key that one caller
    /// sends to two routes is a mismatch.
    pub fn operation(
        self,
        operation: impl Fn(&request::Parts) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self { operation: Arc::new(operation), ..self }
    }

    /// Gives the path and query that the client sent, where a router further out has changed them.
    /// Default, and for `None`: axum's `OriginalUri`, or else the request's URI.
    ///
    /// Without the `axum` feature, `/a/pay` and `/b/pay` both arrive under a `nest` as `/pay`, and
    /// pass for each other unless this is set.
    pub fn target(
        self,
        target: impl Fn(&request::Parts) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self { target: Arc::new(target), ..self }
    }

    /// The methods to protect. Others pass through, key or no key. Default: `POST` and `PATCH`.
    pub fn methods(self, methods: impl IntoIterator<Item = Method>) -> Self {
        Self { methods: methods.into_iter().collect(), ..self }
    }

    /// The headers that, with method, target and body, make a request what it is. Default: none.
    pub fn fingerprint_headers(self, names: impl IntoIterator<Item = HeaderName>) -> Self {
        Self { fingerprint_headers: names.into_iter().collect(), ..self }
    }

    /// Gives the bytes to hash in place of the body, or `None` for the body itself. Two bodies that
    /// give the same bytes count as one request. The handler gets the body as it was sent.
    /// [`json_by_value`](super::json_by_value) is such a hook. Default: the body itself.
    pub fn fingerprint_body(
        self,
        rewrite: impl Fn(&request::Parts, &[u8]) -> Option<Vec<u8>> + Send + Sync + 'static,
    ) -> Self {
        Self { fingerprint_body: Arc::new(rewrite), ..self }
    }

    /// Whether a record with an earlier form of the request's fingerprint counts as the same
    /// request. Default: [`LegacyFingerprints::Accept`].
    pub fn legacy_fingerprints(self, legacy_fingerprints: LegacyFingerprints) -> Self {
        Self { legacy_fingerprints, ..self }
    }

    /// The request header that holds the key. Default: `Idempotency-Key`.
    pub fn key_header(self, key_header: HeaderName) -> Self {
        Self { key_header, ..self }
    }

    /// The response header that is `true` on a replay. Default: `Idempotent-Replayed`.
    pub fn replay_header(self, replay_header: HeaderName) -> Self {
        Self { replay_header, ..self }
    }

    /// Which response headers are stored and replayed. The first caller gets them all. Keep
    /// `Content-Type` and `Content-Encoding`, without which a body cannot be read. Default: all.
    pub fn store_headers(self, keep: impl Fn(&HeaderName) -> bool + Send + Sync + 'static) -> Self {
        Self { store_headers: Arc::new(keep), ..self }
    }

    /// Whether a request with no key is refused, if it has one of the [`methods`](Self::methods).
    /// Default: it just runs.
    pub fn require_key(self, require_key: bool) -> Self {
        Self { require_key, ..self }
    }

    /// Whether to [keep the lease renewed](crate::Attempt::keep_renewed) while the handler runs.
    /// Default: no, so a handler that outlives its lease can be taken over.
    pub fn auto_renew(self, auto_renew: bool) -> Self {
        Self { auto_renew, ..self }
    }

    /// The largest body that a request with a key may have. Past it: `413`. Default: 1 MiB.
    pub fn max_request_bytes(self, max_request_bytes: usize) -> Self {
        Self { max_request_bytes, ..self }
    }

    /// The largest response body to store. A larger one reaches its caller and is reported, and
    /// duplicates get [`Refusal::ResponseTooLarge`] rather than a second run. Default: 1 MiB.
    pub fn max_response_bytes(self, max_response_bytes: usize) -> Self {
        Self { max_response_bytes, ..self }
    }

    /// Which responses free the key instead of being stored. Choose only those which mean that
    /// nothing was done, as [`refused_before_work`](super::refused_before_work) does. A response that
    /// is marked [`NothingDone`](super::NothingDone) frees it under any policy. Default: `429`.
    pub fn release_when(
        self,
        policy: impl Fn(&response::Parts) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.release_when_body(move |response, _| policy(response))
    }

    /// In place of [`release_when`](Self::release_when), a policy that sees the body too. The body
    /// is `None` if it is past [`max_response_bytes`](Self::max_response_bytes).
    pub fn release_when_body(
        self,
        policy: impl Fn(&response::Parts, Option<&[u8]>) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { release_when: Arc::new(policy), ..self }
    }

    /// Writes the layer's own answers. Default: [`Refusal::to_response`].
    pub fn refuse_with(
        self,
        write: impl Fn(&Refusal) -> Response<Bytes> + Send + Sync + 'static,
    ) -> Self {
        Self { refuse_with: Arc::new(write), ..self }
    }
}

impl<S> Layer<S> for IdempotencyLayer {
    type Service = Idempotency<S>;

    fn layer(&self, inner: S) -> Idempotency<S> {
        Idempotency { inner, layer: Arc::new(self.clone()) }
    }
}

impl fmt::Debug for IdempotencyLayer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("IdempotencyLayer");
        fields
            .field("methods", &self.methods)
            .field("require_key", &self.require_key)
            .finish_non_exhaustive()
    }
}
