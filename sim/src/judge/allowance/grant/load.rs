//! What is allowed when the harness gives a server more work than it, or its store, can do.

use super::Grant;
use crate::judge::allowance::{Allowances, Cause, Kind};
use crate::judge::case::{Load, OPERATION_HOPS, Run, UNCROWDED};
use crate::judge::time::{NEVER, Spans, Time, Timeline, instant, micros, span, within};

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
        let crowded = self.first_queue(load);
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

    /// When requests first came faster than the server is sure to serve them, and queued. Those in the
    /// handler wait for the harness, and a queue at a low rate is the server's own doing.
    fn first_queue(&self, load: &Load<'_>) -> Option<Time> {
        let (facts, server) = (self.facts, self.server);
        let traffic = &facts.traffic[usize::from(server)];
        let runs = facts.runs.iter().filter(|run| facts.requests[run.request].server == server);
        let handled = |run: &Run<'_>| {
            span(run.started.at, run.ended.or(run.abandoned).unwrap_or(facts.end).at)
        };
        let in_handler = Timeline::new(runs.map(|run| (handled(run), ())));
        let is_queue = |&at: &Time| {
            let open = traffic.arrivals.until(at) - traffic.departures.until(at);
            traffic.arrivals.during(span(at - OPERATION_HOPS * self.hop, at)) > UNCROWDED
                && open - (in_handler.meeting(instant(at)).count() as i64) > UNCROWDED
        };
        let own = load.requests(facts).filter(|request| request.server == server);
        own.map(|request| request.sent.at).find(is_queue)
    }

    /// A back-off may be endless, and an overload is not.
    fn at_most_the_end(&self, time: Time) -> Time {
        if time < NEVER { time } else { self.facts.end.at }
    }

    /// A server that sheds load refuses a request without waiting for its own patience to run out.
    fn for_shedding(&mut self, limit: i64, allowed: &Allowances) {
        let (facts, server) = (self.facts, self.server);
        let traffic = &facts.traffic[usize::from(server)];
        let (starts, ends) = self.renewing_runs();
        let until = |times: &[Time], at| times.partition_point(|&time| time <= at) as i64;
        let delays = Spans::new(allowed.spans(Kind::DELAYS, span(0, NEVER)).collect());
        for &delay in delays.meeting(span(0, NEVER)) {
            // A run that renews its lease can have two calls under way, so it counts twice.
            let gone = traffic.departures.until(delay.from) + until(&ends, delay.from);
            let is_one_too_many =
                |&at: &Time| traffic.arrivals.until(at) + until(&starts, at) - gone > limit;
            let requests = within(&facts.requests, delay, |request| request.sent.at).iter();
            let arrivals = requests.filter(|it| it.server == server).map(|it| it.sent.at);
            let started = within(&starts, delay, |&at| at).iter().copied();
            let first = arrivals.chain(started).filter(is_one_too_many).min();
            let rest = first.map(|first| span(first, self.at_most_the_end(delay.to)));
            if let Some(rest) = rest
                && let Some(slow) = allowed.find(&[Kind::Slow, Kind::Paused], rest)
            {
                // The queue that built up takes a moment to clear.
                self.allow(
                    Kind::Overloaded,
                    slow.cause,
                    span(rest.from, rest.to + OPERATION_HOPS * self.hop),
                );
            }
        }
    }

    /// When the server's runs started, and when they were over, each in order, if it renews leases.
    fn renewing_runs(&self) -> (Vec<Time>, Vec<Time>) {
        let (facts, renews) = (self.facts, self.setup.server(self.server).behaviour.renews);
        let is_one = |run: &&Run<'_>| renews && facts.requests[run.request].server == self.server;
        let life = |run: &Run<'_>| {
            let ended = run.ended.or(run.abandoned).unwrap_or(facts.end);
            (run.started.at, ended.max(facts.requests[run.request].closed).at)
        };
        let (starts, mut ends): (_, Vec<_>) = facts.runs.iter().filter(is_one).map(life).unzip();
        ends.sort_unstable();
        (starts, ends)
    }
}
