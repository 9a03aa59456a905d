//! The answers that the layer gives by itself.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};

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
    /// `500`: the handler panicked or its body broke off, or the scope or operation was empty.
    #[error("the server failed to produce a response")]
    Internal,
    /// `500`: stored in place of a response past `max_response_bytes`, for duplicates to get.
    #[error("this request has already run, and its response was too large to keep")]
    ResponseTooLarge,
    /// `503`: the store failed or is overloaded, too many are waiting, or a shutdown has begun.
    #[error("the idempotency key could not be checked, so the request did not run")]
    Unavailable,
}

impl Refusal {
    /// The default status.
    pub fn status(&self) -> StatusCode {
        match self {
            Self::MissingKey | Self::BadKey(_) | Self::NoScope | Self::UnreadableBody => {
                StatusCode::BAD_REQUEST
            }
            Self::Conflict => StatusCode::CONFLICT,
            Self::RequestTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Mismatch => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Internal | Self::ResponseTooLarge => StatusCode::INTERNAL_SERVER_ERROR,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    /// The default response: RFC 9457 problem details.
    pub fn to_response(&self) -> Response<Bytes> {
        let status = self.status();
        let problem = serde_json::json!({
            "type": "about:blank",
            "title": status.canonical_reason(),
            "status": status.as_u16(),
            "detail": self.to_string(),
        });
        let mut response = Response::new(problem.to_string().into());
        *response.status_mut() = status;
        response
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        response
    }
}
