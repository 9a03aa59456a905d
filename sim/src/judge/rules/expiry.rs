//! `expiry`: a key is gone after its ttl, and a released key runs again.
//!
//! A check is a request that comes after a key's end or a release, or a record that the harness read.

use super::Log;
use crate::history::Record;
use crate::judge::Cause;
use crate::judge::case::{Case, Exchange};
use crate::judge::finding::Finding;
use crate::judge::key::{Claim, Freed, KeyHistory, Vacancy};
use crate::judge::time::{Moment, Ms};
use crate::profile::FreedBy;
use crate::terms::Rule;

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    for key in keys {
        count(case, key, log);
        let refusals =
            key.false_mismatches().filter_map(|(request, before)| Some((request, before?)));
        let answers = key.replays(case).chain(refusals);
        log.report(answers.filter_map(|(request, source)| outlived(case, request, source)));
        log.report(
            key.missed()
                .filter(|vacancy| is_kept_out(case, key, vacancy))
                .map(|vacancy| key.finding(case, Rule::Expiry, vacancy, "")),
        );
    }
    for &(at, request, record) in &case.facts.inspections {
        log.count(None);
        log.report(record.and_then(|it| endless(case, &case.facts.requests[request], at, it)));
    }
}

/// One check for each record that was to go, if some request then depended on that.
fn count(case: &Case<'_>, key: &KeyHistory<'_>, log: &mut Log) {
    let Some(last) = key.requests.iter().map(|request| case.resolved(request)).max() else {
        return;
    };
    for claim in &key.claims {
        let release = claim.ending.filter(|ending| !ending.stores && ending.began < last);
        let is_seen = claim.key_end.to < last.at || claim.replaced <= last.at;
        if is_seen && claim.key_end.from <= claim.replaced.min(claim.released()) {
            log.count(None);
        } else if let Some(release) = release.filter(|it| it.began.at < claim.lost()) {
            // The wire can show that a release which was allowed to fail did not.
            let is_confirmed = case.had_reply(claim.request, release.began, claim.request.closed);
            log.count(release.doubt.filter(|_| !is_confirmed));
        }
    }
}

/// Whether the request asked the store after the record was to be gone, and was still kept out.
fn is_kept_out(case: &Case<'_>, key: &KeyHistory<'_>, vacancy: &Vacancy<'_>) -> bool {
    let is_gone = |claim: &Claim<'_>| {
        claim.key_end.to < vacancy.during.from
            || matches!(claim.freed().1, Freed::Released | Freed::KeyEnded)
    };
    // One that got a different request's response was let in, and is `mismatch`'s to judge.
    let is_misled = key
        .replays(case)
        .any(|(request, source)| request.id == vacancy.request.id && !source.is_for(request));
    key.before(vacancy).is_some_and(is_gone)
        && !is_misled
        && !key.has_met_rival(vacancy)
        && vacancy.has_asked(case)
}

/// `request` was answered from the record of `source`, which was to be gone.
fn outlived(case: &Case<'_>, request: &Exchange<'_>, source: &Claim<'_>) -> Option<Finding> {
    let status = source.run.and_then(|run| run.response).map(|response| response.status);
    let is_released = source.ending.is_some_and(|ending| !ending.stores) && request.run.is_none();
    let (holder, ttl) = (source.request, Ms(case.ttl));
    let why = match status {
        Some(status) if is_released => format!("the {status} of {holder} had to release the key"),
        None if is_released => format!("{holder} threw, which had to release the key"),
        _ if source.key_end.to < request.sent.at => {
            format!(
                "the key of {holder} had a ttl of {ttl}, and had ended by {}",
                Ms(source.key_end.to)
            )
        }
        _ => return None,
    };
    let message = format!("{request} {}, though {why}", case.answer(request));
    Some(
        Finding::new(Rule::Expiry, request, request.closed, message)
            .because(if is_released { Cause::NotReleased } else { Cause::NeverExpires })
            .with_claim(source)
            .wrong_record(),
    )
}

fn endless(
    case: &Case<'_>,
    request: &Exchange<'_>,
    at: Moment,
    record: &Record,
) -> Option<Finding> {
    let may_be_endless =
        record.status.is_none() && case.behaviour(request.server).freed_by == FreedBy::Never;
    (record.ttl_left_ms.is_none() && !may_be_endless).then(|| {
        let message = format!(
            "the record of {request} had no end at {}, so its key would never expire",
            Ms(at.at)
        );
        Finding::new(Rule::Expiry, request, at, message).because(Cause::NeverExpires)
    })
}
