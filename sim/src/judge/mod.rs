//! Holds a history to every rule. It is pure, and shares no logic with the library.
//!
//! It convicts only when no lawful timing or order explains what was seen, and it treats every
//! subject alike: each limit comes from a profile.
//!
//! 1. `case` sorts the events by what they are about.
//! 2. `allowance` says what each server may do because of what the harness did to it.
//! 3. `key` bounds who can have held each key when, and `wake` when a waiter had to be woken.
//! 4. `rules` has a checker for each rule, which counts its checks and reports what is out of bounds.
//! 5. `finding` drops what merely follows from another finding, and orders the rest.
//! 6. `cause` says which bugs could be behind each.
//! 7. `shortfall` withholds a pass from a run that did not show what it set out to.

mod allowance;
mod case;
mod cause;
mod expectations;
mod finding;
mod json;
mod key;
mod progress;
mod rules;
mod second_runs;
mod shortfall;
mod situation;
#[cfg(test)]
mod tests;
mod time;
mod verdict;
mod wake;

use std::collections::BTreeSet;
use std::time::Duration;

pub use allowance::Kind as AllowanceKind;
pub use cause::Cause;
pub use progress::{Evidence, back_off_end, evidence, recovery_end};
pub use second_runs::SecondRun;
pub use situation::Situation;
pub use verdict::{Checks, Judgement, NotifierState, Verdict, Violation};

use self::allowance::Kind;
use self::case::Case;
use self::key::KeyHistory;
use self::rules::Log;
use self::time::span;
use crate::history::{History, WorldKind};
use crate::terms::Rule;

/// Judges one run. `history` must hang together, as one that was recorded or loaded does.
pub fn judge(history: &History) -> Judgement {
    let case = Case::new(&history.setup, &history.events);
    let keys = KeyHistory::all(&case);
    let Log { findings, mut checks, doubt, .. } = rules::apply(&case, &keys);
    let mut violations = finding::weigh(&case, &keys, findings);
    // A rule that was broken was checked, even outside the situations that it counts.
    for violation in &violations {
        let checks = checks.entry(violation.rule).or_default();
        checks.made = checks.made.max(1);
    }
    let shortfall = shortfall::of_faults(&case)
        .or_else(|| shortfall::of_experiments(&case, &keys))
        .or_else(|| shortfall::of_checks(&case, &checks))
        .or(doubt.map(|doubt| (Verdict::Inconclusive, doubt)));
    let does_apply = !matches!(shortfall, Some((Verdict::NotApplicable, _)));
    let second_runs = second_runs::find(&case, &keys, &violations);
    violations.extend(second_runs::forbidden(&case, &second_runs));
    violations.extend(expectations::check(&case).into_iter().filter(|_| does_apply));
    let mut unmet = unmet(&case).filter(|_| violations.is_empty() && does_apply);
    violations.extend(unmet.take_if(|_| history.setup.world != WorldKind::Live));
    // What a scenario itself demands is no one server's to break.
    for violation in violations.iter_mut().filter(|it| it.rule == Rule::Expectation) {
        let mut servers = history.setup.servers.iter();
        violation.known = servers.find_map(|it| it.known.get(&Rule::Expectation)).cloned();
    }
    let (verdict, reason) = match unmet {
        Some(unmet) => (Verdict::Inconclusive, Some(unmet.message)),
        None if violations.iter().any(|violation| violation.known.is_none()) => {
            (Verdict::Fail, None)
        }
        None if !violations.is_empty() => (Verdict::Known, None),
        None => {
            shortfall.map_or((Verdict::Pass, None), |(verdict, reason)| (verdict, Some(reason)))
        }
    };
    let (waits, situations) = (waits(&case, &keys), situation::reached(&case, &keys));
    Judgement { verdict, reason, violations, checks, second_runs, waits, situations }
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
        causes: Vec::new(),
        suspect_calls: Vec::new(),
    })
}

/// Leaves out the waits that anything but the notifier can have stretched, and those that an
/// experiment stretched on purpose.
fn waits(case: &Case<'_>, keys: &[KeyHistory<'_>]) -> Vec<(NotifierState, Duration)> {
    let held_back = case.facts.trials.iter().filter(|trial| trial.held_by.is_some());
    let held_back = BTreeSet::from_iter(held_back.flat_map(|trial| trial.waiters));
    let replays = keys.iter().flat_map(|key| key.replays(case));
    let waits =
        replays.filter(|(it, _)| !held_back.contains(&it.id)).filter_map(|(waiter, source)| {
            let (holder, ending) = (source.request, source.ending?);
            let waited = span(ending.began.at, waiter.closed.at);
            let is_calm = |server| case.allowed(server).find(Kind::SETBACKS, waited).is_none();
            let had_to_wait = waiter.server != holder.server
                && (waiter.sent.at + 4 * case.hop <= waited.from
                    || case.had_reply(waiter, waiter.sent, ending.began));
            let carried =
                span(waited.from, case.operation_end(holder.server, waited.from).min(waited.to));
            let length = Duration::from_micros(u64::try_from(waited.length()).ok()?);
            (had_to_wait && is_calm(waiter.server) && is_calm(holder.server))
                .then(|| (case.notifier(holder, waiter, carried), length))
        });
    waits.collect()
}
