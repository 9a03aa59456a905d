//! Recognises which of the scenario's keys a message is about.

use std::collections::{BTreeSet, HashMap};

use crate::history::{About, RequestId};

const HEX_DIGITS: usize = 64;
/// Once a call is known to name some key, a longer value is taken for a body, and is not searched.
const LONGEST_NAME: usize = 512;

#[derive(Default)]
pub struct Keys {
    /// The maps are never iterated, so their order cannot reach the history.
    by_identity: HashMap<[u8; 32], RequestId>,
    identities: HashMap<RequestId, [u8; 32]>,
    /// `None` for a text that keys of two scopes share.
    by_text: HashMap<Vec<u8>, About>,
    /// The last byte and the length of each text. There are few, however many keys a soak has.
    text_shapes: BTreeSet<(u8, usize)>,
    searches_text: bool,
    has_seen_identity: bool,
}

impl Keys {
    pub fn introduce(&mut self, request: RequestId, identity: [u8; 32], key: &str) {
        if *self.by_identity.entry(identity).or_insert(request) == request {
            self.identities.insert(request, identity);
            if let Some(&last) = key.as_bytes().last().filter(|_| self.searches_text) {
                self.by_text.entry(key.into()).and_modify(|it| *it = None).or_insert(Some(request));
                self.text_shapes.insert((last, key.len()));
            }
        }
    }

    /// Forgets the keys, but not how the subject names them.
    pub fn forget(&mut self) {
        let Self { searches_text, has_seen_identity, .. } = *self;
        *self = Self { searches_text, has_seen_identity, ..Self::default() };
    }

    pub fn search_for_text(&mut self) {
        self.searches_text = true;
    }

    /// The identity of the key that `request` introduced.
    pub fn identity_of(&self, request: RequestId) -> Option<[u8; 32]> {
        self.identities.get(&request).copied()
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

    /// Adds each key that `values` name to `named`, unless it is there. A batch names many.
    pub fn add_all_in<'a>(
        &mut self,
        values: impl IntoIterator<Item = &'a [u8]>,
        named: &mut Vec<RequestId>,
    ) {
        for value in values {
            if named.is_empty() || value.len() <= LONGEST_NAME {
                for key in self.all_in(value) {
                    named.extend((!named.contains(&key)).then_some(key));
                }
            }
        }
    }

    /// Every key that `value` names: as a raw identity, in hex, or by its text.
    pub fn all_in(&mut self, value: &[u8]) -> Vec<RequestId> {
        if value.len() < size_of::<[u8; 32]>() && !self.searches_text {
            return Vec::new();
        }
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

    /// The key whose text is in `value`, unless there is more than one.
    fn by_text(&self, value: &[u8]) -> About {
        let texts = self.text_shapes.iter().flat_map(|&(last, length)| {
            value.windows(length).filter(move |text| text[length - 1] == last)
        });
        let mut named = texts.filter_map(|text| self.by_text.get(text));
        let first = named.next()?;
        first.filter(|_| named.all(|other| other == first))
    }
}
