//! `unhindered`: no notifier fault fails a request, or delays the one that runs.

use super::survives::has_failed_for_nothing;
use crate::judge::case::{Case, Exchange, Trouble};
use crate::judge::finding::Finding;
use crate::judge::ledger::Ledger;
use crate::judge::time::{Ms, Span, span};
use crate::terms::{HARNESS, Rule};

pub(super) fn of_request(case: &Case<'_>, request: &Exchange<'_>) -> Option<Finding> {
    failed(case, request).or_else(|| delayed(case, request))
}

pub(super) fn of_key(case: &Case<'_>, ledger: &Ledger<'_>, found: &mut Vec<Finding>) {
    let why = "; only its server's notifier had a fault, which must hold up no request";
    found.extend(ledger.missed_under(case, Rule::Unhindered, |_| why.to_owned()));
}

fn failed(case: &Case<'_>, request: &Exchange<'_>) -> Option<Finding> {
    if !has_failed_for_nothing(case, request) {
        return None;
    }
    let fault = culprit(case, request, request.life())?;
    let message = format!(
        "{request} {}, though its store was healthy and only the notifier had a fault ({fault})",
        case.answer(request)
    );
    Some(Finding::new(Rule::Unhindered, request, request.closed, message))
}

fn delayed(case: &Case<'_>, request: &Exchange<'_>) -> Option<Finding> {
    let (server, ended) = (request.server, case.run_of(request)?.ended?);
    let due = case.trip_end(server, ended.at);
    let window = span(ended.at, due);
    if server == HARNESS
        || request.closed.at <= due
        || case.troubles(server).any(&[Trouble::Down], span(request.sent.at, due))
    {
        return None;
    }
    let fault = culprit(case, request, window)?;
    let message = format!(
        "{request} {}, not by {}, though its handler ended at {} and only the notifier had a fault ({fault}); \
         a response must not wait for its announcement",
        case.answer(request),
        Ms(due),
        Ms(ended.at),
    );
    Some(
        Finding::new(Rule::Unhindered, request, request.closed, message)
            .with_event(ended)
            .timed()
            .beyond_if(true),
    )
}

/// The latest notifier fault on the request's server, if one was acting or being mended in `window`.
fn culprit(case: &Case<'_>, request: &Exchange<'_>, window: Span) -> Option<String> {
    if !case.troubles(request.server).any(&[Trouble::Meddled, Trouble::Mending], window) {
        return None;
    }
    let notifier = case.setup.pair.notifier.database();
    let faults = case.facts.faults.iter().filter(|fault| {
        fault.plan.kind.is_notifier_fault()
            || fault.plan.database.is_some_and(|database| Some(database) == notifier)
    });
    let hits = faults.filter_map(|fault| {
        let hit =
            fault.hits.iter().find(|hit| hit.server == request.server && hit.at <= window.to)?;
        Some((hit.at, fault.plan.kind))
    });
    hits.max().map(|(at, kind)| format!("`{kind}`, at {}", Ms(at)))
}
