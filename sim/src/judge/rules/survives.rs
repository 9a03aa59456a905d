//! `survives`: no server exits, panics, leaks or fails a request for no reason, and all serve again
//! once faults end.

use crate::judge::case::{Case, Closing, Exchange, Outcome, Trouble};
use crate::judge::finding::Finding;
use crate::judge::time::{Ms, span};
use crate::terms::{Rule, ServerId};

pub(super) fn of_request(case: &Case<'_>, request: &Exchange<'_>) -> Option<Finding> {
    (has_failed_for_nothing(case, request) && !is_probe(case, request)).then(|| {
        let message = format!(
            "{request} {}, though its server was up, its store was healthy and no handler threw",
            case.answer(request)
        );
        Finding::new(Rule::Survives, request, request.closed, message)
    })
}

/// Whether the request failed with no store failure, death or throw to account for it.
pub(super) fn has_failed_for_nothing(case: &Case<'_>, request: &Exchange<'_>) -> bool {
    let is_broken = matches!(request.closing, Closing::Broken(_));
    let has_failed = match request.outcome {
        Outcome::Error | Outcome::Strange => true,
        Outcome::BadKey | Outcome::Replay(_) => request.run.is_some(),
        // An HTTP server may hang up on a malformed header.
        _ => is_broken && (request.ledger.is_some() || request.request.key_headers.is_empty()),
    };
    let threw =
        || case.run_of(request).is_some_and(|run| run.ended.is_some() && run.response.is_none());
    let around = span(request.sent.at, request.closed.at + case.hop);
    has_failed
        && !threw()
        && !case.troubles(request.server).any(&[Trouble::Down], around)
        && !case.may_have_failed(request.server, request.life())
}

fn is_probe(case: &Case<'_>, request: &Exchange<'_>) -> bool {
    case.facts.settling.is_some_and(|settling| settling < request.sent)
}

pub(super) fn of_server(case: &Case<'_>, server: ServerId, found: &mut Vec<Finding>) {
    let finding = |at, message| Finding::of_server(Rule::Survives, server, at, message);
    if let Some((at, detail)) = case.traffic(server).crash {
        let hits = case.facts.faults.iter().filter_map(|fault| {
            Some((
                fault.hits.iter().rfind(|hit| hit.server == server && hit.at <= at.at)?.at,
                fault.plan.kind,
            ))
        });
        let after = hits
            .max()
            .map_or_else(String::new, |(hit, kind)| format!(", after `{kind}` at {}", Ms(hit)));
        return found.push(finding(
            at,
            format!("server {server} exited or panicked at {}{after}: {detail}", Ms(at.at)),
        ));
    }
    for &(at, _, what, count) in case.facts.leaks.iter().filter(|leak| leak.1 == server) {
        found.push(finding(at, format!("once all was quiet, server {server} still had more {what} than when idle ({count} more)")).beyond_if(true));
    }
    let sent_last = case.facts.requests.iter().rev().take_while(|request| is_probe(case, request));
    let probes: Vec<_> = sent_last.filter(|probe| probe.server == server).collect();
    if let Some(last) =
        probes.first().filter(|_| probes.iter().all(|probe| probe.outcome != Outcome::Own))
    {
        let message = format!(
            "server {server} did not serve again once all faults had ended: of {} requests with fresh keys, the last {}",
            probes.len(),
            case.answer(last),
        );
        found.push(finding(last.closed, message).with(last).with_event(last.sent).timed());
    }
}
