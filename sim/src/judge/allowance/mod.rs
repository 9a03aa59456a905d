//! The table of allowances: every reason for which a server may be late, fail, or lose a record.
//!
//! `kind` lists what can be allowed, and `grant` fills the table in from what the harness did. Rules
//! look allowances up here, and make none of their own.

mod grant;
mod kind;

use std::collections::HashMap;
use std::fmt;

pub(super) use grant::grant;
pub use kind::Kind;

use super::case::Exchange;
use super::time::{Span, Spans, Time, Timeline, span};
use crate::history::RequestId;
use crate::terms::FaultKind;

/// One entry of a server's table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Allowance {
    pub kind: Kind,
    pub cause: Cause,
    pub during: Span,
    pub covers: Covers,
}

/// What the harness did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    Fault(FaultKind),
    /// The harness itself was scheduled late, so the servers may have been.
    BusyMachine,
    /// A `load` step.
    Load,
    ClientLeft,
    HandlerThrew,
    /// The one cause that is the subject's own. It earns no pass, since a crash breaks `survives`.
    /// It keeps the requests that died with the server from being reported one by one.
    Crash,
}

/// Which of the server's work an allowance is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Covers {
    AllKeys,
    /// The keys of one family.
    Key(usize),
    Request(RequestId),
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Fault(kind) => kind.name(),
            Self::BusyMachine => "busy-machine",
            Self::Load => "load",
            Self::ClientLeft => "client-left",
            Self::HandlerThrew => "handler-threw",
            Self::Crash => "crash",
        })
    }
}

/// The allowances of one server. Only [`find_for`](Self::find_for) sees those that cover less than
/// all keys.
pub(super) struct Allowances {
    /// By kind: when any was in force, and each of them.
    of_all_keys: Vec<(Spans, Timeline<Allowance>)>,
    narrower: HashMap<Covers, Vec<Allowance>>,
}

impl Allowances {
    fn new(granted: &[Allowance]) -> Self {
        let of_kind = |&kind: &Kind| {
            let all = granted.iter().filter(|it| it.kind == kind && it.covers == Covers::AllKeys);
            let spans = Spans::new(all.clone().map(|it| it.during).collect());
            (spans, Timeline::new(all.map(|&it| (it.during, it))))
        };
        let mut narrower: HashMap<Covers, Vec<Allowance>> = HashMap::new();
        for &allowance in granted.iter().filter(|it| it.covers != Covers::AllKeys) {
            narrower.entry(allowance.covers).or_default().push(allowance);
        }
        Self { of_all_keys: Kind::ALL.iter().map(of_kind).collect(), narrower }
    }

    /// An allowance that was in force at some time in `window`, of the first of `kinds` that has one.
    pub fn find(&self, kinds: &[Kind], window: Span) -> Option<Allowance> {
        kinds.iter().find_map(|&kind| self.of_all_keys[kind as usize].1.meeting(window).next())
    }

    /// The same, among all that cover `request`.
    pub fn find_for(
        &self,
        request: &Exchange<'_>,
        kinds: &[Kind],
        window: Span,
    ) -> Option<Allowance> {
        let covers =
            request.family.map(Covers::Key).into_iter().chain([Covers::Request(request.id)]);
        let mut narrower = covers.filter_map(|covers| self.narrower.get(&covers)).flatten();
        let found = narrower.find(|it| kinds.contains(&it.kind) && it.during.meets(window));
        found.copied().or_else(|| self.find(kinds, window))
    }

    /// Each of `kinds` that meets `window`, but for the brief ones that a busy machine causes.
    pub fn lasting(&self, kinds: &[Kind], window: Span) -> impl Iterator<Item = Allowance> {
        let all = kinds.iter().flat_map(move |&it| self.of_all_keys[it as usize].1.meeting(window));
        all.filter(|allowance| allowance.cause != Cause::BusyMachine)
    }

    /// When the server has had `length` with none of `kinds` since `start`. Each starts the count again, and
    /// a busy machine only stretches it: some machines are never quiet for seconds on end.
    pub fn calm_for(&self, kinds: &[Kind], mut start: Time, length: Time) -> Time {
        let last =
            |start| self.lasting(kinds, span(start, start + length)).map(|it| it.during.to).max();
        while let Some(end) = last(start) {
            start = end + 1;
        }
        start + length + self.total(Kind::Paused, span(start, start + length))
    }

    /// From the start of the first of `kinds` that meets `window` to the end of the last.
    pub fn extent(&self, kinds: &[Kind], window: Span) -> Option<Span> {
        let extents = kinds.iter().filter_map(|&kind| {
            let met = self.of_all_keys[kind as usize].0.meeting(window);
            Some(span(met.first()?.from, met.last()?.to))
        });
        extents.reduce(|a, b| span(a.from.min(b.from), a.to.max(b.to)))
    }

    /// The stretches with any of `kinds` that meet `window`.
    pub fn spans(&self, kinds: &[Kind], window: Span) -> impl Iterator<Item = Span> {
        kinds
            .iter()
            .flat_map(move |&kind| self.of_all_keys[kind as usize].0.meeting(window))
            .copied()
    }

    /// How much of `window` had an allowance of `kind`.
    pub fn total(&self, kind: Kind, window: Span) -> Time {
        let met = self.of_all_keys[kind as usize].0.meeting(window).iter();
        met.map(|met| met.to.min(window.to) - met.from.max(window.from)).sum()
    }

    /// When work that began at `start`, and needs `length` without delays, is surely done. A delay
    /// may make it start over.
    pub fn done_by(&self, mut start: Time, length: Time) -> Time {
        while let Some(delay) = self.extent(Kind::DELAYS, span(start, start + length)) {
            start = delay.to + 1;
        }
        start + length
    }

    /// The earliest that such work can have begun, if it was done at `end`.
    pub fn begun_after(&self, mut end: Time, length: Time, floor: Time) -> Time {
        while end > floor
            && let Some(delay) = self.extent(Kind::DELAYS, span(end - length, end))
        {
            end = delay.from - 1;
        }
        floor.max(end - length)
    }
}
