//! `fencing`: a run that was taken over neither overwrites nor frees its successor's record.
//!
//! A check is such a run that ended, with a request afterwards to show what it left.

use super::Log;
use crate::judge::Cause;
use crate::judge::case::{Case, Exchange, Outcome};
use crate::judge::finding::Finding;
use crate::judge::key::{Claim, DoubleRun, KeyHistory};
use crate::judge::time::{Moment, Ms, instant, span};
use crate::profile::StaleHolderGets;
use crate::terms::Rule;

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    for key in keys {
        for claim in key.runs().filter(|claim| claim.replaced <= case.end.at) {
            // A server that learns of a lost lease may cancel the handler, and clean up after it.
            let is_cancelled =
                |at: &Moment| case.down(claim.request.server, instant(at.at)).is_none();
            let ended = claim.run.and_then(|run| run.ended.or(run.abandoned.filter(is_cancelled)));
            let Some(ended) = ended else { continue };
            let is_stale =
                claim.replaced <= claim.ending.map_or(ended.at, |ending| ending.window.to);
            let is_seen =
                key.requests.last().is_some_and(|it| it.sent.at > claim.replaced.max(ended.at));
            if is_stale && is_seen {
                log.count(None);
            }
        }
        log.report(key.double_runs().filter_map(|twice| freed(case, key, twice)));
        log.report(key.replays(case).filter_map(|(it, source)| overwritten(case, key, it, source)));
        log.report(key.runs().filter_map(|claim| withheld(case, claim)));
    }
}

/// A double run with the ending of an older run between its two.
fn freed(case: &Case<'_>, key: &KeyHistory<'_>, twice: DoubleRun<'_, '_>) -> Option<Finding> {
    let between = span(twice.first.granted.to, twice.second.granted.to);
    let (stale, ending) =
        key.runs().filter(|it| it.granted.to < between.from).find_map(|stale| {
            Some((stale, stale.ending.filter(|ending| ending.window.meets(between))?))
        })?;
    let why = format!(
        "; the handler of `{}`, which had the key before, ended at {}",
        stale.request.name,
        Ms(ending.began.at),
    );
    Some(twice.finding(case, Rule::Fencing, &why).with_claim(stale))
}

/// A replay of a run whose record was gone before the replay can have read it.
fn overwritten(
    case: &Case<'_>,
    key: &KeyHistory<'_>,
    request: &Exchange<'_>,
    source: &Claim<'_>,
) -> Option<Finding> {
    let ending = source.ending?;
    if request.run.is_some() || source.replaced >= request.sent.at.max(ending.began.at) {
        return None;
    }
    let successor = key.runs().find(|claim| claim.granted.to == source.replaced)?;
    let message = format!(
        "{request} {}, though {} had taken the key over by {}",
        case.answer(request),
        successor.request,
        Ms(source.replaced),
    );
    Some(
        Finding::new(Rule::Fencing, request, request.closed, message)
            .because(Cause::StaleComplete)
            .with_claim(source)
            .with_claim(successor)
            .wrong_record(),
    )
}

/// A stale holder's client that did not get its own response, though the profile says that it does.
fn withheld(case: &Case<'_>, claim: &Claim<'_>) -> Option<Finding> {
    let (request, ending) = (claim.request, claim.ending?);
    claim.run?.response.and(request.response())?;
    let is_withheld = case.behaviour(request.server).stale_holder_gets == StaleHolderGets::Own
        && request.outcome != Outcome::Own
        && claim.lost() <= request.closed.at
        && case.failure(request.server, span(ending.began.at, request.closed.at)).is_none();
    is_withheld.then(|| {
        let message = format!(
            "{request} ran, lost the key and {}; its profile says that it still gets its own response",
            case.answer(request)
        );
        Finding::new(Rule::Fencing, request, request.closed, message).with_claim(claim)
    })
}
