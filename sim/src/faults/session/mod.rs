//! One proxied connection, with no I/O: the messages on their way, and what holds them up.
//!
//! A connection keeps its order, so a held call or reply holds all that follows it. Only
//! notifications can be taken out of line.

mod effects;
mod listener;
mod queues;
mod replies;
mod requests;

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;
use std::task::Waker;

use bytes::BytesMut;
use tokio::time::Instant;

use self::effects::PausedCommit;
use self::queues::{Delivery, Exchange, Holds, Undelivered, Unsent};
use super::FaultLayer;
use super::connections::Status;
use super::dialect::{self, Dialect};
use super::schedule::{Act, Reservation, SessionId};
use crate::history::{CallId, Fate, What};
use crate::terms::{Database, ServerId};

/// Past this many bytes or messages on their way to one side, the other side is not read.
const MAX_BUFFERED_BYTES: usize = 4 << 20;
const MAX_BUFFERED_MESSAGES: usize = 4_096;

/// How the server's connection is to end, once what is left for it has been written.
#[derive(Clone, Copy)]
pub enum Ending {
    Close,
    /// The server sees a close, while the proxy goes on reading. A pool may not look at an idle
    /// connection until it next needs it, and this shows when that is.
    HalfClose,
    Reset,
}

pub struct Session {
    pub to_server: BytesMut,
    pub to_database: BytesMut,
    pub ending: Option<Ending>,
    layer: FaultLayer,
    id: SessionId,
    server: ServerId,
    database: Database,
    is_store: bool,
    dialect: Box<dyn Dialect>,
    /// Read from the server, and not yet sent on.
    unsent: VecDeque<Unsent>,
    /// Sent on, and not yet answered in full.
    open: VecDeque<Exchange>,
    paused_commit: Option<PausedCommit>,
    /// Those of the commands that wait for `EXEC`.
    queued_reservations: Vec<Reservation>,
    /// Read from the database, and not yet handed over.
    replies: VecDeque<Undelivered>,
    /// Notifications that were taken out of line.
    set_aside: Vec<Undelivered>,
    /// Faults that will strike again, and when.
    alarms: Vec<(Instant, Act)>,
    is_listening: bool,
    is_half_open: bool,
    is_known_stale: bool,
    has_database: bool,
    /// Whether the history still counts it among the database's connections.
    is_counted: bool,
    status: Rc<Cell<Status>>,
}

impl Session {
    pub fn new(layer: FaultLayer, server: ServerId, database: Database) -> Self {
        Self {
            to_server: BytesMut::new(),
            to_database: BytesMut::new(),
            ending: None,
            id: layer.schedule.next_session(),
            server,
            database,
            is_store: layer.pair.store == database,
            dialect: dialect::of(database, &layer.scripts),
            status: layer.connections.add(server, database),
            layer,
            unsent: VecDeque::new(),
            open: VecDeque::new(),
            paused_commit: None,
            queued_reservations: Vec::new(),
            replies: VecDeque::new(),
            set_aside: Vec::new(),
            alarms: Vec::new(),
            is_listening: false,
            is_half_open: false,
            is_known_stale: false,
            has_database: true,
            is_counted: true,
        }
    }

    pub fn wake_on_faults(&self, waker: Waker) {
        self.layer.schedule.watch(self.id, Some(waker));
    }

    /// Does all that has become due.
    pub fn advance(&mut self) {
        self.send_requests();
        self.hand_over_replies();
        if self.is_on_standby() {
            self.set_listening(false);
        }
        if self.is_listening {
            self.suffer_strikes();
            self.hand_over_replies();
        }
        // A healed fault lets go even of what another keeps queued, or the history would show it in
        // force while new calls get through.
        let requests = self.unsent.iter_mut().skip(1).map(|request| &mut request.holds);
        let replies = self.replies.iter_mut().skip(1).map(|reply| &mut reply.holds);
        requests.chain(replies).for_each(|holds| _ = holds.are_over());
        if !self.has_database && !self.is_half_open && self.replies.is_empty() {
            self.end(Ending::HalfClose);
        }
        // What a fault still holds after the server has gone is on the network, not in the database.
        if self.ending.is_some() && self.open.is_empty() {
            self.stop_counting();
        }
        self.publish_status();
    }

    fn publish_status(&self) {
        let is_open = self.ending.is_none();
        let works = is_open && self.has_database && !self.is_half_open && !self.is_known_stale;
        let has_requests = !self.unsent.is_empty() || !self.open.is_empty();
        let has_replies = !self.replies.is_empty() || !self.set_aside.is_empty();
        let has_faults = !self.alarms.is_empty()
            || self.paused_commit.is_some()
            || !self.queued_reservations.is_empty();
        let is_idle = works && !has_requests && !has_replies && !has_faults;
        self.status.update(|old| Status {
            is_listening: self.is_listening,
            is_open,
            is_idle,
            ..old
        });
    }

    /// Whether a failover of Postgres has left it on a node that takes no writes, and that passes on
    /// no notifications. Valkey's failovers are real, and need no imitation.
    fn is_on_standby(&self) -> bool {
        self.database == Database::Postgres && self.layer.schedule.is_demoted(self.id)
    }

    fn stop_counting(&mut self) {
        if std::mem::take(&mut self.is_counted) {
            self.record(What::ConnectionEnded { server: self.server, database: self.database });
        }
    }

    /// When something will next become due by itself.
    pub fn next_due(&self) -> Option<Instant> {
        let request = self.unsent.front().map(|request| &request.holds);
        let replies = self.replies.front().into_iter().chain(&self.set_aside);
        let holds = request.into_iter().chain(replies.map(|reply| &reply.holds));
        let releases = holds.filter_map(Holds::next_release);
        let arrival = self.unsent.front().and_then(|request| request.arrives);
        releases.chain(arrival).chain(self.alarms.iter().map(|&(at, _)| at)).min()
    }

    pub fn accepts_requests(&self) -> bool {
        self.to_database.len() < MAX_BUFFERED_BYTES && self.unsent.len() < MAX_BUFFERED_MESSAGES
    }

    pub fn accepts_replies(&self) -> bool {
        self.to_server.len() < MAX_BUFFERED_BYTES
            && self.replies.len() + self.set_aside.len() < MAX_BUFFERED_MESSAGES
    }

    pub fn has_nothing_to_send(&self) -> bool {
        self.unsent.is_empty() && !self.dialect.has_more_to_write() && self.to_database.is_empty()
    }

    /// Requests that are on their way still arrive after their server has gone, as on a real network.
    pub fn needs_database(&self) -> bool {
        let has_work_under_way = !self.has_nothing_to_send() || !self.open.is_empty();
        !self.is_half_open && (self.ending.is_none() || has_work_under_way)
    }

    pub fn server_is_gone(&mut self) {
        self.end(Ending::Close);
        self.to_server.clear();
        // A store that is behind has not read these yet, and never will.
        let unread = self.unsent.iter().position(|request| !request.turns.is_empty());
        for request in self.unsent.split_off(unread.unwrap_or(self.unsent.len())) {
            self.end_calls(request.exchange.calls, Fate::Discarded);
        }
    }

    pub fn database_is_gone(&mut self) {
        self.has_database = false;
        self.stop_counting();
        self.to_database.clear();
        self.paused_commit = None;
        self.queued_reservations.clear();
        while let Some(exchange) = self.open.pop_front() {
            self.end_calls(exchange.calls, Fate::ReplyLost);
        }
        self.discard_requests();
    }

    /// The server gets what has been handed over, and nothing more.
    fn end(&mut self, ending: Ending) {
        self.ending.get_or_insert(ending);
        self.lose_replies();
    }

    fn lose_replies(&mut self) {
        self.set_listening(false);
        self.set_aside.clear();
        while let Some(reply) = self.replies.pop_front() {
            if let Delivery::CallsEnd(calls, _) = reply.delivery {
                self.end_calls(calls, Fate::ReplyLost);
            }
        }
    }

    fn discard_requests(&mut self) {
        while let Some(request) = self.unsent.pop_front() {
            self.end_calls(request.exchange.calls, Fate::Discarded);
        }
    }

    fn end_calls(&self, calls: Range<CallId>, fate: Fate) {
        calls.for_each(|call| self.record(What::CallEnded { call, fate }));
    }

    fn record(&self, what: What) {
        self.layer.recorder.record(what);
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.layer.schedule.watch(self.id, None);
    }
}
