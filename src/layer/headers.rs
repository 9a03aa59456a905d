//! Which of a response's headers are stored and replayed.

use bytes::Bytes;
use http::response::Parts;
use http::{HeaderName, HeaderValue, Response};

use super::{Body, IdempotencyLayer};
use crate::{ResponseError, StoredResponse};

impl IdempotencyLayer {
    pub(super) fn to_stored(
        &self,
        head: &Parts,
        body: Bytes,
    ) -> Result<StoredResponse, ResponseError> {
        let kept = head.headers.iter().filter(|(name, _)| self.keeps(name));
        let kept = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        StoredResponse::checked(head.status, kept, body)
    }

    /// Filters again, because the record may be from a server with other options.
    pub(super) fn to_replay(&self, stored: &StoredResponse) -> Response<Body> {
        let mut response = Response::new(Body::full(stored.body().clone()));
        *response.status_mut() = stored.status();
        let headers = response.headers_mut();
        for (name, value) in stored.headers().iter().filter(|(name, _)| self.keeps(name)) {
            headers.append(name, value.clone());
        }
        headers.insert(&self.replay_header, HeaderValue::from_static("true"));
        response
    }

    fn keeps(&self, name: &HeaderName) -> bool {
        *name != self.replay_header && (self.store_headers)(name)
    }
}
