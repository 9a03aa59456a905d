//! `survives`: no server exits, panics, leaks or fails a request for no reason, and all serve again
//! once faults end.
//!
//! A check is a request.

use super::Log;
use crate::judge::Cause;
use crate::judge::allowance::{Allowance, Kind};
use crate::judge::case::{Case, Closing, Exchange, Outcome};
use crate::judge::finding::Finding;
use crate::judge::key::KeyHistory;
use crate::judge::time::{Moment, Ms, instant, span};
use crate::terms::{HARNESS, Rule, ServerId};

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    for server in case.servers() {
        match case.traffic(server).crash {
            Some((at, detail)) => check_crash(case, server, at, detail, log),
            None => log.report(leaks(case, server).chain(stays_away(case, server))),
        }
    }
    for request in case.facts.requests.iter().filter(|request| request.server != HARNESS) {
        let waiver = may_fail(case, request);
        log.count(waiver);
        if waiver.is_none() && has_failed(case, keys, request) {
            log.report([failed(case, request)]);
        }
    }
}

/// The allowance for `request` to fail.
pub(super) fn may_fail(case: &Case<'_>, request: &Exchange<'_>) -> Option<Allowance> {
    let (server, life) = (request.server, request.life());
    let threw =
        case.allowed(server).find_for(request, &[Kind::Threw], span(life.from, case.end.at));
    // The harness may hear of a broken connection just before it notes the kill.
    threw.or(case.down(server, span(life.from, life.to + case.hop))).or(case.failure(server, life))
}

/// Whether its client got neither a handler's response nor a refusal that the protocol has.
pub(super) fn has_failed(case: &Case<'_>, keys: &[KeyHistory<'_>], request: &Exchange<'_>) -> bool {
    let is_broken = matches!(request.closing, Closing::Broken(_));
    // What a stale holder's client gets is `fencing`'s to judge.
    let is_stale = || {
        let claim = request
            .identity
            .map(|it| &keys[it])
            .and_then(|key| Some(&key.claims[key.place_of(request.id as usize)?]));
        claim.is_some_and(|claim| claim.lost() <= request.closed.at)
    };
    let behaviour = case.behaviour(request.server);
    let is_refusal =
        |status| [behaviour.conflict_status, behaviour.mismatch_status].contains(&status);
    match request.outcome {
        Outcome::Strange if !request.response().is_some_and(|it| is_refusal(it.status)) => true,
        Outcome::Error | Outcome::Strange => !is_stale(),
        Outcome::Replay(_) => request.run.is_some() && !is_stale(),
        Outcome::BadKey => request.run.is_some(),
        Outcome::BodyRefused => false,
        // An HTTP server may hang up on a malformed header.
        _ => is_broken && (request.identity.is_some() || request.request.key_headers.is_empty()),
    }
}

fn failed(case: &Case<'_>, request: &Exchange<'_>) -> Finding {
    let (server, answer) = (request.server, case.answer(request));
    let backed_off = case.allowed(server).extent(Kind::FAILURES, span(0, request.sent.at));
    let hint = backed_off.map_or_else(String::new, |until| {
        format!(
            "; after the last store fault its `store_back_off` let it fail until {}",
            Ms(until.to)
        )
    });
    let hint = on_demoted_node(case, request).map_or(hint, str::to_owned);
    let message = format!(
        "{request} {answer}, though its server was up, its store was healthy and no handler threw{hint}"
    );
    let finding = Finding::new(Rule::Survives, request, request.closed, message)
        .because(backed_off.map_or(Cause::FailsUnprovoked, |_| Cause::BacksOffTooLong))
        .timed_if(backed_off.is_some() || case.may_time_out(server, request.life()));
    // One that ran may have failed for losing a key that it should never have shared.
    if request.run.is_some() { finding.wrong_record() } else { finding }
}

/// Says so, if `request` failed as it would on a connection that a failover left behind.
fn on_demoted_node(case: &Case<'_>, request: &Exchange<'_>) -> Option<&'static str> {
    let has_failed_over = case.facts.faults.iter().any(|fault| {
        fault.plan.kind.fails_over()
            && fault.is_on_store(case.setup.pair)
            && fault.ended < request.sent.at
    });
    let was_refused = case.calls_for(request, request.life()).any(|call| !call.is_replied());
    (has_failed_over && was_refused).then_some(
        "; since the failover, a connection whose writes are refused as read-only must be replaced",
    )
}

fn check_crash(case: &Case<'_>, server: ServerId, at: Moment, detail: &str, log: &mut Log) {
    let waiver = case.allowed(server).find(&[Kind::NoStart], instant(at.at));
    log.count(waiver);
    let hits = case.facts.faults.iter().filter_map(|fault| {
        Some((fault.hits_on(server).rfind(|hit| hit.at <= at.at)?.at, fault.plan.kind))
    });
    let after = hits
        .max()
        .map_or_else(String::new, |(hit, kind)| format!(", after `{kind}` at {}", Ms(hit)));
    let message = format!("server {server} exited or panicked at {}{after}: {detail}", Ms(at.at));
    log.report(
        waiver.is_none().then(|| {
            Finding::of_server(Rule::Survives, server, at, message).because(Cause::Crashes)
        }),
    );
}

fn leaks(case: &Case<'_>, server: ServerId) -> impl Iterator<Item = Finding> {
    case.facts.leaks.iter().filter(move |leak| leak.1 == server).map(move |&(at, _, what, count)| {
        let message =
            format!("once all was quiet, server {server} still had more {what} than when idle ({count} more)");
        Finding::of_server(Rule::Survives, server, at, message).because(Cause::Leaks).beyond_if(true)
    })
}

/// A server that served none of the requests which it was sent after the last step.
fn stays_away(case: &Case<'_>, server: ServerId) -> Option<Finding> {
    let sent_last = case.facts.requests.iter().rev().take_while(|request| case.is_probe(request));
    let probes = Vec::from_iter(sent_last.filter(|probe| probe.server == server));
    let last = *probes.first()?;
    // The harness waits out every back-off that has an end.
    let backing_off = case.allowed(server).find(Kind::FAILURES, instant(last.sent.at));
    let has_backed_off = case.allowed(server).find(Kind::FAILURES, span(0, last.sent.at)).is_some();
    (backing_off.is_none() && probes.iter().all(|probe| probe.outcome != Outcome::Own)).then(|| {
        let message = format!(
            "server {server} did not serve again once all faults had ended: of {} requests with fresh keys, the last {}{}",
            probes.len(),
            case.answer(last),
            on_demoted_node(case, last).unwrap_or_default(),
        );
        Finding::new(Rule::Survives, last, last.closed, message).because(if has_backed_off { Cause::BacksOffTooLong } else { Cause::FailsUnprovoked }).timed()
    })
}
