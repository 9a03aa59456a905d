//! What keeps a fault from ending while it still has a message in hand.

use tokio::time::Instant;

use super::{Act, Schedule};
use crate::history::{About, What};
use crate::terms::{FaultKind, ServerId};

/// A fault's grip on one message. The fault does not end while one exists.
pub struct Hold {
    pub(super) schedule: Schedule,
    pub act: Act,
    pub until: Option<Instant>,
}

impl Hold {
    pub fn is_over(&self) -> bool {
        !self.schedule.is_active(self.act.fault)
            || self.until.is_some_and(|until| until <= Instant::now())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let injection = &mut self.schedule.state.borrow_mut().faults[self.act.fault as usize];
        injection.holds -= 1;
        self.schedule.end_if_drained(injection, self.act.fault);
    }
}

/// A fault's turn, taken for a message that may turn out not to be of the fault's kind. Unless it
/// is confirmed, the turn is given back.
pub struct Reservation {
    /// Whether `nth` and `times` let the fault act in this turn.
    pub acts: bool,
    hold: Hold,
    is_confirmed: bool,
}

impl Reservation {
    pub(super) fn new(hold: Hold, acts: bool) -> Self {
        Self { acts, hold, is_confirmed: false }
    }

    pub fn kind(&self) -> FaultKind {
        self.hold.act.kind
    }

    /// Uses the turn up. If the fault acts in it, records the hit and gives a hold on the message.
    pub fn confirm(mut self, server: ServerId, about: About) -> Option<Hold> {
        self.is_confirmed = true;
        let Hold { schedule, act, .. } = &self.hold;
        self.acts.then(|| {
            schedule.recorder.record(What::FaultHit { fault: act.fault, server, about });
            schedule.hold(*act, None)
        })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if !self.is_confirmed {
            self.hold.schedule.state.borrow_mut().faults[self.hold.act.fault as usize].seen -= 1;
        }
    }
}
