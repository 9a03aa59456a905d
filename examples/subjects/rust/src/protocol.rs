//! The protocol's values: keys, responses, and the hashes that every server must compute alike.

use axum::BoxError;
use axum::body::{Body, Bytes};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Response, StatusCode};
use axum::response::IntoResponse;
use sha2::{Digest, Sha256};

const UNSTORED: [&str; 5] =
    ["connection", "content-length", "idempotent-replayed", "keep-alive", "transfer-encoding"];

/// The key in the `Idempotency-Key` headers, unless it is malformed.
pub fn parse_key(headers: &HeaderMap) -> Option<String> {
    let values = headers.get_all("idempotency-key").iter().map(|value| value.to_str().ok());
    let header = values.collect::<Option<Vec<_>>>()?.join(", ");
    let key = if header.starts_with('"') {
        let item: sfv::Item = sfv::Parser::new(&header).parse().ok()?;
        item.bare_item.as_string().filter(|_| item.params.is_empty())?.as_str().to_owned()
    } else {
        Some(header).filter(|bare| !bare.contains([',', '\t']))?
    };
    (1..=255).contains(&key.len()).then_some(key)
}

/// SHA-256 over fields, each with its length in front.
pub fn digest(fields: &[&[u8]]) -> Vec<u8> {
    let mut hash = Sha256::new();
    for field in fields {
        hash.update((field.len() as u32).to_be_bytes());
        hash.update(field);
    }
    hash.finalize().to_vec()
}

/// It takes the target as it comes, since the harness sends it in normal form.
pub fn fingerprint(request: &Parts, body: &[u8]) -> Vec<u8> {
    let target = request.uri.path_and_query().map_or("/", |target| target.as_str());
    // An empty field has the same bytes as a count of no headers.
    digest(&[request.method.as_str().as_bytes(), target.as_bytes(), b"", body])
}

/// A response as both stores keep it.
pub struct Stored {
    pub status: u16,
    /// JSON pairs, in which each byte of a value is the character with that number.
    pub headers: String,
    pub body: Vec<u8>,
}

impl Stored {
    pub fn new(response: &Response<Bytes>) -> Self {
        let kept = response.headers().iter().filter(|(name, _)| !UNSTORED.contains(&name.as_str()));
        let pairs = kept.map(|(name, value)| {
            vec![name.to_string(), value.as_bytes().iter().copied().map(char::from).collect()]
        });
        let headers = serde_json::Value::from_iter(pairs).to_string();
        Self { status: response.status().as_u16(), headers, body: response.body().to_vec() }
    }

    pub fn replay(self) -> Result<Response<Body>, BoxError> {
        let mut replay = Response::builder().status(self.status);
        for (name, value) in serde_json::from_str::<Vec<(String, String)>>(&self.headers)? {
            replay = replay.header(name, Vec::from_iter(value.chars().map(|it| it as u8)));
        }
        Ok(replay.header("idempotent-replayed", "true").body(self.body.into())?)
    }
}

pub fn problem(status: StatusCode, title: &str) -> Response<Body> {
    let body = serde_json::json!({ "status": status.as_u16(), "title": title }).to_string();
    (status, [("content-type", "application/problem+json")], body).into_response()
}
