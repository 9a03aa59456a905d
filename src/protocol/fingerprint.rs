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
    let origin = if is_absolute { "" } else { "http://localhost" };
    let Ok(url) = Url::parse(&without_dot_segments(&format!("{origin}{raw}"))) else {
        return raw.into();
    };
    let end = if url.query() == Some("") { Position::AfterPath } else { Position::AfterQuery };
    url[Position::BeforePath..end].to_owned().into()
}

/// Resolves `.` and `..` in an HTTP URL's path as the URL Standard does. The `url` crate would keep
/// a segment such as `c:` before `..`, as if it were a Windows drive.
fn without_dot_segments(url: &str) -> String {
    const SLASHES: [char; 2] = ['/', '\\'];
    let url = url.trim_end_matches(|c| c <= ' ').replace(['\t', '\n', '\r'], "");
    let (front, query) = url.split_at(url.find(['?', '#']).unwrap_or(url.len()));
    let after_scheme = front.split_once(':').map_or("", |(_, rest)| rest);
    let Some((_, path)) = after_scheme.trim_start_matches(SLASHES).split_once(SLASHES) else {
        return url;
    };
    let (mut kept, mut ends_in_dots) = (Vec::new(), false);
    for segment in path.split(SLASHES) {
        let is = |spellings: &[&str]| spellings.iter().any(|one| one.eq_ignore_ascii_case(segment));
        let goes_up = is(&["..", ".%2e", "%2e.", "%2e%2e"]);
        ends_in_dots = goes_up || is(&[".", "%2e"]);
        if goes_up {
            kept.pop();
        } else if !ends_in_dots {
            kept.push(segment);
        }
    }
    kept.extend(ends_in_dots.then_some(""));
    format!("{}{}{query}", &front[..front.len() - path.len()], kept.join("/"))
}

/// Whether parsing would change nothing, which saves most requests the cost of it.
fn is_plain_path(raw: &str) -> bool {
    raw.starts_with('/')
        && raw.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-_".contains(&byte))
}
