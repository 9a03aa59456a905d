//! Keys, what they hold, and when they end. An ended key is removed when it is next looked at.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::Reply;
use crate::wire::resp::Value;

/// Fields in the order that they were added, as in a small real hash.
pub(super) type Hash = Vec<(Bytes, Bytes)>;

#[derive(Debug)]
enum Content {
    String(Bytes),
    Hash(Hash),
}

#[derive(Debug)]
pub(super) struct Entry {
    content: Content,
    /// The last millisecond in which the key is still there.
    pub(super) expires_at: Option<i64>,
}

#[derive(Debug, Default)]
pub(super) struct Keyspace {
    entries: BTreeMap<Bytes, Entry>,
    /// Milliseconds since the Unix epoch. It is set before each command, so it stands still in a
    /// script.
    pub(super) now: i64,
}

impl Keyspace {
    pub(super) fn entry(&mut self, key: &[u8]) -> Option<&mut Entry> {
        if self.entries.get(key)?.expires_at.is_some_and(|end| end < self.now) {
            self.entries.remove(key);
        }
        self.entries.get_mut(key)
    }

    /// Says whether the key was there.
    pub(super) fn remove(&mut self, key: &[u8]) -> bool {
        self.entry(key).is_some() && self.entries.remove(key).is_some()
    }

    pub(super) fn clear(&mut self) {
        self.entries.clear();
    }

    pub(super) fn string(&mut self, key: &[u8]) -> Reply<Option<Bytes>> {
        match self.entry(key).map(|entry| &entry.content) {
            None => Ok(None),
            Some(Content::String(text)) => Ok(Some(text.clone())),
            Some(Content::Hash(_)) => Err(wrong_type()),
        }
    }

    pub(super) fn set_string(&mut self, key: &Bytes, text: Bytes, expires_at: Option<i64>) {
        self.insert(key, Content::String(text), expires_at);
    }

    /// Lets `act` read or change a hash. An empty hash and an absent key are the same thing.
    pub(super) fn with_hash<T>(
        &mut self,
        key: &Bytes,
        act: impl FnOnce(&mut Hash) -> T,
    ) -> Reply<T> {
        let mut fresh = Hash::new();
        let hash = match self.entry(key).map(|entry| &mut entry.content) {
            None => &mut fresh,
            Some(Content::Hash(hash)) => hash,
            Some(Content::String(_)) => return Err(wrong_type()),
        };
        let result = act(hash);
        if hash.is_empty() {
            self.entries.remove(key);
        } else if !fresh.is_empty() {
            self.insert(key, Content::Hash(fresh), None);
        }
        Ok(result)
    }

    fn insert(&mut self, key: &Bytes, content: Content, expires_at: Option<i64>) {
        self.entries.insert(key.clone(), Entry { content, expires_at });
    }
}

fn wrong_type() -> Value {
    Value::error("WRONGTYPE Operation against a key holding the wrong kind of value")
}
