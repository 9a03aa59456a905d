//! A response in the form that stores keep.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};

const REPLAYED: &str = "idempotent-replayed";
pub(crate) const REPLAY_HEADER: HeaderName = HeaderName::from_static(REPLAYED);

/// These describe one transmission and not the response.
const LEFT_OUT: [&str; 5] =
    ["content-length", "transfer-encoding", "connection", "keep-alive", REPLAYED];

/// A response that can be replayed. Clones share their memory, and `Debug` shows only the status.
#[derive(Clone, PartialEq, Eq)]
pub struct StoredResponse(Arc<Parts>);

#[derive(PartialEq, Eq)]
struct Parts {
    status: StatusCode,
    headers: Vec<(HeaderName, HeaderValue)>,
    body: Bytes,
}

/// Why a response cannot be stored, or a stored one cannot be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ResponseError {
    /// The status is outside 200 to 599.
    #[error("status {0} is outside 200 to 599")]
    Status(u16),
    /// A 204, 205 or 304 has a body.
    #[error("a response with status {0} cannot have a body")]
    Body(u16),
    /// The stored headers are not a JSON array of valid `[name, value]` pairs.
    #[error("the stored headers are not a JSON array of valid [name, value] pairs")]
    Headers,
}

impl StoredResponse {
    /// Keeps the status, the body, and every header that is not about framing or the connection.
    ///
    /// # Errors
    /// If the status is outside 200 to 599, or allows no body and has one.
    pub fn new(
        status: StatusCode,
        headers: &HeaderMap,
        body: impl Into<Bytes>,
    ) -> Result<Self, ResponseError> {
        let headers = headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
        Self::checked(status, headers, body.into())
    }

    /// Reads what a store kept, with the headers as [`headers_json`](Self::headers_json) wrote them.
    ///
    /// # Errors
    /// If the parts do not make a response that could have been stored.
    pub fn decode(
        status: u16,
        headers_json: &[u8],
        body: impl Into<Bytes>,
    ) -> Result<Self, ResponseError> {
        let status = StatusCode::from_u16(status).map_err(|_| ResponseError::Status(status))?;
        let headers = decode_headers(headers_json).ok_or(ResponseError::Headers)?;
        Self::checked(status, headers, body.into())
    }

    pub(crate) fn checked(
        status: StatusCode,
        mut headers: Vec<(HeaderName, HeaderValue)>,
        body: Bytes,
    ) -> Result<Self, ResponseError> {
        match status.as_u16() {
            code @ (..200 | 600..) => return Err(ResponseError::Status(code)),
            code @ (204 | 205 | 304) if !body.is_empty() => return Err(ResponseError::Body(code)),
            _ => {}
        }
        headers.retain(|(name, _)| !LEFT_OUT.contains(&name.as_str()));
        Ok(Self(Arc::new(Parts { status, headers, body })))
    }

    /// The status.
    pub fn status(&self) -> StatusCode {
        self.0.status
    }

    /// The headers, with repeats in their order.
    pub fn headers(&self) -> &[(HeaderName, HeaderValue)] {
        &self.0.headers
    }

    /// The body.
    pub fn body(&self) -> &Bytes {
        &self.0.body
    }

    /// The headers as a JSON array of `[name, value]` pairs, each byte of a value one character.
    pub fn headers_json(&self) -> String {
        let pairs = self.headers().iter().map(|(name, value)| {
            let value: String = value.as_bytes().iter().copied().map(char::from).collect();
            serde_json::Value::from([name.as_str().to_owned(), value])
        });
        pairs.collect::<serde_json::Value>().to_string()
    }

    /// The response for a duplicate: this one, with `Idempotent-Replayed: true`.
    pub fn to_replay(&self) -> Response<Bytes> {
        let mut response = Response::new(self.body().clone());
        *response.status_mut() = self.status();
        for (name, value) in self.headers() {
            response.headers_mut().append(name, value.clone());
        }
        response.headers_mut().insert(REPLAY_HEADER, HeaderValue::from_static("true"));
        response
    }
}

/// More than a `HeaderMap` is sure to hold; it panics when it is full.
const TOO_MANY_HEADERS: usize = 1 << 14;

fn decode_headers(json: &[u8]) -> Option<Vec<(HeaderName, HeaderValue)>> {
    let pairs: Vec<(String, String)> = serde_json::from_slice(json).ok()?;
    if pairs.len() >= TOO_MANY_HEADERS {
        return None;
    }
    let decode = |(name, value): (String, String)| {
        let bytes: Vec<u8> = value.chars().map(|c| u8::try_from(c).ok()).collect::<Option<_>>()?;
        Some((name.try_into().ok()?, bytes.try_into().ok()?))
    };
    pairs.into_iter().map(decode).collect()
}

impl fmt::Debug for StoredResponse {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("StoredResponse")
            .field("status", &self.status())
            .finish_non_exhaustive()
    }
}
