//! The one wire-aware proxy between each server and each database, in both worlds.
//!
//! It tells store calls from notifier traffic by what they say, so a notifier fault leaves the
//! store alone even on a shared connection. It speaks no TLS, and closes a connection whose bytes
//! are neither protocol. To an external store it relays bytes, and reads none of them.

mod connections;
mod dialect;
mod forgery;
mod keys;
mod quote;
mod relay;
mod schedule;
mod session;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::time::Instant;

use self::connections::Connections;
use self::dialect::Scripts;
use self::keys::Keys;
use self::quote::Transcriber;
use self::schedule::Schedule;
use self::session::Session;
use crate::history::{FaultId, Recorder, RequestId, What};
use crate::terms::{Database, Fault, FaultKind, Pair, ServerId, Site};

/// No Valkey has this command. It is sent in the place of one that is to fail.
pub const REFUSED_COMMAND: &str = "REFUSED";

/// A server's connection, as the proxy holds it.
pub trait Link: AsyncRead + AsyncWrite + Unpin {
    /// Ends it so that the server sees a reset.
    fn reset(self);
}

impl Link for tokio::net::TcpStream {
    fn reset(self) {
        // At worst the server sees an ordinary close.
        let _ = self.set_zero_linger();
    }
}

impl Link for DuplexStream {
    fn reset(self) {}
}

/// A shared handle to one run's proxy. It needs a `LocalSet`.
#[derive(Clone)]
pub struct FaultLayer {
    recorder: Recorder,
    pair: Pair,
    keys: Rc<RefCell<Keys>>,
    transcriber: Rc<RefCell<Transcriber>>,
    latency: Rc<Cell<Duration>>,
    scripts: Scripts,
    schedule: Schedule,
    connections: Connections,
}

impl FaultLayer {
    /// A proxy with no faults yet.
    pub fn new(recorder: Recorder, pair: Pair) -> Self {
        Self {
            schedule: Schedule::new(recorder.clone()),
            recorder,
            pair,
            keys: Rc::default(),
            transcriber: Rc::default(),
            latency: Rc::default(),
            scripts: Scripts::default(),
            connections: Connections::default(),
        }
    }

    /// Serves one connection from `server` until it ends.
    pub async fn relay(
        &self,
        server: ServerId,
        database: Database,
        from_server: impl Link,
        to_database: impl Future<Output = io::Result<impl AsyncRead + AsyncWrite + Unpin>>,
    ) {
        self.recorder.record(What::Connected { server, database });
        let to_database = to_database.await.ok();
        relay::run(Session::new(self.clone(), server, database), from_server, to_database).await;
    }

    /// Keeps these passwords out of the statements that it records.
    pub fn hide(&self, secrets: &[String]) {
        self.transcriber.borrow_mut().secrets.extend_from_slice(secrets);
    }

    /// Records no statements.
    pub fn keep_no_transcript(&self) {
        self.transcriber.borrow_mut().is_off = true;
    }

    /// Delays every message to a database, as distance would.
    pub fn set_latency(&self, latency: Duration) {
        self.latency.set(latency);
    }

    /// Says that messages which name `identity` or `key` are about `request`'s key, unless an earlier
    /// request had it.
    pub fn introduce(&self, request: RequestId, identity: [u8; 32], key: &str) {
        self.keys.borrow_mut().introduce(request, identity, key);
    }

    /// Also looks for each key's own text, for subjects with a layout of their own.
    pub fn search_for_keys(&self) {
        self.keys.borrow_mut().search_for_text();
    }

    /// Sets a fault. One on a whole server or database only begins here: the caller carries it out.
    pub fn arm(&self, fault: Fault, key_of: Option<RequestId>) -> FaultId {
        self.schedule.arm(fault, key_of)
    }

    /// Has the connections to Postgres that are open now act as if their node had become a standby.
    pub fn demote_postgres_connections(&self) {
        self.schedule.demote_open_sessions();
    }

    /// Whether `server`'s store has been down or failing at any time from `since` until now.
    pub fn has_disturbed_store(&self, server: ServerId, since: Instant) -> bool {
        self.schedule.was_in_force(since, |fault| match fault.kind.site() {
            Site::Store => fault.targets(server) && fault.kind != FaultKind::ForgetScripts,
            Site::Database => fault.database == Some(self.pair.store),
            _ => false,
        })
    }

    /// Ends a fault, as soon as all that it holds has been let go.
    pub fn heal(&self, fault: FaultId) {
        self.schedule.heal(fault);
    }
}
