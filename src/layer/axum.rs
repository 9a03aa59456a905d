//! The layer's types as axum extractors and parts of responses.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::response::{IntoResponseParts, ResponseParts};
use http::StatusCode;
use http::request::Parts;

use super::{CurrentAttempt, ExactlyOnce, NothingDone};

impl IntoResponseParts for NothingDone {
    type Error = Infallible;

    fn into_response_parts(self, mut parts: ResponseParts) -> Result<ResponseParts, Infallible> {
        parts.extensions_mut().insert(self);
        Ok(parts)
    }
}

/// A request that does not run under a key is rejected with `500`, since the route is set up wrong.
impl<S: Sync> FromRequestParts<S> for ExactlyOnce {
    type Rejection = (StatusCode, &'static str);

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        let current = head.extensions.get::<CurrentAttempt>();
        current.and_then(|current| current.exactly_once().ok()).ok_or((
            StatusCode::INTERNAL_SERVER_ERROR,
            "the handler takes an `ExactlyOnce`, so its route needs an `IdempotencyLayer` that \
             covers its method and has `require_key(true)`",
        ))
    }
}
