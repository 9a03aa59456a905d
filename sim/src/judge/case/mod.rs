//! One history, arranged for the rules: its facts, and each server's limits and allowances.

mod bodies;
mod clocks;
mod facts;
mod gather;
mod limits;
mod lost_writes;
mod notifier;
mod outcome;
pub(super) mod protocol;
mod throws;
mod timing;
mod wording;

pub(super) use facts::{Call, Closing, Exchange, Facts, Injection, Load, Run, Traffic, Trial};
pub(super) use limits::Limits;
pub(super) use outcome::{Outcome, is_marked};
pub(super) use timing::{OPERATION_HOPS, UNCROWDED};

use super::allowance::{self, Allowance, Allowances, Kind};
use super::time::{Moment, NEVER, Span, Time, Timeline, micros, span, within};
use crate::history::{About, Event, Fate, Setup};
use crate::profile::{Behaviour, Layout, LoadLimits};
use crate::terms::{FaultKind, ServerId};

/// What the rules may ask about a run.
pub(super) struct Case<'a> {
    pub setup: &'a Setup,
    pub facts: Facts<'a>,
    pub end: Moment,
    pub lease: Time,
    /// Well past [`NEVER`] if keys do not expire.
    pub ttl: Time,
    pub hop: Time,
    /// How far a timer or a stored time can be off.
    pub drift: Time,
    /// Whether the history shows store calls at all.
    pub sees_calls: bool,
    hops_for_bodies: Time,
    /// By server id, like the facts' traffic.
    limits: Vec<Limits>,
    allowances: Vec<Allowances>,
    notifier_faults: Vec<Timeline<(Time, FaultKind)>>,
}

impl<'a> Case<'a> {
    pub fn new(setup: &'a Setup, events: &'a [Event]) -> Self {
        let mut facts = Facts::gather(setup, events);
        outcome::classify(&mut facts, setup);
        bodies::classify(&mut facts);
        let grain = setup.servers.iter().map(|server| micros(server.behaviour.clock_grain)).max();
        let ids = (0..=ServerId::MAX).take(facts.traffic.len());
        let limits =
            Vec::from_iter(ids.map(|id| Limits::new(setup.server(id), setup.settings, facts.end)));
        let expires = setup.servers.iter().all(|server| server.behaviour.expires);
        let mut case = Self {
            setup,
            end: facts.end,
            lease: micros(setup.settings.lease),
            ttl: if expires { micros(setup.settings.ttl) } else { 2 * NEVER },
            hop: micros(setup.precision.hop),
            drift: micros(setup.precision.clock)
                + grain.unwrap_or(0)
                + clocks::margin(&facts, setup),
            sees_calls: facts.traffic.iter().any(|traffic| !traffic.calls.is_empty()),
            hops_for_bodies: facts.hops_for_bodies(),
            allowances: allowance::grant(&facts, setup, &limits),
            notifier_faults: (0..=ServerId::MAX)
                .zip(&limits)
                .map(|(server, &limits)| notifier::faults(&facts, setup.pair, server, limits))
                .collect(),
            limits,
            facts,
        };
        throws::classify(&mut case);
        case
    }

    /// The fleet, without the harness.
    pub fn servers(&self) -> impl Iterator<Item = ServerId> + use<> {
        1..=ServerId::try_from(self.setup.servers.len()).unwrap_or(ServerId::MAX)
    }

    pub fn behaviour(&self, server: ServerId) -> &'a Behaviour {
        &self.setup.server(server).behaviour
    }

    pub fn load_limits(&self, server: ServerId) -> LoadLimits {
        self.setup.server(server).load
    }

    pub fn limits(&self, server: ServerId) -> Limits {
        self.limits[usize::from(server)]
    }

    pub fn allowed(&self, server: ServerId) -> &Allowances {
        &self.allowances[usize::from(server)]
    }

    pub fn traffic(&self, server: ServerId) -> &Traffic<'a> {
        &self.facts.traffic[usize::from(server)]
    }

    /// The allowance for `server` not to be there at some time in `window`.
    pub fn down(&self, server: ServerId, window: Span) -> Option<Allowance> {
        self.allowed(server).find(&[Kind::Down], window)
    }

    /// The allowance for work on the store that took all of `window` to have failed.
    pub fn failure(&self, server: ServerId, window: Span) -> Option<Allowance> {
        let failure = self.allowed(server).find(Kind::FAILURES, window);
        failure.or_else(|| self.delay_of(server, window, self.limits(server).patience))
    }

    /// The allowance for one operation within `window` to have taken `length`. Short delays add up.
    pub fn delay_of(&self, server: ServerId, window: Span, length: Time) -> Option<Allowance> {
        let allowed = self.allowed(server);
        let delay = allowed.find(Kind::DELAYS, window)?;
        let delayed = allowed.total(Kind::Slow, window) + allowed.total(Kind::Paused, window);
        let longest = window.length().min(delayed + self.operation_time(server, window.from));
        (longest >= length).then_some(delay)
    }

    /// Whether work that took all of `window` took long enough to be given up. That allows nothing, but
    /// live, a failure then may be the machine's doing.
    pub fn may_time_out(&self, server: ServerId, window: Span) -> bool {
        window.length() >= self.limits(server).patience
    }

    /// The allowance for a request whose client left before it ran.
    pub fn left(&self, request: &Exchange<'_>) -> Option<Allowance> {
        let left =
            self.allowed(request.server).find_for(request, &[Kind::ClientLeft], request.life());
        left.filter(|_| request.run.is_none())
    }

    /// The request's first run.
    pub fn run_of(&self, request: &Exchange<'_>) -> Option<&Run<'a>> {
        request.run.map(|run| &self.facts.runs[run])
    }

    /// When the request stopped needing the key's verdict: it ran, or was over.
    pub fn resolved(&self, request: &Exchange<'_>) -> Moment {
        self.run_of(request).map_or(request.closed, |run| run.started)
    }

    /// From its sending until then.
    pub fn waiting(&self, request: &Exchange<'_>) -> Span {
        span(request.sent.at, self.resolved(request).at)
    }

    /// Whether `server` had no more than one request at any time in `window`.
    pub fn is_alone(&self, server: ServerId, window: Span) -> bool {
        let traffic = self.traffic(server);
        traffic.arrivals.until(window.to) - traffic.departures.until(window.from) <= 1
    }

    /// Whether no earlier request had its key.
    pub fn is_first_of_key(&self, request: &Exchange<'_>) -> bool {
        request.identity.is_some_and(|key| self.facts.identities[key][0] == request.id as usize)
    }

    /// Whether the harness sent it after the last step, to see that its server still serves.
    pub fn is_probe(&self, request: &Exchange<'_>) -> bool {
        self.facts.settling.is_some_and(|settling| settling < request.sent)
    }

    /// Whether a message of `server`'s that is `about` some key can be about `request`'s.
    pub fn concerns(&self, server: ServerId, about: About, request: &Exchange<'_>) -> bool {
        let is_kin = |about| self.facts.requests[about as usize].family == request.family;
        self.setup.server(server).layout == Layout::Own || about.is_none_or(is_kin)
    }

    /// The calls that `request`'s server sent in `window`, and that can have been for it.
    pub fn calls_for(
        &self,
        request: &Exchange<'_>,
        window: Span,
    ) -> impl DoubleEndedIterator<Item = &Call> {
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
}
