//! What a scenario's own `expect` steps say of statuses, runs and times.
//!
//! Like the rules, these fail a live run too, and a time gets the margins that other lateness gets.

use super::Violation;
use super::case::{Case, Closing, Exchange};
use super::time::{Moment, Ms, Time, micros};
use crate::history::Expectation;
use crate::terms::Rule;

/// One violation for each part of a step that did not come true.
pub(super) fn check(case: &Case<'_>) -> Vec<Violation> {
    let mut violations: Vec<Violation> = Vec::new();
    let mut told = Vec::new();
    for &(now, step, request, &expectation) in &case.facts.expectations {
        let request = &case.facts.requests[request];
        let Expectation { status, runs, within, after } = expectation;
        let misses = [
            status.and_then(|status| wrong_status(case, request, now, status)),
            runs.and_then(|runs| wrong_count(case, request, now, runs)),
            within.and_then(|within| too_late(case, request, now, micros(within))),
            after.and_then(|after| too_early(case, request, micros(after))),
        ];
        for (part, miss) in misses.into_iter().enumerate() {
            // Of many copies, the first says it all.
            let Some(miss) = miss.filter(|_| !told.contains(&(step, part))) else { continue };
            told.push((step, part));
            let mut events = Vec::from_iter(miss.evidence.iter().map(|moment| moment.event));
            events.extend([request.sent.event, request.closed.min(now).event]);
            events.sort_unstable();
            events.dedup();
            violations.push(Violation {
                rule: Rule::Expectation,
                message: format!("step {step}: {}", miss.message),
                requests: vec![request.id],
                events,
                beyond_specification: false,
                rests_on_timing: miss.is_timed,
                known: None,
                causes: Vec::new(),
                suspect_calls: Vec::new(),
            });
        }
    }
    violations
}

struct Miss {
    message: String,
    evidence: Vec<Moment>,
    is_timed: bool,
}

fn miss(message: String, is_timed: bool) -> Miss {
    Miss { message, evidence: Vec::new(), is_timed }
}

/// What its client had seen by `now`, as the end of a sentence.
fn seen(case: &Case<'_>, request: &Exchange<'_>, now: Moment) -> String {
    match request.response() {
        _ if request.closed > now => format!("still had no answer at {}", Ms(now.at)),
        Some(response) => format!("got {} after {}", response.status, Ms(request.life().length())),
        None => case.answer(request),
    }
}

fn wrong_status(case: &Case<'_>, request: &Exchange<'_>, now: Moment, status: u16) -> Option<Miss> {
    let is_open = request.closed > now;
    (is_open || request.response().is_none_or(|got| got.status != status)).then(|| {
        miss(format!("{request} was to get {status}, but it {}", seen(case, request, now)), is_open)
    })
}

fn wrong_count(case: &Case<'_>, request: &Exchange<'_>, now: Moment, runs: usize) -> Option<Miss> {
    let facts = &case.facts;
    let is_of_its_key = |other: &Exchange<'_>| {
        other.id == request.id || request.identity.is_some() && other.identity == request.identity
    };
    let of_its_key = facts.runs.iter().filter(|run| is_of_its_key(&facts.requests[run.request]));
    let starts = Vec::from_iter(of_its_key.map(|run| run.started).filter(|&it| it < now));
    let (name, count) = (request.name, starts.len());
    let plural = if runs == 1 { "" } else { "s" };
    let message = format!(
        "the key of `{name}` was to have had {runs} run{plural} by {}, but it had {count}",
        Ms(now.at)
    );
    let is_timed = count < runs && request.closed > now;
    (count != runs).then_some(Miss { message, evidence: starts, is_timed })
}

fn too_late(case: &Case<'_>, request: &Exchange<'_>, now: Moment, within: Time) -> Option<Miss> {
    let life = request.life();
    let stalls = case.facts.stalls.iter().filter(|stall| stall.meets(life));
    let stalled: Time = stalls.map(|stall| stall.to.min(life.to) - stall.from.max(life.from)).sum();
    let is_late = life.length() > within + 2 * case.hop + stalled;
    let is_cut_off = matches!(request.closing, Closing::Broken(_) | Closing::Disconnected);
    (is_late || is_cut_off).then(|| {
        let (within, seen) = (Ms(within), seen(case, request, now));
        miss(format!("{request} was to be answered within {within}, but it {seen}"), true)
    })
}

fn too_early(case: &Case<'_>, request: &Exchange<'_>, after: Time) -> Option<Miss> {
    (request.life().length() < after - micros(case.setup.precision.clock)).then(|| {
        let (after, seen) = (Ms(after), seen(case, request, case.end));
        miss(
            format!("{request} was to be answered no sooner than after {after}, but it {seen}"),
            true,
        )
    })
}
