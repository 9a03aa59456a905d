//! `exactly-once`: work is committed once for each stored response, and never without one.
//!
//! A check is a run, in a scenario that has work written in the transaction of its record. No
//! allowance waives one.

use super::Log;
use crate::history::RequestId;
use crate::judge::Cause;
use crate::judge::case::{Case, Outcome};
use crate::judge::finding::Finding;
use crate::judge::key::{Claim, KeyHistory};
use crate::judge::time::{Moment, Ms};
use crate::terms::{HARNESS, Rule};

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    let Some((read, work)) = &case.facts.work else { return };
    let commits = |id: RequestId| work.get(&id).copied().unwrap_or(0);
    for key in keys {
        let committed = Vec::from_iter(key.runs().filter(|claim| commits(claim.request.id) > 0));
        for claim in key.runs().filter(|claim| claim.request.server != HARNESS) {
            log.count_for(case, claim.request, None);
            let finding = match commits(claim.request.id) {
                0 => without_work(case, key, claim),
                1 => with_nothing_to_store(claim, *read)
                    .or_else(|| repeated(case, claim, &committed))
                    .or_else(|| not_stored(case, key, claim)),
                many => Some(about(claim, *read, format!("was committed {many} times"))),
            };
            log.report(finding.map(|finding| finding.with_claim(claim).corrupting()));
        }
    }
}

fn about(claim: &Claim<'_>, at: Moment, what: String) -> Finding {
    let message = format!("the work of {} {what}", claim.request);
    Finding::new(Rule::ExactlyOnce, claim.request, at, message)
}

/// A response that some client got, for work that was rolled back.
fn without_work(case: &Case<'_>, key: &KeyHistory<'_>, claim: &Claim<'_>) -> Option<Finding> {
    claim.ending.filter(|ending| ending.stores)?;
    let own = Some(claim.request).filter(|request| request.outcome == Outcome::Own);
    let mut replays = key.replays(case).filter(|(_, source)| source.request.id == claim.request.id);
    let told = own.or_else(|| Some(replays.next()?.0))?;
    let message = format!(
        "{told} {}, though the work of `{}` was never committed",
        case.answer(told),
        claim.request.name
    );
    Some(Finding::new(Rule::ExactlyOnce, told, told.closed, message).because(if own.is_some() {
        Cause::AnswersUncommitted
    } else {
        Cause::RecordWithoutWork
    }))
}

fn with_nothing_to_store(claim: &Claim<'_>, read: Moment) -> Option<Finding> {
    let run = claim.run?;
    let why = match (run.ended, run.response) {
        _ if claim.ending.is_some_and(|ending| ending.stores) => return None,
        (None, _) => "its handler never ended".to_owned(),
        (_, None) => "its handler threw".to_owned(),
        (_, Some(response)) => format!("its status {} frees the key", response.status),
    };
    Some(
        about(claim, run.ended.unwrap_or(read), format!("was committed with no response: {why}"))
            .because(Cause::FailedRunCommits),
    )
}

/// Two commits need two records, so one of the keys must have ended before the other began.
fn repeated(case: &Case<'_>, claim: &Claim<'_>, committed: &[&Claim<'_>]) -> Option<Finding> {
    let started = case.resolved(claim.request);
    let earlier = committed.iter().find(|other| {
        case.resolved(other.request) < started
            && claim.last_granted < other.key_end.from
            && other.last_granted < claim.key_end.from
    })?;
    let what = format!(
        "was committed, and so was that of {}, whose key could not end before {}",
        earlier.request,
        Ms(earlier.key_end.from)
    );
    let is_within_ttl = claim.last_granted < earlier.request.sent.at + case.ttl - case.drift;
    Some(
        about(claim, started, what)
            .because(Cause::WorkWithoutRecord)
            .with_claim(earlier)
            .timed_if(!is_within_ttl),
    )
}

/// A later request that found no response, while that of the committed work had to be there.
fn not_stored(case: &Case<'_>, key: &KeyHistory<'_>, claim: &Claim<'_>) -> Option<Finding> {
    let committed_by = claim.ending?.window.to;
    let later = key.requests.iter().find(|later| {
        later.sent.at > committed_by
            && case.resolved(later).at < claim.key_end.from
            && (later.run.is_some() || claim.is_for(later) && key.is_conflict(case, later))
    })?;
    let message = format!(
        "{later} {}, though the work of {} was committed by {}: its response was not stored with it",
        case.fate(later),
        claim.request,
        Ms(committed_by)
    );
    Some(
        Finding::new(Rule::ExactlyOnce, later, case.resolved(later), message)
            .because(Cause::WorkWithoutRecord)
            .timed(),
    )
}
