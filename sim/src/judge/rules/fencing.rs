//! `fencing`: a run that was taken over neither overwrites nor frees its successor's record, and its
//! own client still gets its response.

use crate::judge::case::{Case, Exchange, Outcome};
use crate::judge::finding::Finding;
use crate::judge::ledger::{Hold, Ledger};
use crate::judge::time::{Ms, span};
use crate::terms::Rule;

pub(super) fn of_key(case: &Case<'_>, ledger: &Ledger<'_>, found: &mut Vec<Finding>) {
    let stale = ledger.clash.and_then(|clash| clash.stale).map(|stale| &ledger.holds[stale]);
    found.extend(stale.and_then(|stale| {
        let (name, ended) = (stale.request.name, Ms(stale.ending?.began.at));
        ledger.clash_under(case, Rule::Fencing, |_, _| {
            format!("; `{name}`, which had lost the key, ended at {ended} and must not free its successor's record")
        })
    }));
    found.extend(
        ledger
            .replays(case)
            .find_map(|(request, source)| overwritten(case, ledger, request, source)),
    );
    found.extend(ledger.runs().find_map(|hold| withheld(case, hold)));
}

/// A replay of a run whose record was gone before the replay can have read it.
fn overwritten(
    case: &Case<'_>,
    ledger: &Ledger<'_>,
    request: &Exchange<'_>,
    source: &Hold<'_>,
) -> Option<Finding> {
    let ending = source.ending?;
    if request.run.is_some() || source.replaced >= request.sent.at.max(ending.began.at) {
        return None;
    }
    let successor = ledger.runs().find(|hold| hold.claim.to == source.replaced)?;
    let message = format!(
        "{request} {}, though {} had taken the key over by {}; the later ending of `{}` must not overwrite its record",
        case.answer(request),
        successor.request,
        Ms(source.replaced),
        source.request.name,
    );
    Some(
        Finding::new(Rule::Fencing, request, request.closed, message)
            .with_hold(source)
            .with_hold(successor),
    )
}

fn withheld(case: &Case<'_>, hold: &Hold<'_>) -> Option<Finding> {
    let (request, ending) = (hold.request, hold.ending?);
    hold.run?.response.and(request.response())?;
    let is_withheld = request.outcome != Outcome::Own
        && hold.lost() <= request.closed.at
        && !case.may_have_failed(request.server, span(ending.began.at, request.closed.at));
    is_withheld.then(|| {
        let message = format!(
            "{request} ran, lost the key and {}; it must still get its own response",
            case.answer(request)
        );
        Finding::new(Rule::Fencing, request, request.closed, message).with_hold(hold)
    })
}
