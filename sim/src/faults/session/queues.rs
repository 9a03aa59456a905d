//! What a session's queues hold.

use std::ops::Range;

use bytes::Bytes;
use tokio::time::Instant;

use crate::faults::dialect::{Announces, Conditions, Role};
use crate::faults::schedule::{Act, Hold, Reservation, Schedule};
use crate::history::{About, CallId, Fate};
use crate::terms::FaultKind;

/// A request that has not been sent on.
pub struct Unsent {
    pub exchange: Exchange,
    /// When it has covered the distance to the database, if there is one.
    pub arrives: Option<Instant>,
    /// The stores of limited capacity that it has yet to queue for, and when it was sent. Only the
    /// first call of each connection queues, so a store serves its connections in turn.
    pub turns: Vec<(Act, Instant)>,
    pub holds: Holds,
    pub conditions: Conditions,
}

impl Unsent {
    /// Lets go of all that is over, and says whether it can be sent.
    pub fn is_due(&mut self, schedule: &Schedule) -> bool {
        for (act, sent) in self.turns.drain(..) {
            self.holds.push(schedule.take_turn(act, sent, self.exchange.calls.len().max(1) as u32));
        }
        self.arrives.take_if(|arrives| *arrives <= Instant::now());
        self.holds.are_over() && self.arrives.is_none()
    }
}

/// What is known of a request until it has been answered.
#[derive(Default)]
pub struct Exchange {
    pub role: Role,
    pub about: About,
    pub announces: Announces,
    /// One for each key, if it is a store call.
    pub calls: Range<CallId>,
    /// The index of the event under which the transcript has it.
    pub quoted_at: Option<usize>,
    pub is_closed: bool,
    /// The faults that will act if it turns out to write or announce.
    pub reservations: Vec<Reservation>,
    /// These will hold the next frame of its reply.
    pub reply_holds: Holds,
    /// Its connection is cut: in place of the request while it is queued, or else of its reply.
    pub is_cut: bool,
    pub has_reply: bool,
    pub has_failed: bool,
    pub was_refused: bool,
    pub may_have_written: bool,
}

/// Something from the database that has not been handed to the server.
pub struct Undelivered {
    pub bytes: Bytes,
    pub holds: Holds,
    pub delivery: Delivery,
}

/// What it means that a message reaches the server.
pub enum Delivery {
    Nothing,
    CallsEnd(Range<CallId>, Fate),
    Listening(bool),
    Notification { about: About, count: u32, forged: bool },
}

/// The faults that hold one message.
#[derive(Default)]
pub struct Holds(Vec<Hold>);

impl Holds {
    pub fn push(&mut self, hold: Hold) {
        self.0.push(hold);
    }

    /// Lets go of those that are over, and says whether that was all.
    pub fn are_over(&mut self) -> bool {
        self.0.retain(|hold| !hold.is_over());
        self.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn next_release(&self) -> Option<Instant> {
        self.0.iter().filter_map(|hold| hold.until).min()
    }

    pub fn has(&self, kind: FaultKind) -> bool {
        self.0.iter().any(|hold| hold.act.kind == kind)
    }

    pub fn release(&mut self, kind: FaultKind) {
        self.0.retain(|hold| hold.act.kind != kind);
    }
}
