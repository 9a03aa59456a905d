//! One history, arranged for questioning: its facts, each server's troubles, and what is allowed for.

mod disturbance;
mod facts;
mod notifier;
mod outcome;
pub(super) mod protocol;

pub(super) use disturbance::{Trouble, Troubles};
pub(super) use facts::{Call, Closing, Exchange, Facts, Injection, Run, Traffic};
pub(super) use outcome::{Outcome, is_marked};

use super::time::{Moment, Ms, Span, Time, micros, span, within};
use crate::history::{About, Fate, History, Setup};
use crate::profile::{Behaviour, InFlight, Layout};
use crate::terms::{FaultKind, HARNESS, ServerId};

/// The hops in one errand to the store: getting there and back, with a new connection, its
/// handshake, a prepare or a script load, and a second call.
const TRIP_HOPS: Time = 16;
/// This many requests at once need not queue. Each further one may cost the others half a hop.
const UNCROWDED: i64 = 4;
const MAX_CROWD: i64 = 4_096;

/// What the rules may ask about a run.
pub(super) struct Case<'a> {
    pub setup: &'a Setup,
    pub facts: Facts<'a>,
    pub end: Moment,
    pub lease: Time,
    pub ttl: Time,
    pub hop: Time,
    /// How far a timer or a stored time can be off.
    pub drift: Time,
    /// When the store may have lost its data.
    pub wipes: Vec<Span>,
    /// Whether the history shows store calls at all.
    pub sees_calls: bool,
    troubles: Vec<Troubles>,
}

impl<'a> Case<'a> {
    pub fn new(history: &'a History) -> Self {
        let setup = &history.setup;
        let at = history.events.last().map_or(0, |last| micros(last.at));
        let end = Moment { at, event: history.events.len().saturating_sub(1) };
        let mut facts = Facts::gather(history, end);
        outcome::classify(&mut facts, setup);
        let grain = setup.servers.iter().map(|server| micros(server.behaviour.clock_grain)).max();
        let is_wipe = |fault: &&Injection<'_>| {
            fault.plan.kind == FaultKind::WipeDatabase
                && fault.plan.database.is_none_or(|it| it == setup.pair.store)
        };
        let wipes = facts.faults.iter().filter(is_wipe);
        Self {
            setup,
            end,
            lease: micros(setup.settings.lease),
            ttl: micros(setup.settings.ttl),
            hop: micros(setup.precision.hop),
            drift: micros(setup.precision.clock) + grain.unwrap_or(0),
            wipes: wipes.filter_map(|wipe| Some(span(wipe.hits.first()?.at, wipe.ended))).collect(),
            sees_calls: facts.traffic.iter().any(|traffic| !traffic.calls.is_empty()),
            troubles: disturbance::survey(&facts, setup),
            facts,
        }
    }

    /// The fleet, without the harness.
    pub fn servers(&self) -> impl Iterator<Item = ServerId> + use<> {
        1..=ServerId::try_from(self.setup.servers.len()).unwrap_or(ServerId::MAX)
    }

    pub fn behaviour(&self, server: ServerId) -> &'a Behaviour {
        &self.setup.server(server).behaviour
    }

    pub fn is_reference(&self, server: ServerId) -> bool {
        self.setup.server(server).is_reference
    }

    pub fn troubles(&self, server: ServerId) -> &Troubles {
        &self.troubles[usize::from(server)]
    }

    pub fn traffic(&self, server: ServerId) -> &Traffic<'a> {
        &self.facts.traffic[usize::from(server)]
    }

    /// The request's first run.
    pub fn run_of(&self, request: &Exchange<'_>) -> Option<&Run<'a>> {
        request.run.map(|run| &self.facts.runs[run])
    }

    /// When the request stopped needing the key's verdict: it ran, or was over.
    pub fn resolved(&self, request: &Exchange<'_>) -> Moment {
        self.run_of(request).map_or(request.closed, |run| run.started)
    }

    /// How long a duplicate waits on `server`.
    pub fn wait(&self, server: ServerId) -> Time {
        match self.behaviour(server).in_flight {
            InFlight::Wait => micros(self.setup.settings.wait),
            InFlight::Reject => 0,
        }
    }

    /// The longest that an undisturbed errand to the store can take around `at`.
    pub fn trip(&self, server: ServerId, at: Time) -> Time {
        let (traffic, alone) = (self.traffic(server), TRIP_HOPS * self.hop);
        let crowd = traffic.arrivals.until(at + alone) - traffic.departures.until(at - alone);
        alone + (crowd - UNCROWDED).clamp(0, MAX_CROWD) * self.hop / 2
    }

    /// When an errand to the store that began at `start` is surely over.
    pub fn trip_end(&self, server: ServerId, start: Time) -> Time {
        self.troubles(server).done_by(start, self.trip(server, start))
    }

    /// The earliest that an errand which was over at `end` can have begun, but not before `floor`.
    pub fn trip_start(&self, server: ServerId, end: Time, floor: Time) -> Time {
        self.troubles(server).begun_after(end, self.trip(server, end), floor)
    }

    /// Whether work on the store that took all of `window` can lawfully have failed.
    pub fn may_have_failed(&self, server: ServerId, window: Span) -> bool {
        let troubles = self.troubles(server);
        troubles.any(Trouble::FAILURES, window)
            || (window.length() >= disturbance::patience(self.setup.server(server))
                && troubles.any(Trouble::DELAYS, window))
    }

    /// When the calls that `server` had sent by `time` can no longer take effect.
    pub fn drained(&self, server: ServerId, time: Time) -> Time {
        let settled = self.trip_end(server, time);
        let seen = span(time, time + 2 * self.hop);
        if !self.sees_calls || self.troubles(server).any(&[Trouble::Paused], seen) {
            return settled;
        }
        let calls = within(&self.traffic(server).calls, span(0, seen.to), |call| call.sent.at);
        calls.last().map_or(seen.to, |call| call.drained).clamp(seen.to, settled)
    }

    /// Whether a message of `server`'s that is `about` some key can be about `request`'s.
    pub fn concerns(&self, server: ServerId, about: About, request: &Exchange<'_>) -> bool {
        let is_kin = |about| self.facts.requests[about as usize].family == request.family;
        self.setup.server(server).layout == Layout::Own || about.is_none_or(is_kin)
    }

    /// The calls that `request`'s server sent in `window`, and that can have been for it.
    pub fn calls_for(&self, request: &Exchange<'_>, window: Span) -> impl Iterator<Item = &Call> {
        let calls = within(&self.traffic(request.server).calls, window, |call| call.sent.at);
        calls.iter().filter(move |call| self.concerns(request.server, call.about, request))
    }

    /// Whether such a call was sent after `from`, and had its reply before `to`.
    pub fn had_reply(&self, request: &Exchange<'_>, from: Moment, to: Moment) -> bool {
        let is_replied =
            |call: &Call| matches!(call.ended, Some((ended, Fate::Replied)) if ended < to);
        self.calls_for(request, span(from.at, to.at))
            .any(|call| call.sent > from && is_replied(call))
    }

    /// What became of the request, as the end of a sentence about it.
    pub fn fate(&self, request: &Exchange<'_>) -> String {
        match self.run_of(request) {
            Some(run) => format!("ran at {}", Ms(run.started.at)),
            None => self.answer(request),
        }
    }

    /// What its client saw, as the end of a sentence about it.
    pub fn answer(&self, request: &Exchange<'_>) -> String {
        let at = Ms(request.closed.at);
        match (request.closing, request.outcome) {
            (_, Outcome::Replay(run)) => {
                format!(
                    "got the response of `{}` at {at}",
                    self.facts.requests[self.facts.runs[run].request].name
                )
            }
            (Closing::Answered(response), _) => format!("got {} at {at}", response.status),
            (Closing::Broken(cause), _) => format!("lost its connection at {at} ({cause})"),
            (Closing::Disconnected, _) => format!("had no answer when its client left at {at}"),
            (Closing::Outwaited, _) => format!("still had no answer at {at}"),
        }
    }
}

/// Shows the request as a sentence first names it.
impl std::fmt::Display for Exchange<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.server {
            HARNESS => write!(f, "`{}` (planted by the harness)", self.name),
            server => {
                write!(f, "`{}` (sent to server {server} at {})", self.name, Ms(self.sent.at))
            }
        }
    }
}
