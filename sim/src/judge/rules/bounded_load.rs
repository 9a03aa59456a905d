//! `bounded-load`: nothing spins. Store operations stay within twice the scheduled tries and
//! delivered wakes, and a refused listener asks again at most 50 times in 10 s.
//!
//! A check is a server that made store calls.

use std::collections::BTreeMap;

use super::Log;
use crate::judge::Cause;
use crate::judge::allowance::Kind;
use crate::judge::case::{Case, Exchange};
use crate::judge::finding::Finding;
use crate::judge::key::KeyHistory;
use crate::judge::time::{
    MILLISECOND, Moment, Ms, SECOND, Span, Tally, Time, micros, span, within,
};
use crate::terms::{FaultKind, Rule, ServerId};

/// The tries with which a schedule works up to its longest gap, with the first and the last.
const OPENING_TRIES: i64 = 7;
/// While the store fails, a call may be retried this often.
const RETRY_GAP: Time = 50 * MILLISECOND;
const RENEWALS_PER_LEASE: i64 = 4;
const MAX_SUBSCRIBES: usize = 50;
const SUBSCRIBE_WINDOW: Time = 10 * SECOND;

/// What one server spent on one family of keys, and what it had reason to.
#[derive(Default)]
struct Account {
    calls: i64,
    last_call: Option<Moment>,
    operations: i64,
    wakes: Tally,
    first_request: Option<usize>,
}

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    for server in case.servers() {
        if !case.traffic(server).calls.is_empty() {
            log.count(None);
        }
        log.report(spinning(case, keys, server));
        log.report(hammering(case, server));
    }
}

fn spinning(case: &Case<'_>, keys: &[KeyHistory<'_>], server: ServerId) -> Option<Finding> {
    let (traffic, requests) = (case.traffic(server), &case.facts.requests);
    let family = |about: Option<u32>| about.and_then(|about| requests[about as usize].family);
    // `None` has what cannot be put down to a key.
    let mut accounts: BTreeMap<Option<usize>, Account> = BTreeMap::new();
    for call in &traffic.calls {
        let account = accounts.entry(family(call.about)).or_default();
        (account.calls, account.last_call) = (account.calls + 1, Some(call.sent));
    }
    for delivery in
        traffic.deliveries.iter().filter(|delivery| delivery.about.is_some() || !delivery.forged)
    {
        accounts.entry(family(delivery.about)).or_default().wakes.add(delivery.at, delivery.count);
    }
    let mut whole = accounts.remove(&None).unwrap_or_default();
    // Housekeeping, such as deleting ended rows.
    whole.operations = OPENING_TRIES + case.end.at / SECOND;
    for (index, request) in
        requests.iter().enumerate().filter(|(_, request)| request.server == server)
    {
        let Some(key) = request.identity else { continue };
        let account = accounts.entry(request.family).or_default();
        let waiting = waiting(case, request);
        let wakes = account.wakes.during(waiting)
            + whole.wakes.during(waiting)
            + traffic.subscriptions.during(waiting);
        let local_wakes =
            keys[key].present(waiting).filter(|claim| claim.run.is_some()).count() as i64;
        account.operations = account
            .operations
            .saturating_add(scheduled(case, request, waiting) + wakes + local_wakes);
        account.first_request.get_or_insert(index);
    }
    let width = i64::from(case.behaviour(server).calls_per_operation);
    let excess = |account: &Account, what: String| {
        let allowed = account.operations.saturating_mul(2 * width);
        let message = format!(
            "server {server} made {} store calls {what}, where its polls and wakes account for {allowed} at most",
            account.calls,
        );
        Some(
            Finding::of_server(Rule::BoundedLoad, server, account.last_call?, message)
                .because(Cause::Spins),
        )
    };
    let is_excess =
        |account: &Account| account.calls > account.operations.saturating_mul(2 * width);
    for account in accounts.values() {
        if let Some(request) =
            account.first_request.map(|request| &requests[request]).filter(|_| is_excess(account))
        {
            return Some(
                excess(account, format!("for the key of `{}`", request.name))?.with(request),
            );
        }
        whole.calls += account.calls;
        whole.operations = whole.operations.saturating_add(account.operations);
        whole.last_call = whole.last_call.max(account.last_call);
    }
    is_excess(&whole).then(|| excess(&whole, "in all".to_owned()))?
}

fn waiting(case: &Case<'_>, request: &Exchange<'_>) -> Span {
    let waiting = case.waiting(request);
    span(waiting.from, case.left(request).map_or(waiting.to, |unseen| unseen.during.to))
}

/// The operations that `request` needs with no wake.
fn scheduled(case: &Case<'_>, request: &Exchange<'_>, waiting: Span) -> i64 {
    let (behaviour, allowed) = (case.behaviour(request.server), case.allowed(request.server));
    let tries = OPENING_TRIES + waiting.length() / micros(behaviour.max_poll).max(MILLISECOND);
    let run = case
        .run_of(request)
        .map(|run| span(run.started.at, run.ended.or(run.abandoned).unwrap_or(case.end).at));
    let renewals = run
        .filter(|_| behaviour.renews)
        .map_or(0, |run| RENEWALS_PER_LEASE * run.length() / case.lease.max(MILLISECOND));
    // A release that follows a failed claim is retried after the answer.
    let last = run.map_or(waiting.to, |run| run.to).max(request.closed.at);
    let active = span(waiting.from, case.operation_end(request.server, last).min(case.end.at));
    let failing = Kind::FAILURES.iter().map(|&kind| allowed.total(kind, active)).max();
    tries + renewals + failing.unwrap_or(0) / RETRY_GAP
}

/// One finding for each refusal, so that an earlier one hides no later one.
fn hammering(case: &Case<'_>, server: ServerId) -> impl Iterator<Item = Finding> {
    let traffic = case.traffic(server);
    let refusals = case.facts.faults.iter().filter(move |fault| {
        fault.plan.kind == FaultKind::RefuseSubscribe && fault.plan.targets(server)
    });
    refusals.filter_map(|fault| Some(span(fault.began?.at, fault.ended))).filter_map(move |refused| {
        let attempts = within(&traffic.subscribe_attempts, refused, |attempt| attempt.at);
        attempts.iter().enumerate().find_map(|(index, &first)| {
            // A subject that subscribes for its waiters may ask once for each.
            let allowed = MAX_SUBSCRIBES + traffic.arrivals.during(span(first.at, first.at + SUBSCRIBE_WINDOW)) as usize;
            let last = *attempts.get(index + allowed).filter(|last| last.at - first.at <= SUBSCRIBE_WINDOW)?;
            let message = format!(
                "server {server} asked to listen {} times from {} to {} while it was being refused, \
                 where the limit is {MAX_SUBSCRIBES} times in 10 s",
                allowed + 1,
                Ms(first.at),
                Ms(last.at),
            );
            Some(Finding::of_server(Rule::BoundedLoad, server, last, message).because(Cause::ListenerSpins).with_event(first).beyond_if(true))
        })
    })
}
