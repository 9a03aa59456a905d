//! A Valkey that speaks RESP2 and RESP3 and runs real Lua 5.1.
//!
//! It has strings, hashes, expiry, scripts, transactions and publish/subscribe, in one database and
//! with no password. It has no other types, patterns or eviction, and answers what it lacks as an
//! unknown command. Differential tests hold it to a real server.

mod cjson;
mod commands;
mod hashes;
mod in_memory;
mod keyspace;
mod scripts;
mod session;
mod strings;
mod transaction;

use std::cell::RefCell;
use std::rc::Rc;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite};

use self::commands::Data;
use self::in_memory::{Hosted, HostingSession};
use self::scripts::Scripts;
use self::session::ValkeySession;
use crate::subject::{InMemory, remarks};
use crate::wire::resp::Value;

/// A simulated Valkey server. Clones share it.
///
/// Its clock is that of the one runtime on which all its connections must be served.
#[derive(Clone, Default)]
pub struct Server {
    data: Rc<Data>,
    scripts: Rc<RefCell<Scripts>>,
    hosted: Option<Rc<Hosted>>,
}

impl Server {
    /// A running server with no keys.
    pub fn new() -> Self {
        Self::default()
    }

    /// One that also stands in front of whatever `in_memory` makes. It needs a `LocalSet`.
    pub fn hosting(in_memory: &InMemory) -> Self {
        let server = Self::new();
        Self { hosted: Hosted::start(in_memory, &server.data), ..server }
    }

    /// Serves one connection to its end. A stopped server drops it at once.
    pub async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let Some(line) = self.data.switchboard.connect() else { return };
        let session = ValkeySession::new(&line, self);
        match &self.hosted {
            Some(hosted) => line.serve(HostingSession::new(session, &line, hosted), stream).await,
            None => line.serve(session, stream).await,
        }
    }

    /// Closes every connection without a word, and forgets the scripts.
    pub fn stop(&self) {
        self.data.switchboard.stop();
        self.scripts.borrow_mut().flush();
    }

    /// Takes connections again. Keys are as they were, and went on ageing meanwhile.
    pub fn start(&self) {
        self.data.switchboard.start();
    }

    /// Forgets every key, whether running or stopped.
    pub fn lose_data(&self) {
        self.data.keyspace.borrow_mut().clear();
        self.hosted.iter().for_each(|hosted| hosted.lose_data());
    }

    /// Puts it at `maxmemory` with `noeviction`, or makes room again.
    pub fn set_full(&self, is_full: bool) {
        self.data.is_full.set(is_full);
    }

    /// Leaves the open connections on a replica that is never behind. New ones reach the primary.
    pub fn fail_over(&self) {
        self.data.switchboard.fail_over();
    }

    /// Has the replica get no more writes. A store that is hosted here has none, and loses nothing.
    pub fn detach_replica(&self) {
        self.data.keyspace.borrow_mut().keep_copy();
    }

    /// Fails over to that replica.
    pub fn promote_replica(&self) {
        self.data.keyspace.borrow_mut().go_back_to_copy();
        self.fail_over();
    }

    /// How many connections are open.
    pub fn connections(&self) -> usize {
        self.data.switchboard.connections()
    }
}

/// A command's reply. `Err` holds an error reply, so that `?` can give it.
type Reply<T = Value> = Result<T, Value>;

fn integer(argument: &[u8]) -> Reply<i64> {
    let is_canonical = !matches!(argument, [b'+', ..] | [b'0', _, ..] | [b'-', b'0', ..]);
    let number = str::from_utf8(argument).ok().and_then(|text| text.parse().ok());
    let number = number.filter(|_| is_canonical);
    number.ok_or_else(|| Value::error("ERR value is not an integer or out of range"))
}

/// Tells the author of a failing test, unless this is the fault layer's way to have a command fail.
fn lacks(command: &[u8]) {
    if command != crate::faults::REFUSED_COMMAND.as_bytes() {
        remarks::add(|| format!("the simulated Valkey has no `{}`", command.escape_ascii()));
    }
}

fn status(text: &'static str) -> Value {
    Value::Simple(Bytes::from_static(text.as_bytes()))
}

fn syntax_error() -> Value {
    Value::error("ERR syntax error")
}
