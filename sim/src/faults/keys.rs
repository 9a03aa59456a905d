//! Recognises which of the scenario's keys a message is about.

use std::collections::HashMap;

use crate::history::{About, RequestId};

const HEX_DIGITS: usize = 64;

#[derive(Default)]
pub struct Keys {
    /// Never iterated, so its order cannot reach the history.
    by_identity: HashMap<[u8; 32], RequestId>,
    introduced: Vec<(RequestId, [u8; 32], String)>,
    searches_text: bool,
    has_seen_identity: bool,
}

impl Keys {
    pub fn introduce(&mut self, request: RequestId, identity: [u8; 32], key: &str) {
        if *self.by_identity.entry(identity).or_insert(request) == request {
            self.introduced.push((request, identity, key.to_owned()));
        }
    }

    pub fn search_for_text(&mut self) {
        self.searches_text = true;
    }

    /// The identity of the key that `request` introduced.
    pub fn identity_of(&self, request: RequestId) -> Option<[u8; 32]> {
        self.introduced
            .iter()
            .find(|(first, ..)| *first == request)
            .map(|&(_, identity, _)| identity)
    }

    /// Whether a notification about no known key is the subject talking to itself. If the subject
    /// hashes keys in its own way, that is what all of its notifications look like.
    pub fn is_probe(&self, about: About) -> bool {
        about.is_none() && (self.has_seen_identity || !self.searches_text)
    }

    /// The key that the first telling one of `values` names.
    pub fn first_in<'a>(&mut self, values: impl IntoIterator<Item = &'a [u8]>) -> About {
        values.into_iter().find_map(|value| self.all_in(value).first().copied())
    }

    /// Every key that `value` names: as a raw identity, in hex, or by its text.
    pub fn all_in(&mut self, value: &[u8]) -> Vec<RequestId> {
        let in_hex = value.split(|byte| !byte.is_ascii_hexdigit()).filter_map(|run| {
            let mut identity = [0; 32];
            hex::decode_to_slice(run.last_chunk::<HEX_DIGITS>()?, &mut identity)
                .ok()
                .map(|()| identity)
        });
        let identities = <[u8; 32]>::try_from(value).into_iter().chain(in_hex);
        let found: Vec<RequestId> =
            identities.filter_map(|identity| self.by_identity.get(&identity).copied()).collect();
        self.has_seen_identity |= !found.is_empty();
        if found.is_empty() && self.searches_text {
            Vec::from_iter(self.by_text(value))
        } else {
            found
        }
    }

    /// Two scopes can share a key's text, and then the message could be about either.
    fn by_text(&self, value: &[u8]) -> About {
        let text = String::from_utf8_lossy(value);
        let mut named = self.introduced.iter().filter(|(.., key)| text.contains(key));
        named.next().filter(|_| named.next().is_none()).map(|&(request, ..)| request)
    }
}
