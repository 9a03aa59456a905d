//! Holds a history to every rule. It is pure, and shares no logic with the engine.
//!
//! It convicts only when no lawful timing or order explains what was seen:
//!
//! 1. `case` arranges the events, and works out when each server was disturbed.
//! 2. `ledger` bounds, for each key, who can have held it when.
//! 3. `rules` object to what falls outside those bounds, one file for each rule.
//! 4. `finding` drops what merely follows from an earlier violation, and orders the rest.

mod bite;
mod case;
mod finding;
mod ledger;
mod rules;
mod situation;
#[cfg(test)]
mod tests;
mod time;
mod verdict;

use std::time::Duration;

pub use situation::Situation;
pub use verdict::{Checks, Judgement, NotifierState, Verdict, Violation};

use self::case::{Case, Trouble};
use self::ledger::Ledger;
use self::time::span;
use crate::history::{History, WorldKind};
use crate::terms::Rule;

/// Judges one run. `history` must hang together, as one that was recorded or loaded does.
pub fn judge(history: &History) -> Judgement {
    let case = Case::new(history);
    let ledgers: Vec<Ledger<'_>> =
        (0..case.facts.keys.len()).map(|key| Ledger::new(&case, key)).collect();
    let hearing = rules::apply(&case, &ledgers);
    let mut violations = finding::weigh(&case, hearing.findings);
    let shortfall = bite::shortfall(&case);
    let does_apply = !matches!(shortfall, Some((Verdict::NotApplicable, _)));
    let unmet = unmet(&case).filter(|_| violations.is_empty() && does_apply);
    let (verdict, reason) = match unmet {
        Some(unmet) if history.setup.world == WorldKind::Live => {
            (Verdict::Inconclusive, Some(unmet.message))
        }
        Some(unmet) => {
            violations.push(unmet);
            (Verdict::Fail, None)
        }
        None if violations.iter().any(|violation| violation.known.is_none()) => {
            (Verdict::Fail, None)
        }
        None if !violations.is_empty() => (Verdict::Known, None),
        None => {
            let doubt = shortfall.or(hearing.doubt.map(|doubt| (Verdict::Inconclusive, doubt)));
            doubt.map_or((Verdict::Pass, None), |(verdict, reason)| (verdict, Some(reason)))
        }
    };
    Judgement {
        verdict,
        reason,
        violations,
        checks: Default::default(),
        waits: waits(&case, &ledgers),
        situations: situation::reached(&case, &ledgers),
    }
}

/// The first step that did not play as written. It counts only if no rule explains it.
fn unmet(case: &Case<'_>) -> Option<Violation> {
    let (at, step, message) = case.facts.unmet?;
    Some(Violation {
        rule: Rule::Expectation,
        message: format!("step {step}: {message}"),
        requests: Vec::new(),
        events: vec![at.event],
        beyond_specification: false,
        rests_on_timing: false,
        known: None,
    })
}

/// Leaves out the waits that anything but the notifier can have stretched.
fn waits(case: &Case<'_>, ledgers: &[Ledger<'_>]) -> Vec<(NotifierState, Duration)> {
    let replays = ledgers.iter().flat_map(|ledger| ledger.replays(case));
    let waits = replays.filter_map(|(waiter, source)| {
        let (holder, ending) = (source.request, source.ending?);
        let waited = span(ending.began.at, waiter.closed.at);
        let is_calm = |server| !case.troubles(server).any(Trouble::SETBACKS, waited);
        let had_to_wait =
            waiter.server != holder.server && waiter.sent.at + 4 * case.hop <= waited.from;
        let carried = span(waited.from, case.trip_end(holder.server, waited.from).min(waited.to));
        let length = Duration::from_micros(u64::try_from(waited.length()).ok()?);
        (had_to_wait && is_calm(waiter.server) && is_calm(holder.server))
            .then(|| (case.notifier(holder, waiter.server, carried), length))
    });
    waits.collect()
}
