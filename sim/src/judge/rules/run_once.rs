//! `run-once`: a key runs again only after a release, a lease that may have ended, its ttl, or data loss.
//!
//! A check is a duplicate or a retry that came while an earlier run's record had to keep it out.

use super::Log;
use crate::judge::Cause;
use crate::judge::allowance::{Allowance, Kind};
use crate::judge::case::{Case, Closing, Exchange};
use crate::judge::finding::Finding;
use crate::judge::key::{Claim, DoubleRun, KeyHistory};
use crate::judge::time::{Ms, Time, instant, span};
use crate::terms::Rule;

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    log.report(case.facts.requests.iter().filter_map(|request| ran_twice(case, request)));
    for key in keys {
        for request in &key.requests {
            let earlier = key.present(case.waiting(request)).filter(|claim| {
                claim.run.is_some() && claim.request.id != request.id && claim.is_for(request)
            });
            let waivers =
                earlier.filter_map(|it| keeps_out(case, it, request.sent.at.max(it.granted.from)));
            if let Some(waiver) = waivers.min_by_key(Option::is_some) {
                log.count(waiver);
            }
        }
        // A complete that comes after the lease is `linearizable`'s to judge.
        let double_runs = key.double_runs().filter(|twice| !twice.has_late_complete());
        log.report(
            double_runs.map(|it| it.finding(case, Rule::RunOnce, &circumstance(case, key, it))),
        );
        log.report(key.runs().filter_map(|claim| cancelled(case, key, claim)));
    }
}

/// `Some` if `claim`'s record is to keep a duplicate out at `time`, with the allowance for it not to.
fn keeps_out(case: &Case<'_>, claim: &Claim<'_>, time: Time) -> Option<Option<Allowance>> {
    if claim.key_end.from.min(claim.released()).min(claim.replaced) <= time {
        return None;
    }
    let lost = claim.data_loss.filter(|_| claim.wiped() <= time);
    if !claim.may_have_lapsed(instant(time)) {
        return Some(lost);
    }
    if claim.lapses.is_some()
        && claim.run?.ended.or(claim.run?.abandoned).is_none_or(|it| time < it.at)
    {
        let renewing = span(claim.lease_end.from, time);
        return case.allowed(claim.request.server).find(Kind::SETBACKS, renewing).map(Some);
    }
    let complete = claim.ending.filter(|it| it.stores && it.began.at < claim.taken.min(time))?;
    Some(lost.or(complete.doubt))
}

fn ran_twice(case: &Case<'_>, request: &Exchange<'_>) -> Option<Finding> {
    let (first, again) = (case.run_of(request)?.started, request.rerun?);
    let message = format!("{request} ran twice, at {} and at {}", Ms(first.at), Ms(again.at));
    Some(
        Finding::new(Rule::RunOnce, request, again, message)
            .because(Cause::RunsTwice)
            .with_event(first)
            .corrupting(),
    )
}

/// What happened between the two runs that may have cost the first its record.
fn circumstance(case: &Case<'_>, key: &KeyHistory<'_>, twice: DoubleRun<'_, '_>) -> String {
    let DoubleRun { first, second } = twice;
    let between = span(first.granted.to, second.granted.to);
    let is_refused = |request: &&&Exchange<'_>| {
        request.outcome.is_refusal() && between.contains(request.closed.at)
    };
    match key.requests.iter().rfind(is_refused) {
        _ if first.request.closing == Closing::Disconnected
            && first.run.is_some_and(|run| run.replayed.is_none()) =>
        {
            format!("; the client of {} had hung up", first.request)
        }
        Some(refused) => format!("; `{}` was refused in between", refused.name),
        None if twice.ignores_other_servers(case, key) => format!(
            "; the library has no claim across servers: server {} did not know that server {} was \
             running the key",
            second.request.server, first.request.server,
        ),
        None if twice.waited_for_the_lock(case) => "; it waited for the lock, and must read the \
            record once it has the lock, not before"
            .to_owned(),
        None => String::new(),
    }
}

/// A run that its server gave up because the client left, and that was then done again.
fn cancelled(case: &Case<'_>, key: &KeyHistory<'_>, claim: &Claim<'_>) -> Option<Finding> {
    let (request, run) = (claim.request, claim.run?);
    let abandoned = run
        .abandoned
        .filter(|&at| request.closing == Closing::Disconnected && request.closed < at)?;
    if case.down(request.server, span(run.started.at, abandoned.at)).is_some() {
        return None;
    }
    let again = key
        .present(span(abandoned.at, claim.key_end.from))
        .find(|again| again.run.is_some_and(|run| run.started > abandoned))?;
    let started = again.run?.started;
    let message = format!(
        "{} ran at {}, because the run of {request} was cancelled when its client left at {}",
        again.request,
        Ms(started.at),
        Ms(request.closed.at),
    );
    Some(
        Finding::new(Rule::RunOnce, again.request, started, message)
            .because(Cause::ClientCancels)
            .with_claim(claim)
            .with_event(abandoned)
            .wrong_record()
            .beyond_if(true),
    )
}
