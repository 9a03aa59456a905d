//! `run-once`: a key runs again only after a release, a lease that may have ended, its ttl, or data loss.

use crate::judge::case::{Case, Closing, Exchange, Trouble};
use crate::judge::finding::Finding;
use crate::judge::ledger::{Hold, Ledger};
use crate::judge::time::{Ms, span};
use crate::terms::Rule;

pub(super) fn of_request(case: &Case<'_>, request: &Exchange<'_>) -> Option<Finding> {
    let (first, again) = (case.run_of(request)?.started, request.rerun?);
    let message = format!("{request} ran twice, at {} and at {}", Ms(first.at), Ms(again.at));
    Some(Finding::new(Rule::RunOnce, request, again, message).with_event(first))
}

pub(super) fn of_key(case: &Case<'_>, ledger: &Ledger<'_>, found: &mut Vec<Finding>) {
    found.extend(
        ledger
            .clash_under(case, Rule::RunOnce, |first, second| circumstance(ledger, first, second)),
    );
    found.extend(ledger.runs().find_map(|hold| cancelled(case, ledger, hold)));
}

/// What happened between the two runs that may have cost the first its record.
fn circumstance(ledger: &Ledger<'_>, first: &Hold<'_>, second: &Hold<'_>) -> String {
    let between = span(first.claim.to, second.claim.to);
    let is_refused = |request: &&&Exchange<'_>| {
        request.outcome.is_refusal() && between.contains(request.closed.at)
    };
    match ledger.requests.iter().rfind(is_refused) {
        _ if first.request.closing == Closing::Disconnected => {
            "; a client that leaves must not cancel the save".to_owned()
        }
        Some(refused) => format!(
            "; `{}` was refused in between, which must leave the record alone",
            refused.name
        ),
        None => String::new(),
    }
}

/// A run that its server gave up because the client left, and that was then done again.
fn cancelled(case: &Case<'_>, ledger: &Ledger<'_>, hold: &Hold<'_>) -> Option<Finding> {
    let (request, run) = (hold.request, hold.run?);
    let abandoned = run
        .abandoned
        .filter(|&at| request.closing == Closing::Disconnected && request.closed < at)?;
    if case.troubles(request.server).any(&[Trouble::Down], span(run.started.at, abandoned.at)) {
        return None;
    }
    let again = ledger
        .present(span(abandoned.at, hold.key_end.from))
        .find(|again| again.run.is_some_and(|run| run.started > abandoned))?;
    let started = again.run?.started;
    let message = format!(
        "{} ran at {}, because the run of {request} was cancelled when its client left at {}; \
         a client that leaves must cancel neither the handler nor the save",
        again.request,
        Ms(started.at),
        Ms(request.closed.at),
    );
    Some(
        Finding::new(Rule::RunOnce, again.request, started, message)
            .with_hold(hold)
            .with_event(abandoned)
            .beyond_if(true),
    )
}
