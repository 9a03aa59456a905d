//! `unhindered`: no notifier fault fails a request, or delays the one that runs.
//!
//! A check is a request that was under way while its server's notifier had a fault.

use super::Log;
use super::survives::{has_failed, may_fail};
use crate::judge::Cause;
use crate::judge::case::{Case, Exchange};
use crate::judge::finding::Finding;
use crate::judge::key::KeyHistory;
use crate::judge::time::{Ms, Span, span};
use crate::terms::{HARNESS, Rule};

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    for request in case.facts.requests.iter().filter(|request| request.server != HARNESS) {
        // Its announcement, and so the fault's first hit, may come just after its answer.
        let last = case.operation_end(request.server, request.closed.at);
        if case.notifier_fault(request.server, span(request.sent.at, last)).is_some() {
            let waiver = may_fail(case, request);
            log.count_for(case, request, waiver);
            let is_failed = waiver.is_none() && has_failed(case, keys, request);
            log.report(
                is_failed
                    .then(|| failed(case, request))
                    .flatten()
                    .or_else(|| delayed(case, request)),
            );
        }
    }
    let why = "; only its server's notifier had a fault";
    for key in keys {
        let hindered = key.missed().filter(|vacancy| vacancy.is_hindered(case));
        log.report(hindered.map(|vacancy| key.finding(case, Rule::Unhindered, vacancy, why)));
    }
}

fn failed(case: &Case<'_>, request: &Exchange<'_>) -> Option<Finding> {
    let message = format!(
        "{request} {}, though its store was healthy and only the notifier had a fault ({})",
        case.answer(request),
        culprit(case, request, request.life())?,
    );
    let finding = Finding::new(Rule::Unhindered, request, request.closed, message)
        .because(Cause::FailsWithNotifier);
    // Whatever failed may have been the save.
    Some(finding.corrupting().timed_if(case.may_time_out(request.server, request.life())))
}

fn delayed(case: &Case<'_>, request: &Exchange<'_>) -> Option<Finding> {
    let (server, ended) = (request.server, case.run_of(request)?.ended?);
    let due = case.operation_end(server, ended.at);
    if request.closed.at <= due || case.down(server, span(request.sent.at, due)).is_some() {
        return None;
    }
    let message = format!(
        "{request} {}, not by {}, though its handler ended at {} and only the notifier had a fault ({})",
        case.answer(request),
        Ms(due),
        Ms(ended.at),
        culprit(case, request, span(ended.at, due))?,
    );
    let finding = Finding::new(Rule::Unhindered, request, request.closed, message);
    Some(finding.because(Cause::AwaitsNotifier).with_event(ended).timed().beyond_if(true))
}

fn culprit(case: &Case<'_>, request: &Exchange<'_>, window: Span) -> Option<String> {
    let (at, kind) = case.notifier_fault(request.server, window)?;
    Some(format!("`{kind}`, at {}", Ms(at)))
}
