//! One connection's `MULTI` and `WATCH`.

use std::cell::Cell;
use std::rc::Rc;

use bytes::Bytes;

use super::Reply;
use super::commands::Data;
use crate::wire::resp::Value;

/// A command's name, in lower case, and its arguments.
pub(super) type Queued = (&'static str, Vec<Bytes>);

#[derive(Default)]
pub(super) struct Transaction {
    /// `Some` from `MULTI` until `EXEC` or `DISCARD`.
    queue: Option<Vec<Queued>>,
    has_error: bool,
    watched: Vec<Bytes>,
    /// The keyspace sets it when a watched key changes.
    is_stale: Rc<Cell<bool>>,
}

impl Transaction {
    pub(super) fn is_open(&self) -> bool {
        self.queue.is_some()
    }

    pub(super) fn open(&mut self) -> Reply {
        self.refuse_if_open("multi")?;
        self.queue = Some(Vec::new());
        Ok(Value::OK)
    }

    pub(super) fn queue(&mut self, data: &Data, name: &'static str, arguments: &[Bytes]) -> Reply {
        data.admit(name)?;
        self.queue.iter_mut().for_each(|queue| queue.push((name, arguments.to_vec())));
        Ok(super::status("QUEUED"))
    }

    /// A command was refused. If it was meant for the transaction, none of that will run.
    pub(super) fn note_error(&mut self) {
        self.has_error |= self.is_open();
    }

    pub(super) fn watch(&mut self, data: &Data, keys: &[Bytes]) -> Reply {
        self.refuse_if_open("watch")?;
        keys.iter().for_each(|key| data.keyspace.borrow_mut().watch(key, &self.is_stale));
        self.watched.extend_from_slice(keys);
        Ok(Value::OK)
    }

    pub(super) fn unwatch(&mut self) -> Reply {
        (self.watched, self.is_stale) = Default::default();
        Ok(Value::OK)
    }

    pub(super) fn discard(&mut self) -> Reply {
        self.end("DISCARD").map(|_| Value::OK)
    }

    /// The commands for `EXEC` to run, or `None` if a watched key has changed.
    pub(super) fn commit(&mut self, data: &Data) -> Reply<Option<Vec<Queued>>> {
        let Self { queue, has_error, watched, is_stale } = self.end("EXEC")?;
        let queue = queue.unwrap_or_default();
        // The server may have filled up or been demoted since they were queued.
        if let Some(Value::Error(why)) = queue.iter().find_map(|(name, _)| data.admit(name).err()) {
            let why = String::from_utf8_lossy(&why);
            return Err(Value::error(format!("EXECABORT Transaction discarded because of: {why}")));
        }
        if has_error {
            return Err(Value::error(
                "EXECABORT Transaction discarded because of previous errors.",
            ));
        }
        // Looking at a key removes it if it has ended, which is a change.
        watched.iter().for_each(|key| _ = data.keyspace.borrow_mut().entry(key));
        Ok(Some(queue).filter(|_| !is_stale.get()))
    }

    fn end(&mut self, command: &str) -> Reply<Self> {
        let ended = self.is_open().then(|| std::mem::take(self));
        ended.ok_or_else(|| Value::error(format!("ERR {command} without MULTI")))
    }

    fn refuse_if_open(&self, name: &str) -> Reply<()> {
        let refusal = || format!("ERR Command '{name}' not allowed inside a transaction");
        if self.is_open() { Err(Value::error(refusal())) } else { Ok(()) }
    }
}
