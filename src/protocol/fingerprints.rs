//! One request under several fingerprints, for records that were written by an earlier rule.

use super::Fingerprint;
use super::digest::Fields;

pub(crate) struct Fingerprints {
    /// The one that a new record gets.
    pub written: Fingerprint,
    /// Others that mean the same request.
    pub accepted: Vec<Fingerprint>,
}

impl Fingerprints {
    pub fn contains(&self, fingerprint: Fingerprint) -> bool {
        fingerprint == self.written || self.accepted.contains(&fingerprint)
    }

    /// One value for them all: requests for which it is equal can share the answer to a claim.
    pub fn combined(&self) -> Fingerprint {
        if self.accepted.is_empty() {
            return self.written;
        }
        let mut fields = Fields::default();
        for fingerprint in [&self.written].into_iter().chain(&self.accepted) {
            fields.field(fingerprint.as_bytes());
        }
        Fingerprint::from_bytes(fields.finish())
    }
}

impl From<Fingerprint> for Fingerprints {
    fn from(written: Fingerprint) -> Self {
        Self { written, accepted: Vec::new() }
    }
}
