//! The answers that the layer gives by itself.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderName, HeaderValue, Response, StatusCode};

use crate::KeyError;

/// Why the layer answered in the handler's place. `Display` gives a sentence fit for the client.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// `400`: the route requires a key.
    #[error("this request needs an Idempotency-Key header")]
    MissingKey,
    /// `400`: the header holds no valid key.
    #[error(transparent)]
    BadKey(KeyError),
    /// `400`: the request has a key, and the `scope` function found no caller.
    #[error("an idempotency key can be used only by an identified caller")]
    NoScope,
    /// `400`: the request's body broke off.
    #[error("the request body could not be read")]
    UnreadableBody,
    /// `409`: the wait ran out.
    #[error("a request with this idempotency key is still running")]
    Conflict,
    /// `413`: the request's body is past `max_request_bytes`.
    #[error("the request body is too large to be sent with an idempotency key")]
    RequestTooLarge,
    /// `422`: the key belongs to a request with another fingerprint.
    #[error("this idempotency key was used for a different request")]
    Mismatch,
    /// `500`: the handler panicked, its body broke off or it claimed a success that it had not
    /// committed, or the scope or operation was empty.
    #[error("the server failed to produce a response")]
    Internal,
    /// `500`: stored in place of a response past `max_response_bytes`, for duplicates to get.
    #[error("this request has already run, and its response was too large to keep")]
    ResponseTooLarge,
    /// `503`: the store failed or is overloaded, or the server is shutting down.
    #[error(
        "the idempotency key could not be checked, so this request did not run, though an earlier one with the key may have; retry with the same key"
    )]
    Unavailable,
    /// `503`: a request with this key was seen running, and then the store failed, or too many were
    /// waiting.
    #[error(
        "a request with this idempotency key has started, and its outcome is not known yet; retry with the same key"
    )]
    OutcomeUnknown,
    /// `400`: the route requires a key, in a [header](super::IdempotencyLayer::key_header) of
    /// another name.
    #[error("this request needs an idempotency key in the {0} header")]
    MissingKeyIn(HeaderName),
}

impl Refusal {
    /// The default status.
    pub fn status(&self) -> StatusCode {
        self.status_and_code().0
    }

    /// A stable name for clients to match on, such as `key-reused`.
    pub fn code(&self) -> &'static str {
        self.status_and_code().1
    }

    fn status_and_code(&self) -> (StatusCode, &'static str) {
        match self {
            Self::MissingKey | Self::MissingKeyIn(_) => (StatusCode::BAD_REQUEST, "key-missing"),
            Self::BadKey(_) => (StatusCode::BAD_REQUEST, "key-invalid"),
            Self::NoScope => (StatusCode::BAD_REQUEST, "caller-unknown"),
            Self::UnreadableBody => (StatusCode::BAD_REQUEST, "body-unreadable"),
            Self::Conflict => (StatusCode::CONFLICT, "still-running"),
            Self::RequestTooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "request-too-large"),
            Self::Mismatch => (StatusCode::UNPROCESSABLE_ENTITY, "key-reused"),
            Self::Internal => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
            Self::ResponseTooLarge => (StatusCode::INTERNAL_SERVER_ERROR, "response-too-large"),
            Self::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
            Self::OutcomeUnknown => (StatusCode::SERVICE_UNAVAILABLE, "outcome-unknown"),
        }
    }

    /// How long to pause before sending the same request with the same key, where that can help.
    pub fn retry_after(&self) -> Option<Duration> {
        matches!(self, Self::Conflict | Self::Unavailable | Self::OutcomeUnknown)
            .then_some(Duration::from_secs(1))
    }

    /// The default response: RFC 9457 problem details with a `code`, and any `Retry-After`.
    pub fn to_response(&self) -> Response<Bytes> {
        let status = self.status();
        let problem = serde_json::json!({
            "type": "about:blank",
            "title": title(status),
            "status": status.as_u16(),
            "code": self.code(),
            "detail": self.to_string(),
        });
        let mut response = Response::new(problem.to_string().into());
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        if let Some(pause) = self.retry_after() {
            headers.insert(RETRY_AFTER, pause.as_secs().into());
        }
        response
    }
}

/// RFC 9110 renamed two statuses, for which `http` may have the earlier names.
fn title(status: StatusCode) -> Option<&'static str> {
    match status {
        StatusCode::PAYLOAD_TOO_LARGE => Some("Content Too Large"),
        StatusCode::UNPROCESSABLE_ENTITY => Some("Unprocessable Content"),
        _ => status.canonical_reason(),
    }
}
