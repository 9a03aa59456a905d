//! `mismatch`: no request gets the response of a different one or takes its key over. A mismatch is
//! answered at once, and only when true.

use crate::judge::case::{Case, Exchange, Outcome, Trouble};
use crate::judge::finding::Finding;
use crate::judge::ledger::{Ledger, Opening};
use crate::judge::time::{Ms, span};
use crate::terms::Rule;

pub(super) fn of_key(case: &Case<'_>, ledger: &Ledger<'_>, found: &mut Vec<Finding>) {
    let rule = Rule::Mismatch;
    let status = |request: &Exchange<'_>| case.behaviour(request.server).mismatch_status;
    found.extend(ledger.clash_under(case, rule, |first, second| {
        format!(
            ": they differ in their {}, so it had to get {}",
            difference(first.request, second.request),
            status(second.request)
        )
    }));
    found.extend(ledger.replays(case).find(|(request, source)| !source.is_for(request)).map(
        |(request, source)| {
            let (answer, part) = (case.answer(request), difference(request, source.request));
            let message = format!(
                "{request} {answer}, though they differ in their {part}, so it had to get {}",
                status(request)
            );
            Finding::new(rule, request, request.closed, message).with_hold(source)
        },
    ));
    found.extend(ledger.false_mismatches().map(|(request, _)| {
        let message = format!(
            "{request} {}, though no different request can have had its key then",
            case.answer(request)
        );
        Finding::new(rule, request, request.closed, message)
    }));
    found.extend(ledger.openings.iter().find_map(|opening| kept_waiting(case, ledger, opening)));
    found.extend(ledger.missed_under(case, rule, |opening| {
        format!("; a different request had the key, so it had to get {}", status(opening.request))
    }));
}

/// A request that arrived to find a different one's record, and was not told so at once.
fn kept_waiting(case: &Case<'_>, ledger: &Ledger<'_>, opening: &Opening<'_>) -> Option<Finding> {
    let (request, server) = (opening.request, opening.request.server);
    if !opening.is_on_arrival() || case.behaviour(server).mismatch_waits {
        return None;
    }
    let (sent, resolved) = (request.sent.at, case.resolved(request));
    let due = case.trip_end(server, sent);
    let is_late =
        resolved.at > due && !case.troubles(server).any(&[Trouble::Down], span(sent, due));
    if !is_late && request.outcome != Outcome::Conflict {
        return None;
    }
    let mut rivals = ledger.rivals(request, span(sent, sent));
    let rival = rivals.find(|hold| {
        hold.run.is_some() && hold.claim.to <= sent && hold.gone() > due.min(resolved.at)
    })?;
    let message = format!(
        "{request} {}, though `{}`, with another {}, had held the key since {}, so it had to get {} at once",
        case.fate(request),
        rival.request.name,
        difference(request, rival.request),
        Ms(rival.claim.to),
        case.behaviour(server).mismatch_status,
    );
    let finding = Finding::new(Rule::Mismatch, request, resolved, message).with_hold(rival);
    Some(if request.outcome == Outcome::Conflict { finding } else { finding.timed().cosmetic() })
}

fn difference(a: &Exchange<'_>, b: &Exchange<'_>) -> &'static str {
    if a.request.body == b.request.body { "path or query" } else { "body" }
}
