//! The body that goes in and out of the layer, and reading one up to a limit.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http_body::{Body as HttpBody, Frame, SizeHint};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;

use crate::BoxError;

/// The body of the requests that the layer passes on, and of the responses that it gives.
#[derive(Default)]
pub struct Body {
    read: Bytes,
    unread: Option<UnsyncBoxBody<Bytes, BoxError>>,
    trailers: Option<Box<HeaderMap>>,
}

impl Body {
    pub(super) fn streaming(
        body: impl HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    ) -> Self {
        Self { unread: Some(body.map_err(Into::into).boxed_unsync()), ..Self::default() }
    }

    pub(super) fn full(bytes: Bytes) -> Self {
        Self { read: bytes, ..Self::default() }
    }

    /// Reads to the end and gives all the data, or gives `None` as soon as there is known to be more
    /// than `limit`. Either way the body can still be sent whole.
    pub(super) async fn buffer(&mut self, limit: usize) -> Result<Option<Bytes>, BoxError> {
        while let Some(unread) = &mut self.unread {
            if (self.read.len() as u64).saturating_add(unread.size_hint().lower()) > limit as u64 {
                return Ok(None);
            }
            match unread.frame().await.transpose()?.map(Frame::into_data) {
                Some(Ok(data)) => self.append(data),
                Some(Err(frame)) => self.trailers = frame.into_trailers().ok().map(Box::new),
                None => self.unread = None,
            }
        }
        Ok(Some(self.read.clone()))
    }

    /// Copies nothing for a body of one chunk, and grows in place for the rest.
    fn append(&mut self, data: Bytes) {
        if self.read.is_empty() {
            self.read = data;
        } else {
            let mut all = BytesMut::from(std::mem::take(&mut self.read));
            all.extend_from_slice(&data);
            self.read = all.freeze();
        }
    }
}

impl HttpBody for Body {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if !self.read.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.read)))));
        }
        match &mut self.unread {
            Some(unread) => Pin::new(unread).poll_frame(context),
            None => {
                Poll::Ready(self.trailers.take().map(|trailers| Ok(Frame::trailers(*trailers))))
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.read.is_empty()
            && self.trailers.is_none()
            && self.unread.as_ref().is_none_or(HttpBody::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let read = self.read.len() as u64;
        let unread = self.unread.as_ref().map_or(SizeHint::with_exact(0), HttpBody::size_hint);
        let mut hint = SizeHint::new();
        hint.set_lower(unread.lower().saturating_add(read));
        // HTTP/1 sends a body of known length unchunked, which leaves no place for trailers.
        if let Some(upper) = unread.upper().filter(|_| self.trailers.is_none()) {
            hint.set_upper(upper.saturating_add(read));
        }
        hint
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Body").finish_non_exhaustive()
    }
}
