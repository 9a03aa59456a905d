//! `recovery`: prompt wakes come back within `relisten_within` of a notifier fault's end, every time.
//!
//! A check is a wake that follows such a fault, as in `prompt-wake`. For a server that always listens,
//! so is each time that it stopped.

use super::Log;
use super::prompt_wake::check_wakes;
use crate::judge::Cause;
use crate::judge::allowance::Kind;
use crate::judge::case::Case;
use crate::judge::finding::Finding;
use crate::judge::key::KeyHistory;
use crate::judge::time::{Ms, NEVER, span};
use crate::judge::wake::{Outage, was_silent};
use crate::profile::Listens;
use crate::terms::{Rule, ServerId};

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    check_wakes(case, keys, log, Rule::Recovery, |wake| {
        let Outage { part, server, ended, was_silent } = wake.outage(case)?;
        Some((
            format!("the last fault on the {part} of server {server} had ended at {}", Ms(ended)),
            was_silent,
        ))
    });
    let is_bound = |&server: &ServerId| {
        case.behaviour(server).listens == Listens::Always && case.limits(server).relisten < NEVER
    };
    case.servers().filter(is_bound).for_each(|server| check_gaps(case, server, log));
}

/// The wire shows whether a listener came back, with no waiter to ask.
fn check_gaps(case: &Case<'_>, server: ServerId, log: &mut Log) {
    let (changes, within) = (&case.traffic(server).listeners, case.limits(server).relisten);
    let ends = changes.iter().skip(1).map(|&(at, _)| Some(at)).chain([None]);
    // After the last probe the harness takes the servers apart, and one may go long before another.
    let probes = case.facts.requests.iter().filter(|request| case.is_probe(request));
    let end = probes.map(|probe| probe.sent.at).max().unwrap_or(case.end.at);
    for (&(lost, _), back) in changes.iter().zip(ends).filter(|((_, listeners), _)| *listeners == 0)
    {
        let gap = span(lost, back.unwrap_or(NEVER).min(end));
        let hindrances = [Kind::Deaf, Kind::Mute, Kind::Down, Kind::Paused];
        let free = case.allowed(server).extent(&hindrances, gap).map_or(lost, |last| last.to);
        if gap.to > free + within + case.operation_time(server, free) {
            let message = format!(
                "server {server} was not listening from {} to {}, though nothing hindered it after {} and it has {} to come back",
                Ms(gap.from),
                Ms(gap.to),
                Ms(free),
                Ms(within),
            );
            let finding = Finding::of_server(Rule::Recovery, server, case.end, message)
                .because(Cause::NoResubscribe);
            return log.report([finding.timed().beyond_if(was_silent(case, server, free))]);
        }
        if back.is_some() {
            log.count(None);
        }
    }
}
