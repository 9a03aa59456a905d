//! What makes two requests the same request.

use std::borrow::Cow;

use http::{HeaderMap, HeaderName};
use url::{Position, Url};

use super::digest::{Fields, hex_value};
use super::key::joined;

/// A hash of a request. A key that comes back with another fingerprint is being misused.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint([u8; 32]);

hex_value!(Fingerprint, 32);

impl Fingerprint {
    /// Hashes the method, the target as it stood on the request line, those of `headers` that are
    /// `named` (in any order), and the body.
    pub fn new(
        method: &str,
        target: &str,
        headers: &HeaderMap,
        named: &[HeaderName],
        body: &[u8],
    ) -> Self {
        let mut names: Vec<&HeaderName> = named.iter().collect();
        names.sort_unstable_by_key(|name| name.as_str());
        names.dedup();

        let mut fields = Fields::default();
        fields.field(normal_method(method).as_bytes());
        fields.field(normal_target(target).as_bytes());
        fields.count(names.len());
        for name in names {
            fields.field(name.as_ref());
            fields.optional(joined(headers, name).as_deref());
        }
        fields.field(body);
        Self(fields.finish())
    }
}

/// Upper-cases the methods that `fetch` does, since a JavaScript server never sees their spelling.
fn normal_method(method: &str) -> &str {
    ["POST", "PUT", "DELETE", "GET", "HEAD", "OPTIONS"]
        .into_iter()
        .find(|known| known.eq_ignore_ascii_case(method))
        .unwrap_or(method)
}

/// The path and query as a WHATWG URL has them. A target that makes no URL is hashed as it came.
fn normal_target(raw: &str) -> Cow<'_, str> {
    if is_plain_path(raw) {
        return raw.into();
    }
    let is_absolute = raw.split_once(':').is_some_and(|(scheme, _)| {
        scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
    });
    let parsed =
        if is_absolute { Url::parse(raw) } else { Url::parse(&format!("http://localhost{raw}")) };
    let Ok(url) = parsed else { return raw.into() };
    let end = if url.query() == Some("") { Position::AfterPath } else { Position::AfterQuery };
    url[Position::BeforePath..end].to_owned().into()
}

/// Whether parsing would change nothing, which saves most requests the cost of it.
fn is_plain_path(raw: &str) -> bool {
    raw.starts_with('/')
        && raw.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-_".contains(&byte))
}
