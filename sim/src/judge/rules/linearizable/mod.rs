//! `linearizable`: each key's outcomes have an order that a sequential store accepts.
//!
//! It is the backstop: the other rules look at two or three requests, and this one at all of a
//! key's together. A refusal that a claim which never ran can explain is left out, as is one that
//! another rule has already objected to. A check is a key with two runs, a refusal or a late complete.

mod model;
mod search;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use self::model::{Action, Operation, Terms};
use self::search::{Found, search};
use super::Log;
use crate::judge::Cause;
use crate::judge::case::{Case, Exchange, Outcome};
use crate::judge::finding::Finding;
use crate::judge::key::{Claim, DoubleRun, KeyHistory, last_try};
use crate::judge::time::{Span, span};
use crate::terms::Rule;

const BASE_BUDGET: usize = 2_000_000;
const BUDGET_PER_OPERATION: usize = 2_000;

type Entry<'c> = (Operation, &'c Exchange<'c>);

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    let corrupted = BTreeSet::from_iter(log.findings.iter().filter_map(Finding::corrupted));
    for key in keys.iter().filter(|key| !corrupted.contains(&key.identity)) {
        // With one run and nobody refused, the other rules have said all that there is to say.
        if key.runs().nth(1).is_some() || key.requests.iter().any(|it| it.outcome.is_refusal()) {
            check_key(case, key, log);
        } else if key.runs().any(is_kept_after_its_lease) {
            log.count(None);
        }
    }
}

fn is_kept_after_its_lease(claim: &Claim<'_>) -> bool {
    claim.run.is_some_and(|run| run.replayed.is_some())
        && claim.ending.is_some_and(|ending| ending.began.at > claim.lease_end.from)
}

fn check_key(case: &Case<'_>, key: &KeyHistory<'_>, log: &mut Log) {
    // No sequential store goes back in time.
    if let Some(loss) = key.claims.iter().find_map(|claim| claim.lost_write) {
        return log.count(Some(loss));
    }
    let terms: Vec<Terms> = key.claims.iter().map(terms).collect();
    let mut entries = reads(case, key);
    entries.extend(key.claims.iter().enumerate().flat_map(|(run, claim)| writes(run, claim)));
    let operations: Vec<Operation> = entries.iter().map(|&(operation, _)| operation).collect();
    match search(&terms, &operations, BASE_BUDGET + BUDGET_PER_OPERATION * operations.len()) {
        Found::Order => log.count(None),
        Found::Stuck(index) => {
            let why = "; its lease may have ended first, but nobody had taken the key over";
            let late = key.double_runs().find(DoubleRun::has_late_complete);
            let plainer = late.map(|twice| twice.finding(case, Rule::Linearizable, why));
            log.report([plainer.unwrap_or_else(|| stuck(case, key, entries[index]))]);
        }
        Found::OverBudget => {
            let name = key.requests.first().map_or("", |request| request.name);
            log.doubt.get_or_insert(format!(
                "too many operations overlap on the key of `{name}` to decide `linearizable`"
            ));
        }
    }
}

fn terms(claim: &Claim<'_>) -> Terms {
    // A run that was cancelled, or whose commit failed, may have released its key.
    let may_be_released = claim.run.is_some()
        && claim.ending.is_none_or(|ending| ending.stores)
        && claim.gone() < claim.lost();
    Terms {
        fingerprint: claim.request.fingerprint,
        lease_end: claim.lease_end,
        key_end: span(claim.key_end.from.min(claim.wiped()), claim.key_end.to),
        taken_unseen: if may_be_released { claim.gone() } else { claim.taken_unseen },
    }
}

fn writes<'c>(run: usize, claim: &Claim<'c>) -> impl Iterator<Item = Entry<'c>> {
    let grant = Operation { action: Action::Claim(run), window: claim.granted, is_optional: false };
    // A retry that is still on the wire can win the key again, under the same token.
    let retry = (claim.last_granted > claim.granted.to).then_some(Operation {
        window: span(claim.granted.to, claim.last_granted),
        is_optional: true,
        ..grant
    });
    let ending = claim.ending.map(|ending| Operation {
        action: if ending.stores { Action::Complete(run) } else { Action::Release(run) },
        window: ending.window,
        is_optional: !ending.is_sure(),
    });
    let (request, has_run) = (claim.request, claim.run.is_some());
    [Some(grant), retry, ending]
        .into_iter()
        .flatten()
        .filter(move |_| has_run)
        .map(move |operation| (operation, request))
}

fn reads<'c>(case: &Case<'_>, key: &KeyHistory<'c>) -> Vec<Entry<'c>> {
    let mut reads: Vec<Entry<'c>> = key
        .requests
        .iter()
        .filter_map(|&request| {
            let (action, window) = read(case, key, request)?;
            Some((Operation { action, window, is_optional: false }, request))
        })
        .collect();
    // A read whose window holds that of a like read needs no instant of its own.
    reads.sort_by_key(|(read, _)| (read.action, read.window.to, Reverse(read.window.from)));
    reads.dedup_by(|(next, _), (kept, _)| {
        next.action == kept.action && next.window.from <= kept.window.from
    });
    reads
}

fn read(case: &Case<'_>, key: &KeyHistory<'_>, request: &Exchange<'_>) -> Option<(Action, Span)> {
    let life = request.life();
    match request.outcome {
        Outcome::Replay(run) if request.run.is_none() => {
            let source = key.place_of(case.facts.runs[run].request)?;
            let ended = key.claims[source].ending?.began.at;
            Some((Action::Replay(source), span(ended.clamp(life.from, life.to), life.to)))
        }
        Outcome::Conflict if request.response()?.status < 500 => {
            let window = last_try(case, request);
            let waits_for_rivals = case.behaviour(request.server).mismatch_waits;
            let is_unsure = |claim: &Claim<'_>| {
                if claim.is_for(request) { claim.run.is_none() } else { waits_for_rivals }
            };
            let blocking = || key.present(window).filter(|claim| claim.blocking().meets(window));
            let is_decidable = blocking().any(|claim| claim.is_for(request))
                && !blocking().any(is_unsure)
                && !key.may_meet_another_lock(case, request, window);
            is_decidable.then_some((Action::Conflict(request.fingerprint), window))
        }
        Outcome::Mismatch => key
            .rivals(request, life)
            .all(|claim| claim.run.is_some())
            .then_some((Action::Mismatch(request.fingerprint), life)),
        _ => None,
    }
}

fn stuck(case: &Case<'_>, key: &KeyHistory<'_>, (operation, request): Entry<'_>) -> Finding {
    const MOST_NAMED: usize = 6;
    let at = if operation.action.is_read() { request.closed } else { case.resolved(request) };
    let earlier = key.requests.iter().filter(|other| other.id != request.id && other.sent < at);
    let mut others: Vec<_> = earlier.rev().take(MOST_NAMED).collect();
    others.reverse();
    let told: Vec<String> =
        others.iter().map(|other| format!("{other} {}", case.fate(other))).collect();
    let message = format!(
        "{request} {}, which no order of operations on one record explains, given that {}",
        case.fate(request),
        told.join("; ")
    );
    let finding = Finding::new(Rule::Linearizable, request, at, message)
        .because(Cause::Unordered)
        .timed()
        .wrong_record();
    others
        .into_iter()
        .fold(finding, |finding, other| finding.with(other).with_event(case.resolved(other)))
}
