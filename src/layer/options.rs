//! The layer's options and their defaults.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderName, Method, Response, StatusCode, request, response};
use tower_layer::Layer;

use super::{Idempotency, Refusal};
use crate::IdempotencyKeys;

const MEBIBYTE: usize = 1 << 20;

type FromRequest = Arc<dyn Fn(&request::Parts) -> Option<String> + Send + Sync>;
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
    pub(super) require_key: bool,
    pub(super) auto_renew: bool,
    pub(super) max_request_bytes: usize,
    pub(super) max_response_bytes: usize,
    pub(super) release_when: Arc<dyn Fn(&response::Parts) -> bool + Send + Sync>,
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
            require_key: false,
            auto_renew: false,
            max_request_bytes: MEBIBYTE,
            max_response_bytes: MEBIBYTE,
            release_when: Arc::new(|response| response.status == StatusCode::TOO_MANY_REQUESTS),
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
    /// Default, and for `None`: the request's URI.
    ///
    /// Under axum's `nest`, `/a/pay` and `/b/pay` both arrive as `/pay`, and would pass for each
    /// other. Read `OriginalUri` from the extensions there.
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
    /// nothing was done. Default: `429`.
    pub fn release_when(
        self,
        policy: impl Fn(&response::Parts) -> bool + Send + Sync + 'static,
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
