//! `honest-conflict`: a conflict comes only while the key is held, and only after the whole wait.
//!
//! A check is a conflict, or a waiter whose wait ran out after its key was completed or freed.

use super::Log;
use crate::judge::Cause;
use crate::judge::case::{Case, Exchange};
use crate::judge::finding::Finding;
use crate::judge::key::{Claim, KeyHistory, Vacancy, last_try};
use crate::judge::time::{MILLISECOND, Ms, micros};
use crate::profile::InFlight;
use crate::terms::Rule;

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    for key in keys {
        for request in key.requests.iter().filter(|request| key.is_conflict(case, request)) {
            let last_try = last_try(case, request);
            let holders = key.present(last_try).filter(|claim| claim.blocking().meets(last_try));
            let doubts = holders.map(|claim| claim.doubt.or(claim.ending.and_then(|it| it.doubt)));
            log.count(doubts.min_by_key(Option::is_some).flatten());
            log.report(too_early(case, key, request));
        }
        let has_run_out =
            |it: &&&Exchange<'_>| case.waiting(it).length() > case.limits(it.server).wait;
        for request in key.requests.iter().filter(|it| !it.outcome.is_refusal()).filter(has_run_out)
        {
            if let Some((_, ending)) = key.awaited(case, request) {
                log.count(ending.doubt);
            }
        }
        // A waiter that did not even poll is `poll-bound`'s to judge.
        let is_dishonest = |it: &&Vacancy<'_>| {
            it.is_refused && (!it.is_overdue || key.before(it).is_none() || it.has_asked(case))
        };
        log.report(
            key.missed()
                .filter(is_dishonest)
                .map(|vacancy| key.finding(case, Rule::HonestConflict, vacancy, "")),
        );
    }
}

fn too_early(case: &Case<'_>, key: &KeyHistory<'_>, request: &Exchange<'_>) -> Option<Finding> {
    let (server, life) = (request.server, request.life());
    let wait = case.limits(server).wait;
    let behaviour = case.behaviour(server);
    // Timers in whole milliseconds round. The wait for a lock is timed by the store, in its grain.
    let grain = if behaviour.holds_a_lock() { micros(behaviour.clock_grain) } else { MILLISECOND };
    if life.length() >= wait - micros(case.setup.precision.clock) - grain {
        return None;
    }
    let may_have_left = |claim: &Claim<'_>| {
        claim.run.is_none() || claim.gone().min(claim.lease_end.from) <= life.to
    };
    let has_nobody_to_wait_for =
        !behaviour.waiter_takes_over && key.present(life).any(may_have_left);
    (!has_nobody_to_wait_for).then(|| {
        let (answer, waited) = (case.answer(request), Ms(life.length()));
        let wait = match behaviour.in_flight {
            InFlight::Block => "a wait that its profile says has no limit".to_owned(),
            _ => format!("its wait of {}", Ms(wait)),
        };
        let message = format!("{request} {answer}, after only {waited} of {wait}");
        Finding::new(Rule::HonestConflict, request, request.closed, message)
            .because(Cause::GivesUpEarly)
    })
}
