//! One proxied connection, with no I/O: the messages on their way, and what holds them up.
//!
//! A connection keeps its order, so a held call or reply holds all that follows it. Only
//! notifications can be taken out of line.

mod asks;
mod listener;
mod replies;

use std::collections::VecDeque;
use std::task::Waker;

use bytes::{Bytes, BytesMut};
use tokio::time::Instant;

use super::FaultLayer;
use super::dialect::{self, Dialect, Refusal, Role};
use super::schedule::{Act, Hold, SessionId};
use crate::history::{About, CallId, Fate, What};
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
    asks: VecDeque<(Parcel, Exchange)>,
    /// Sent on, and not yet answered in full.
    open: VecDeque<Exchange>,
    /// Read from the database, and not yet handed over.
    replies: VecDeque<(Parcel, Delivery)>,
    /// Notifications that were taken out of line.
    set_aside: Vec<(Parcel, Delivery)>,
    /// Faults that will strike again, and when.
    alarms: Vec<(Instant, Act)>,
    is_listening: bool,
    is_half_open: bool,
    has_database: bool,
}

/// A message, and whatever holds it.
struct Parcel {
    bytes: Bytes,
    holds: Vec<Hold>,
}

impl Parcel {
    fn is_free(&mut self) -> bool {
        self.holds.retain(|hold| !hold.is_over());
        self.holds.is_empty()
    }
}

/// What is known of an ask until it has been answered.
#[derive(Default)]
struct Exchange {
    role: Role,
    about: About,
    call: Option<CallId>,
    is_closed: bool,
    refusal: Option<Refusal>,
    /// Its connection is cut: in place of the ask while it is queued, or else of its reply.
    is_cut: bool,
    has_reply: bool,
    has_failed: bool,
}

/// What it means that a message reaches the server.
enum Delivery {
    Nothing,
    CallEnds(CallId, Fate),
    Listening(bool),
    Notification { about: About, count: u32, forged: bool },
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
            layer,
            dialect: dialect::of(database),
            asks: VecDeque::new(),
            open: VecDeque::new(),
            replies: VecDeque::new(),
            set_aside: Vec::new(),
            alarms: Vec::new(),
            is_listening: false,
            is_half_open: false,
            has_database: true,
        }
    }

    pub fn wake_on_faults(&self, waker: Waker) {
        self.layer.schedule.watch(self.id, Some(waker));
    }

    /// Does all that has become due.
    pub fn advance(&mut self) {
        self.send_asks();
        self.hand_over_replies();
        if self.is_listening {
            self.suffer_strikes();
            self.hand_over_replies();
        }
        // A healed fault lets go even of what another keeps queued, or the history would show it in
        // force while new calls get through.
        let asks = self.asks.iter_mut().map(|(parcel, _)| parcel);
        let queued = asks.skip(1).chain(self.replies.iter_mut().skip(1).map(|(parcel, _)| parcel));
        queued.for_each(|parcel| _ = parcel.is_free());
        if !self.has_database && !self.is_half_open && self.replies.is_empty() {
            self.end(Ending::HalfClose);
        }
    }

    /// When something will next become due by itself.
    pub fn next_due(&self) -> Option<Instant> {
        let fronts = self
            .asks
            .front()
            .map(|(parcel, _)| parcel)
            .into_iter()
            .chain(self.replies.front().map(|(parcel, _)| parcel));
        let parcels = fronts.chain(self.set_aside.iter().map(|(parcel, _)| parcel));
        let releases = parcels.flat_map(|parcel| &parcel.holds).filter_map(|hold| hold.until);
        releases.chain(self.alarms.iter().map(|&(at, _)| at)).min()
    }

    pub fn accepts_asks(&self) -> bool {
        self.to_database.len() < MAX_BUFFERED_BYTES && self.asks.len() < MAX_BUFFERED_MESSAGES
    }

    pub fn accepts_replies(&self) -> bool {
        self.to_server.len() < MAX_BUFFERED_BYTES
            && self.replies.len() + self.set_aside.len() < MAX_BUFFERED_MESSAGES
    }

    pub fn has_nothing_to_ask(&self) -> bool {
        self.asks.is_empty() && self.to_database.is_empty()
    }

    /// Calls that are on their way still arrive after their server has gone, as on a real network.
    pub fn needs_database(&self) -> bool {
        let has_calls_under_way =
            !self.has_nothing_to_ask() || self.open.iter().any(|exchange| exchange.call.is_some());
        !self.is_half_open && (self.ending.is_none() || has_calls_under_way)
    }

    pub fn server_is_gone(&mut self) {
        self.end(Ending::Close);
        self.to_server.clear();
    }

    pub fn database_is_gone(&mut self) {
        self.has_database = false;
        self.to_database.clear();
        while let Some(exchange) = self.open.pop_front() {
            self.end_call(exchange.call, Fate::ReplyLost);
        }
        self.discard_asks();
    }

    /// The server gets what has been handed over, and nothing more.
    fn end(&mut self, ending: Ending) {
        self.ending.get_or_insert(ending);
        self.lose_replies();
    }

    fn lose_replies(&mut self) {
        self.set_listening(false);
        self.set_aside.clear();
        while let Some((_parcel, delivery)) = self.replies.pop_front() {
            if let Delivery::CallEnds(call, _) = delivery {
                self.end_call(Some(call), Fate::ReplyLost);
            }
        }
    }

    fn discard_asks(&mut self) {
        while let Some((_parcel, exchange)) = self.asks.pop_front() {
            self.end_call(exchange.call, Fate::Discarded);
        }
    }

    fn end_call(&self, call: Option<CallId>, fate: Fate) {
        if let Some(call) = call {
            self.record(What::CallEnded { call, fate });
        }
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
