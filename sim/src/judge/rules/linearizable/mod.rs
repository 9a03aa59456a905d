//! `linearizable`: each key's outcomes have an order that a sequential store accepts.
//!
//! It is the backstop: the other rules look at two or three requests, and this one at all of a
//! key's together. A refusal that a claim which never ran can explain is left out, as is one that
//! another rule has already objected to.

mod model;
mod search;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use self::model::{Action, Operation, Terms};
use self::search::{Found, search};
use crate::judge::case::{Case, Exchange, Outcome};
use crate::judge::finding::Finding;
use crate::judge::ledger::{Hold, Ledger};
use crate::judge::time::{Span, span};
use crate::terms::Rule;

const BASE_BUDGET: usize = 2_000_000;
const BUDGET_PER_OPERATION: usize = 2_000;

type Entry<'c> = (Operation, &'c Exchange<'c>);

/// An error says why the key could not be decided.
pub(super) fn of_key(case: &Case<'_>, ledger: &Ledger<'_>) -> Result<Option<Finding>, String> {
    // With one run and nobody refused, the other rules have said all that there is to say.
    if ledger.runs().nth(1).is_none()
        && !ledger.requests.iter().any(|request| request.outcome.is_refusal())
    {
        return Ok(None);
    }
    let terms: Vec<Terms> = ledger.holds.iter().map(terms).collect();
    let mut entries = reads(case, ledger);
    entries.extend(ledger.holds.iter().enumerate().flat_map(|(run, hold)| writes(run, hold)));
    let operations: Vec<Operation> = entries.iter().map(|&(operation, _)| operation).collect();
    match search(&terms, &operations, BASE_BUDGET + BUDGET_PER_OPERATION * operations.len()) {
        Found::Order => Ok(None),
        Found::Stuck(index) => {
            let why = "; a holder whose lease has ended can complete until somebody takes over";
            let plainer = ledger.clash_under(case, Rule::Linearizable, |_, _| why.to_owned());
            Ok(plainer.or_else(|| Some(stuck(case, ledger, entries[index]))))
        }
        Found::OverBudget => Err(format!(
            "too many operations overlap on the key of `{}` to decide `linearizable`",
            ledger.requests.first().map_or("", |request| request.name),
        )),
    }
}

fn terms(hold: &Hold<'_>) -> Terms {
    // A run that was cancelled may have released its key.
    let is_cancelled = hold.run.is_some() && hold.ending.is_none() && hold.gone() < hold.lost();
    Terms {
        fingerprint: hold.request.fingerprint,
        lease_end: hold.lease_end,
        key_end: span(hold.key_end.from.min(hold.wiped), hold.key_end.to),
        usurped: if is_cancelled { hold.gone() } else { hold.usurped },
    }
}

fn writes<'c>(run: usize, hold: &Hold<'c>) -> impl Iterator<Item = Entry<'c>> {
    let claim = Operation { action: Action::Claim(run), window: hold.claim, is_optional: false };
    // A retry that is still on the wire can win the key again, under the same token.
    let retry = (hold.last_claim > hold.claim.to).then_some(Operation {
        window: span(hold.claim.to, hold.last_claim),
        is_optional: true,
        ..claim
    });
    let ending = hold.ending.map(|ending| Operation {
        action: if ending.stores { Action::Complete(run) } else { Action::Release(run) },
        window: ending.window,
        is_optional: !ending.is_sure,
    });
    let (request, has_run) = (hold.request, hold.run.is_some());
    [Some(claim), retry, ending]
        .into_iter()
        .flatten()
        .filter(move |_| has_run)
        .map(move |operation| (operation, request))
}

fn reads<'c>(case: &Case<'_>, ledger: &Ledger<'c>) -> Vec<Entry<'c>> {
    let mut reads: Vec<Entry<'c>> = ledger
        .requests
        .iter()
        .filter_map(|&request| {
            let (action, window) = read(case, ledger, request)?;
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

fn read(case: &Case<'_>, ledger: &Ledger<'_>, request: &Exchange<'_>) -> Option<(Action, Span)> {
    let life = request.life();
    match request.outcome {
        Outcome::Replay(run) if request.run.is_none() => {
            let source = ledger.place_of(case.facts.runs[run].request)?;
            let ended = ledger.holds[source].ending?.began.at;
            Some((Action::Replay(source), span(ended.clamp(life.from, life.to), life.to)))
        }
        Outcome::Conflict if request.response()?.status < 500 => {
            let window = ledger.last_try(case, request);
            let waits_for_rivals = case.behaviour(request.server).mismatch_waits;
            let is_unsure = |hold: &Hold<'_>| {
                if hold.is_for(request) { hold.run.is_none() } else { waits_for_rivals }
            };
            let blocking = || ledger.present(window).filter(|hold| hold.blocking().meets(window));
            let is_decidable =
                blocking().any(|hold| hold.is_for(request)) && !blocking().any(is_unsure);
            is_decidable.then_some((Action::Conflict(request.fingerprint), window))
        }
        Outcome::Mismatch => ledger
            .rivals(request, life)
            .all(|hold| hold.run.is_some())
            .then_some((Action::Mismatch(request.fingerprint), life)),
        _ => None,
    }
}

fn stuck(case: &Case<'_>, ledger: &Ledger<'_>, (operation, request): Entry<'_>) -> Finding {
    const MOST_NAMED: usize = 6;
    let at = if operation.action.is_read() { request.closed } else { case.resolved(request) };
    let earlier = ledger.requests.iter().filter(|other| other.id != request.id && other.sent < at);
    let mut others: Vec<_> = earlier.rev().take(MOST_NAMED).collect();
    others.reverse();
    let told: Vec<String> =
        others.iter().map(|other| format!("{other} {}", case.fate(other))).collect();
    let message = format!(
        "{request} {}, which no order of operations on one record explains, given that {}",
        case.fate(request),
        told.join("; ")
    );
    let finding = Finding::new(Rule::Linearizable, request, at, message).timed();
    others
        .into_iter()
        .fold(finding, |finding, other| finding.with(other).with_event(case.resolved(other)))
}
