//! What is allowed on an external store, whose calls the history does not show.

use super::Grant;
use crate::judge::allowance::{Allowances, Kind};
use crate::judge::case::{Exchange, OPERATION_HOPS};
use crate::judge::time::{NEVER, Span, Time, span};
use crate::terms::{Database, HARNESS, ServerId};

impl Grant<'_> {
    /// A server that is held up in the middle of an operation keeps that operation's locks:
    /// 1. Server 1 locks a row, and is paused before it commits.
    /// 2. Server 2 asks for that row, and waits until server 1 resumes.
    ///
    /// `direct` has what faults did to each server. A fault on a link acts only on an operation.
    pub(super) fn for_unseen_calls(&mut self, direct: &[Allowances]) {
        if self.setup.pair.store != Database::External {
            return;
        }
        for (other, allowed) in (0..).zip(direct) {
            for delay in allowed.lasting(&[Kind::Slow, Kind::Paused], span(0, NEVER)) {
                let Span { from, to } = delay.during;
                let may_hold_locks = delay.kind == Kind::Slow || self.may_be_at_work(other, from);
                if ![HARNESS, self.server].contains(&other) && may_hold_locks {
                    self.for_delay(Kind::Slow, delay.cause, span(from, to + self.hop));
                }
            }
        }
    }

    /// Whether `server` can have been claiming, renewing or ending at `time`.
    fn may_be_at_work(&self, server: ServerId, time: Time) -> bool {
        let renews = self.setup.server(server).behaviour.renews;
        let is_at_work = |request: &Exchange<'_>| {
            let run = request.run.map(|run| &self.facts.runs[run]);
            let handler = run.map(|it| span(it.started.at, it.ended.map_or(NEVER, |end| end.at)));
            let served = span(request.sent.at, request.closed.at + OPERATION_HOPS * self.hop);
            match handler.filter(|handler| handler.contains(time)) {
                // A signal takes a moment, in which the handler may end.
                Some(handler) => renews || handler.to <= time + self.hop,
                None => served.contains(time),
            }
        };
        self.facts.requests.iter().filter(|request| request.server == server).any(is_at_work)
    }
}
