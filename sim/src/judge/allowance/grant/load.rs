//! What is allowed when the harness gives a server more work than it, or its store, can do.

use super::Grant;
use crate::judge::allowance::{Allowances, Cause, Kind};
use crate::judge::case::{Load, UNCROWDED};
use crate::judge::time::{NEVER, Spans, Time, micros, span};

impl Grant<'_> {
    pub(super) fn for_overload(&mut self) {
        let allowed = Allowances::new(&self.granted);
        self.facts.loads.iter().for_each(|load| self.for_load(load, &allowed));
        if let Some(limit) = self.setup.server(self.server).load.sheds_above {
            self.for_shedding(limit.into(), &allowed);
        }
    }

    /// The harness does not know how much a server can carry, so once a load has met a fault or made
    /// a queue, any one request may fail. `resumes` and `sheds-load` judge how many do.
    fn for_load(&mut self, load: &Load<'_>, allowed: &Allowances) {
        let traffic = &self.facts.traffic[usize::from(self.server)];
        let is_crowded =
            |&at: &Time| traffic.arrivals.until(at) - traffic.departures.until(at) > UNCROWDED;
        let own = load.requests(self.facts).filter(|request| request.server == self.server);
        let crowded = own.map(|request| request.sent.at).find(is_crowded);
        let set_back =
            allowed.extent(Kind::FAULTS, load.during).map(|it| it.from.max(load.during.from));
        let Some(from) = crowded.into_iter().chain(set_back).min() else { return };
        // Clients that hung up have left work behind, which ends by the store's deadline.
        let server = self.setup.server(self.server);
        let backlog = server.load.resumes_within.or(server.behaviour.store_deadline);
        let over = self.at_most_the_end(allowed.done_by(load.during.to, 0));
        let until = over + backlog.map_or(load.during.length(), micros);
        self.allow(Kind::Overloaded, Cause::Load, span(from, until));
    }

    /// A back-off may be endless, and an overload is not.
    fn at_most_the_end(&self, time: Time) -> Time {
        if time < NEVER { time } else { self.facts.end.at }
    }

    /// A server that sheds load refuses a request without waiting for its own patience to run out.
    fn for_shedding(&mut self, limit: i64, allowed: &Allowances) {
        let traffic = &self.facts.traffic[usize::from(self.server)];
        let server = self.server;
        let arrivals = self.facts.requests.iter().filter(|request| request.server == server);
        let delays = Spans::new(allowed.spans(Kind::DELAYS, span(0, NEVER)).collect());
        for &delay in delays.meeting(span(0, NEVER)) {
            let gone = traffic.departures.until(delay.from);
            let is_one_too_many =
                |&at: &Time| delay.contains(at) && traffic.arrivals.until(at) - gone > limit;
            let first = arrivals.clone().map(|request| request.sent.at).find(is_one_too_many);
            let rest = first.map(|first| span(first, self.at_most_the_end(delay.to)));
            if let Some(rest) = rest
                && let Some(slow) = allowed.find(&[Kind::Slow, Kind::Paused], rest)
            {
                // The queue that built up takes a moment to clear.
                self.allow(Kind::Overloaded, slow.cause, span(rest.from, rest.to + 16 * self.hop));
            }
        }
    }
}
