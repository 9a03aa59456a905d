//! One key's account: its requests, who can have held it when, and what that leaves unexplained.
//!
//! Every bound is the widest that a lawful subject could need. What falls outside is found here
//! once, and put down to the one rule that describes it best.

mod clash;
mod hold;
mod opening;

pub(super) use clash::Clash;
pub(super) use hold::{Freed, Hold};
pub(super) use opening::Opening;

use super::case::{Case, Exchange, Outcome};
use super::time::{NEVER, Span, Time, Timeline, span};

/// The account of one scope and key.
pub(super) struct Ledger<'c> {
    pub index: usize,
    /// In the order of sending.
    pub requests: Vec<&'c Exchange<'c>>,
    /// By request.
    pub holds: Vec<Hold<'c>>,
    /// The first two runs that cannot both have had the key.
    pub clash: Option<Clash>,
    /// The times at which a request had nothing to wait for.
    pub openings: Vec<Opening<'c>>,
    presences: Timeline<usize>,
}

impl<'c> Ledger<'c> {
    pub fn new(case: &'c Case<'c>, index: usize) -> Self {
        let requests: Vec<_> =
            case.facts.keys[index].iter().map(|&it| &case.facts.requests[it]).collect();
        let mut holds = Vec::new();
        for request in &requests {
            let ghost = Hold::ghost(case, request);
            holds.extend(Hold::of_run(case, request, ghost.as_ref()));
            holds.extend(ghost);
        }
        mark_takeovers(&mut holds);
        mark_replacements(&mut holds);
        let presences = Timeline::new(holds.iter().map(Hold::presence).zip(0..));
        let mut ledger =
            Self { index, requests, holds, clash: None, openings: Vec::new(), presences };
        ledger.clash = clash::first(case, &ledger);
        ledger.openings = opening::all(case, &ledger);
        ledger
    }

    /// The holds under which something ran.
    pub fn runs(&self) -> impl Iterator<Item = &Hold<'c>> {
        self.holds.iter().filter(|hold| hold.run.is_some())
    }

    /// The holds whose record can have been in the store at some time in `window`.
    pub fn present(&self, window: Span) -> impl Iterator<Item = &Hold<'c>> {
        self.presences.meeting(window).map(|hold| &self.holds[hold])
    }

    /// Those of them that were for a request other than the one that `request` repeats.
    pub fn rivals(&self, request: &Exchange<'_>, window: Span) -> impl Iterator<Item = &Hold<'c>> {
        self.present(window).filter(|hold| !hold.is_for(request))
    }

    /// The index of the hold under which the request with this index ran, if it is of this key.
    pub fn place_of(&self, request: usize) -> Option<usize> {
        let place = self.holds.partition_point(|hold| (hold.request.id as usize) < request);
        self.holds
            .get(place)
            .filter(|hold| hold.request.id as usize == request && hold.run.is_some())
            .map(|_| place)
    }

    /// Each request that got the response of another with this key, and that other's hold.
    pub fn replays(&self, case: &Case<'_>) -> impl Iterator<Item = (&'c Exchange<'c>, &Hold<'c>)> {
        self.requests.iter().filter_map(|&request| match request.outcome {
            Outcome::Replay(run) => {
                Some((request, &self.holds[self.place_of(case.facts.runs[run].request)?]))
            }
            _ => None,
        })
    }

    /// The mismatches that no other request's record explains, each with the last one that was there.
    pub fn false_mismatches(&self) -> impl Iterator<Item = (&'c Exchange<'c>, Option<&Hold<'c>>)> {
        let refused = self.requests.iter().filter(|request| request.outcome == Outcome::Mismatch);
        refused.filter(|request| self.rivals(request, request.life()).next().is_none()).take(1).map(
            |&request| {
                let before =
                    self.present(span(0, request.sent.at)).max_by_key(|hold| hold.presence().to);
                (request, before.filter(|hold| !hold.is_for(request)))
            },
        )
    }
}

fn mark_takeovers(holds: &mut [Hold<'_>]) {
    let claims_of = |has_run: bool| {
        let holds = holds.iter().enumerate().filter(|(_, hold)| hold.run.is_some() == has_run);
        Timeline::new(holds.map(|(index, hold)| (hold.claim, index)))
    };
    let (runs, ghosts) = (claims_of(true), claims_of(false));
    for index in 0..holds.len() {
        let hold = &holds[index];
        let last = hold.sure_ending().map_or(NEVER, |ending| ending.window.to).min(hold.key_end.to);
        let first_in = |claims: &Timeline<usize>| {
            let others =
                claims.meeting(span(hold.lease_end.from, last)).filter(|&other| other != index);
            let taker = others.map(|other| &holds[other]).find(|other| other.is_for(hold.request));
            taker.map_or(NEVER, |taker| taker.claim.from.max(hold.lease_end.from))
        };
        let (taken, usurped) = (first_in(&runs), first_in(&ghosts));
        (holds[index].taken, holds[index].usurped) = (taken.min(usurped), usurped);
    }
}

/// A run's claim replaces every record that is surely older. Its ending also disposes of the
/// ghosts: one that came earlier is gone by then, and none can win while a response is stored.
fn mark_replacements(holds: &mut [Hold<'_>]) {
    let runs = || holds.iter().filter(|hold| hold.run.is_some());
    let claims = Replacements::new(runs().map(|hold| (hold.claim.from, hold.claim.to)));
    let endings = Replacements::new(runs().filter_map(|hold| {
        let ending = hold.effective_ending()?;
        Some((if ending.stores { hold.lost() } else { ending.window.from }, ending.window.to))
    }));
    for hold in holds {
        hold.replaced = claims.of(hold.last_claim);
        if hold.run.is_none() {
            hold.replaced = hold.replaced.min(endings.of(hold.last_claim));
        }
    }
}

/// Pairs of times: what was claimed before the first is gone by the second.
struct Replacements(Vec<(Time, Time)>);

impl Replacements {
    fn new(pairs: impl Iterator<Item = (Time, Time)>) -> Self {
        let mut pairs: Vec<_> = pairs.collect();
        pairs.sort_unstable();
        let mut earliest = NEVER;
        for (_, gone) in pairs.iter_mut().rev() {
            earliest = earliest.min(*gone);
            *gone = earliest;
        }
        Self(pairs)
    }

    fn of(&self, claimed: Time) -> Time {
        self.0
            .get(self.0.partition_point(|&(before, _)| before <= claimed))
            .map_or(NEVER, |&(_, gone)| gone)
    }
}
