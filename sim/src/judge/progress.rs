//! What the driver needs to know of a run that is still going on.

use std::time::Duration;

use super::allowance::Kind;
use super::case::Case;
use super::key::KeyHistory;
use super::time::{NEVER, micros, span};
use super::wake::{Conclusion, Experiment, MOST_PAIRS};
use crate::history::{Event, Setup};
use crate::terms::ServerId;

/// How far the latest `prove` step has got.
pub struct Evidence {
    /// Whether further trials are of no use.
    pub is_enough: bool,
    /// The pairs of trials in which no wake showed.
    pub unclear: usize,
}

/// Weighs the trials in `events`.
pub fn evidence(setup: &Setup, events: &[Event]) -> Evidence {
    let case = Case::new(setup, events);
    let keys = KeyHistory::all(&case);
    let experiment = Experiment::all(&case, &keys).pop().unwrap_or_default();
    // An allowance that is going to end is outwaited.
    let is_endless = experiment.waivers.last().is_some_and(|waiver| waiver.during.to >= NEVER);
    Evidence {
        is_enough: experiment.conclusion() != Conclusion::Open
            || experiment.pairs() >= MOST_PAIRS
            || is_endless,
        unclear: experiment.not_quicker + experiment.void + experiment.waivers.len(),
    }
}

/// Until when `server` may refuse requests for the store faults in `events`, if that has an end.
pub fn back_off_end(setup: &Setup, events: &[Event], server: ServerId) -> Option<Duration> {
    let case = Case::new(setup, events);
    let kinds = [Kind::FAILURES, &[Kind::Demoted]].concat();
    let end = case.allowed(server).extent(&kinds, span(0, NEVER))?.to;
    (end < NEVER).then(|| Duration::from_micros(end.unsigned_abs()))
}

/// By when `server` has to be over the faults and loads in `events`: it serves, it announces, and
/// it has made up the store work that they kept it from. What has no end is left out.
pub fn recovery_end(setup: &Setup, events: &[Event], server: ServerId) -> Duration {
    let case = Case::new(setup, events);
    let last = |kinds| {
        let ends = case.allowed(server).lasting(kinds, span(0, NEVER)).map(|it| it.during.to);
        ends.filter(|&end| end < NEVER).max()
    };
    let limits = case.load_limits(server);
    let making_up = limits.saves_within.max(limits.frees_within).map_or(0, micros);
    let end = last(Kind::SETBACKS).map(|end| end + making_up).max(last(&[Kind::Mute]));
    Duration::from_micros(end.unwrap_or(0).unsigned_abs())
}
