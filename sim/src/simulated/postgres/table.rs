//! The table of keys. Each method does what the statement of its name in `sql/` does.

use std::collections::BTreeMap;
use std::ops::Bound;

use bytes::Bytes;

/// Microseconds since the Unix epoch, as fine as `timestamptz`.
pub(super) type Timestamp = i64;

/// When a lease and its key end.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ends {
    pub(super) lease: Timestamp,
    pub(super) key: Timestamp,
}

#[derive(Clone, Debug)]
pub(super) struct Response {
    pub(super) status: i16,
    pub(super) headers: Bytes,
    pub(super) body: Bytes,
}

#[derive(Clone, Debug)]
pub(super) struct Row {
    pub(super) fingerprint: Bytes,
    pub(super) response: Option<Response>,
    token: Option<Bytes>,
    ends: Ends,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Table(BTreeMap<Bytes, Row>);

impl Table {
    /// Returns the row that stood in the way, if one did.
    pub(super) fn claim(
        &mut self,
        identity: &Bytes,
        fingerprint: &Bytes,
        token: &Bytes,
        ends: Ends,
        now: Timestamp,
    ) -> Option<&Row> {
        let is_free = |row: &Row| {
            let may_take_over = |holder: &Bytes| {
                row.fingerprint == fingerprint && (holder == token || row.ends.lease <= now)
            };
            row.ends.key <= now || row.token.as_ref().is_some_and(may_take_over)
        };
        if !self.0.get(identity).is_none_or(is_free) {
            return self.0.get(identity);
        }
        let row = Row {
            fingerprint: fingerprint.clone(),
            response: None,
            token: Some(token.clone()),
            ends,
        };
        self.0.insert(identity.clone(), row);
        None
    }

    pub(super) fn complete(
        &mut self,
        identity: &Bytes,
        token: &Bytes,
        response: Response,
        now: Timestamp,
    ) -> bool {
        let complete = |row: &mut Row| (row.token, row.response) = (None, Some(response));
        self.held(identity, token, now).map(complete).is_some()
    }

    pub(super) fn release(&mut self, identity: &Bytes, token: &Bytes, now: Timestamp) -> bool {
        self.held(identity, token, now).is_some() && self.0.remove(identity).is_some()
    }

    pub(super) fn renew(
        &mut self,
        identity: &Bytes,
        token: &Bytes,
        ends: Ends,
        now: Timestamp,
    ) -> bool {
        self.held(identity, token, now).map(|row| row.ends = ends).is_some()
    }

    /// Returns the identities that it deleted.
    pub(super) fn delete_expired(
        &mut self,
        after: &Bytes,
        limit: usize,
        now: Timestamp,
    ) -> Vec<Bytes> {
        let later = (Bound::Excluded(after.clone()), Bound::Unbounded);
        let ended = self.0.extract_if(later, |_, row| row.ends.key <= now);
        ended.take(limit).map(|(identity, _)| identity).collect()
    }

    fn held(&mut self, identity: &Bytes, token: &Bytes, now: Timestamp) -> Option<&mut Row> {
        let row = self.0.get_mut(identity)?;
        (row.token.as_ref() == Some(token) && row.ends.key > now).then_some(row)
    }
}
