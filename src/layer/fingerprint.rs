//! A request's fingerprint, and the earlier forms of it that a record may still have.

use http::Uri;
use http::request::Parts;

use super::IdempotencyLayer;
use crate::Fingerprint;
use crate::protocol::Fingerprints;

/// What to do about *legacy* fingerprints: those of the first release, which under axum's `nest`
/// hashed the path without its prefix, and those from before a
/// [body hook](IdempotencyLayer::fingerprint_body) was set.
///
/// No choice lets a key run twice. A server that does not know a record's fingerprint answers `422`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LegacyFingerprints {
    /// Write the first release's, and accept either. While servers of that release are still
    /// running, this lets them replay every key. Nested routes are not told apart.
    Write,
    /// Write the current one, and accept either.
    #[default]
    Accept,
    /// Write and accept only the current one. Choose it one `ttl` after the last legacy one was
    /// written, or from the start in a new service.
    Reject,
}

impl IdempotencyLayer {
    pub(super) fn fingerprints(&self, head: &Parts, body: &[u8]) -> Fingerprints {
        let given = (self.target)(head);
        let legacy_target = given.as_deref().unwrap_or(path_and_query(&head.uri));
        let target = given.as_deref().unwrap_or(path_and_query(original_uri(head)));
        let rewritten = (self.fingerprint_body)(head, body);
        let hash = |target, body| {
            let (method, named) = (head.method.as_str(), &self.fingerprint_headers);
            Fingerprint::new(method, target, &head.headers, named, body)
        };

        // From the newest form to the oldest.
        let mut forms = Fingerprints::from(hash(target, rewritten.as_deref().unwrap_or(body)));
        if self.legacy_fingerprints == LegacyFingerprints::Reject {
            return forms;
        }
        if rewritten.is_some() {
            forms.accepted.push(hash(target, body));
        }
        if legacy_target != target {
            forms.accepted.push(hash(legacy_target, body));
        }
        if self.legacy_fingerprints == LegacyFingerprints::Write
            && let Some(oldest) = forms.accepted.last_mut()
        {
            std::mem::swap(oldest, &mut forms.written);
        }
        forms
    }
}

/// The URI as it was before any `nest` took its prefix off.
fn original_uri(head: &Parts) -> &Uri {
    #[cfg(feature = "axum")]
    if let Some(original) = head.extensions.get::<axum::extract::OriginalUri>() {
        return original;
    }
    &head.uri
}

fn path_and_query(uri: &Uri) -> &str {
    uri.path_and_query().map_or("/", |target| target.as_str())
}
