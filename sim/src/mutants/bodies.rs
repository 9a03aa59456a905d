//! How the plain engine reads bodies, and compresses them.

use std::io::Read;

use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzEncoder;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING};
use http::{HeaderMap, HeaderValue, Response};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use idemkeys::BoxError;

use crate::subject::Body;

/// Marks a response whose body came in chunks.
#[derive(Clone, Copy)]
pub struct Streamed;

/// A request's body. An error has what came before it broke off.
pub async fn read_request(mut body: Incoming) -> Result<Vec<u8>, Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let Ok(frame) = frame else { return Err(bytes) };
        bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
    }
    Ok(bytes)
}

pub async fn read_response(response: Response<Body>) -> Result<Response<Bytes>, BoxError> {
    let (mut head, body) = response.into_parts();
    if body.size_hint().exact().is_none() {
        head.extensions.insert(Streamed);
    }
    Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
}

/// What compression middleware makes of `response`, for a request with `headers`.
pub fn compressed(mut response: Response<Bytes>, headers: &HeaderMap) -> Response<Bytes> {
    let is_wanted = headers.get(ACCEPT_ENCODING).is_some_and(|accepted| accepted == "gzip");
    if !is_wanted || response.body().is_empty() || response.headers().contains_key(CONTENT_ENCODING)
    {
        return response;
    }
    response.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    response.map(|plain| {
        let (mut encoder, mut packed) =
            (GzEncoder::new(&plain[..], Compression::fast()), Vec::new());
        encoder.read_to_end(&mut packed).expect("memory can be read");
        packed.into()
    })
}
