//! Keys, what they hold, and when they end. An ended key is removed when it is next looked at.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use bytes::Bytes;

use super::Reply;
use crate::wire::resp::Value;

/// Fields in the order that they were added, as in a small real hash.
pub(super) type Hash = Vec<(Bytes, Bytes)>;

#[derive(Clone, Debug)]
enum Content {
    String(Bytes),
    Hash(Hash),
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    content: Content,
    /// The last millisecond in which the key is still there.
    expires_at: Option<i64>,
}

impl Entry {
    pub(super) fn expires_at(&self) -> Option<i64> {
        self.expires_at
    }
}

#[derive(Debug, Default)]
pub(super) struct Keyspace {
    entries: BTreeMap<Bytes, Entry>,
    /// What a replica has that gets no more writes.
    copy: BTreeMap<Bytes, Entry>,
    /// The flags to set when a key next changes.
    watches: BTreeMap<Bytes, Vec<Weak<Cell<bool>>>>,
    /// Milliseconds since the Unix epoch. It is set before each command, so it stands still in a
    /// script.
    pub(super) now: i64,
}

impl Keyspace {
    pub(super) fn entry(&mut self, key: &[u8]) -> Option<&mut Entry> {
        if self.entries.get(key)?.expires_at.is_some_and(|end| end < self.now) {
            self.entries.remove(key);
            self.touch(key);
        }
        self.entries.get_mut(key)
    }

    /// Has `is_stale` set when `key` next changes.
    pub(super) fn watch(&mut self, key: &Bytes, is_stale: &Rc<Cell<bool>>) {
        // A key that ended before it was watched is no change.
        self.entry(key);
        let watches = self.watches.entry(key.clone()).or_default();
        watches.retain(|watch| watch.strong_count() > 0);
        watches.push(Rc::downgrade(is_stale));
    }

    fn touch(&mut self, key: &[u8]) {
        let watches = self.watches.remove(key).unwrap_or_default();
        watches.iter().filter_map(Weak::upgrade).for_each(|is_stale| is_stale.set(true));
    }

    /// Says whether the key was there.
    pub(super) fn set_end(&mut self, key: &[u8], end: Option<i64>) -> bool {
        let changed = self.entry(key).map(|entry| entry.expires_at = end);
        changed.inspect(|()| self.touch(key)).is_some()
    }

    /// Says whether the key was there.
    pub(super) fn remove(&mut self, key: &[u8]) -> bool {
        self.entry(key).is_some() && self.entries.remove(key).inspect(|_| self.touch(key)).is_some()
    }

    pub(super) fn clear(&mut self) {
        std::mem::take(&mut self.entries).keys().for_each(|key| self.touch(key));
    }

    pub(super) fn keep_copy(&mut self) {
        self.copy = self.entries.clone();
    }

    pub(super) fn go_back_to_copy(&mut self) {
        self.clear();
        self.entries = std::mem::take(&mut self.copy);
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

    /// An empty hash and an absent key are the same thing.
    pub(super) fn hash(&mut self, key: &[u8]) -> Reply<&[(Bytes, Bytes)]> {
        match self.entry(key).map(|entry| &entry.content) {
            None => Ok(&[]),
            Some(Content::Hash(hash)) => Ok(hash),
            Some(Content::String(_)) => Err(wrong_type()),
        }
    }

    /// Lets `act` write to a hash, which counts as a change even if it writes what was there.
    pub(super) fn write_hash<T>(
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
        self.touch(key);
        Ok(result)
    }

    fn insert(&mut self, key: &Bytes, content: Content, expires_at: Option<i64>) {
        self.entries.insert(key.clone(), Entry { content, expires_at });
        self.touch(key);
    }
}

fn wrong_type() -> Value {
    Value::error("WRONGTYPE Operation against a key holding the wrong kind of value")
}
