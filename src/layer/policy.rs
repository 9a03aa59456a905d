//! Which responses free their key instead of being stored.

use http::response::Parts;

/// A response extension which says that the request changed nothing. The layer sends the response,
/// stores none and frees the key, whatever the policy, so a retry runs.
///
/// ```
/// use axum::http::StatusCode;
/// use axum::response::IntoResponse;
/// use idemkeys::layer::NothingDone;
///
/// fn busy() -> impl IntoResponse {
///     (StatusCode::SERVICE_UNAVAILABLE, NothingDone, "try again")
/// }
/// ```
///
/// Without axum, it is `response.extensions_mut().insert(NothingDone)`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct NothingDone;

/// A policy for [`release_when`](super::IdempotencyLayer::release_when): the statuses with which
/// servers refuse a request before any work.
///
/// They are 400, 401, 403 to 407, 411 to 417, 421, 422, 425, 426, 428, 429, 431 and 503. Do not use
/// it if a handler can answer with one of them after it has changed something. It keeps 402 and
/// 409, which are often the result of the work, and 408, 500, 502 and 504, which timeouts and
/// failures give with the work half done.
pub fn refused_before_work(response: &Parts) -> bool {
    matches!(
        response.status.as_u16(),
        400 | 401 | 403..=407 | 411..=417 | 421 | 422 | 425 | 426 | 428 | 429 | 431 | 503
    )
}
