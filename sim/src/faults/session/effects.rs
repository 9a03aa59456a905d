//! Faults on what only the database can show: whether a script, a function or a transaction writes
//! or announces. A fault that finds nothing to act on has no hit, and keeps its turn.

use super::{Exchange, Holds, Session};
use crate::faults::dialect::{Announces, Conditions, Effects, Role};
use crate::history::{About, CallId, What};
use crate::terms::{Fault, FaultKind, Site};

/// A commit that announces, and that has not been sent.
pub(super) struct PausedCommit {
    holds: Holds,
    fails: bool,
}

fn is_on_writes(kind: FaultKind) -> bool {
    matches!(kind, FaultKind::RefuseWrites | FaultKind::SerializationFailure)
}

fn is_on_announcements(fault: &Fault) -> bool {
    fault.kind.site() == Site::Publisher
}

impl Session {
    /// Sets up, as a request leaves, the faults that will act if it writes or announces.
    pub(super) fn reserve_faults(&self, exchange: &mut Exchange, conditions: &mut Conditions) {
        let schedule = &self.layer.schedule;
        let (is_call, announces) = (exchange.role == Role::Call, exchange.announces);
        exchange.reservations = schedule.reserve(self.server, |fault| {
            (is_call && is_on_writes(fault.kind))
                || (announces == Announces::InScript && is_on_announcements(fault))
        });
        for reservation in &exchange.reservations {
            conditions.watches_writes |= is_on_writes(reservation.kind());
            if reservation.acts {
                conditions.impose(reservation.kind());
            }
        }
        conditions.pauses_announcing_commits = announces == Announces::AtCommit
            && schedule.is_in_force(self.server, is_on_announcements);
    }

    /// Records what the oldest open request turned out to do, and the faults that hit it.
    pub(super) fn observe(&mut self, effects: Effects) {
        let within = self.committing_call();
        if effects.met_replica || effects.was_refused && within.is_some() && self.is_on_standby() {
            self.note_stale_use();
        }
        let Some(exchange) = self.open.front_mut() else { return };
        exchange.was_refused |= effects.was_refused;
        exchange.may_have_written |= effects.may_have_written;
        let announced = !effects.announced.is_empty();
        if !announced && !effects.tried_to_write {
            return;
        }
        let (server, key) = (self.server, exchange.about);
        for about in effects.announced {
            self.layer.recorder.record(What::Announced { server, about: about.or(key), within });
        }
        let is_met = |kind| if is_on_writes(kind) { effects.tried_to_write } else { announced };
        for reservation in exchange.reservations.extract_if(.., |it| is_met(it.kind())) {
            let hold = reservation.confirm(server, key);
            // A script cannot be stopped half way, so what hangs is its reply.
            let hang = hold.filter(|hold| hold.act.kind == FaultKind::HangPublish);
            hang.into_iter().for_each(|hold| exchange.reply_holds.push(hold));
        }
    }

    /// Sends what has been forwarded, and lets publisher faults act before a commit that announces.
    pub(super) fn write_to_database(&mut self) {
        loop {
            if let Some(commit) = self.paused_commit.take_if(|commit| commit.holds.are_over()) {
                self.dialect.resume(commit.fails);
            }
            let Some(about) = self.dialect.write(&mut self.to_database) else { return };
            self.paused_commit = Some(self.pause_commit(about));
        }
    }

    fn pause_commit(&self, about: About) -> PausedCommit {
        let (server, schedule) = (self.server, &self.layer.schedule);
        self.record(What::Announced { server, about, within: self.committing_call() });
        let mut commit = PausedCommit { holds: Holds::default(), fails: false };
        for act in schedule.acting(server, about, is_on_announcements) {
            match act.kind {
                FaultKind::HangPublish => commit.holds.push(schedule.hold(act, None)),
                _ => commit.fails = true,
            }
        }
        commit
    }

    /// The store call that the database is working on, if it is one.
    fn committing_call(&self) -> Option<CallId> {
        self.open.front()?.calls.clone().next()
    }
}
