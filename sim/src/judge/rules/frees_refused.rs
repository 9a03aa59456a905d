//! `frees-refused`: a request that was refused leaves its key free, within `frees_within` of the
//! store being back.
//!
//! A check is a later request with that key, which came while a claim that was left behind would
//! still have kept it out.

use super::Log;
use crate::judge::Cause;
use crate::judge::allowance::Kind;
use crate::judge::case::{Case, Exchange};
use crate::judge::finding::Finding;
use crate::judge::key::{Claim, KeyHistory};
use crate::judge::time::{Ms, Time, micros, span};
use crate::terms::Rule;

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    for key in keys {
        key.requests.iter().for_each(|retry| check_retry(case, key, retry, log));
    }
}

/// When the claim that a refused request may have left had to be released. A server need not go on
/// trying once the lease that it asked for is over.
fn release_due(case: &Case<'_>, claim: &Claim<'_>) -> Option<Time> {
    let refused = claim.request;
    let within = micros(case.load_limits(refused.server).frees_within?);
    let due = case.allowed(refused.server).calm_for(Kind::SETBACKS, refused.closed.at, within);
    let is_refused = refused.run.is_none() && refused.response().is_some() && !refused.is_served();
    (is_refused && due < refused.sent.at + case.lease - case.drift).then_some(due)
}

fn check_retry(case: &Case<'_>, key: &KeyHistory<'_>, retry: &Exchange<'_>, log: &mut Log) {
    let others = key.present(case.waiting(retry)).filter(|claim| claim.request.id != retry.id);
    let with_due =
        |claim| Some((claim, release_due(case, claim).filter(|&due| due < retry.sent.at)?));
    // Any other claim would explain a wait or a refusal.
    let Some(left) = others.map(with_due).collect::<Option<Vec<_>>>() else { return };
    let in_lease = left.iter().filter(|(claim, _)| retry.sent.at < claim.lease_end.from);
    let Some(&(claim, due)) = in_lease.max_by_key(|(_, due)| due) else { return };
    let is_refused =
        key.is_conflict(case, retry) || retry.outcome.is_refusal() && !claim.is_for(retry);
    if !is_refused && retry.run.is_none() {
        return;
    }
    let excuse = |&(claim, due): &(&Claim<'_>, Time)| {
        let (server, releasing) = (claim.request.server, span(claim.request.sent.at, due));
        case.down(server, releasing).or(case.lost_write(server, releasing))
    };
    let waiver = left.iter().find_map(excuse);
    log.count(waiver);
    let resolved = case.resolved(retry);
    let has_waited =
        resolved.at > case.operation_end(retry.server, retry.arrived()).max(claim.lease_end.from);
    if waiver.is_none() && (is_refused || has_waited) {
        let refused = claim.request;
        let message = format!(
            "{retry} {}, though nothing had run under its key: {refused} {}, and the store was back in \
             time to free the key by {}",
            case.fate(retry),
            case.answer(refused),
            Ms(due),
        );
        let finding = Finding::new(Rule::FreesRefused, retry, resolved, message);
        log.report([finding
            .because(Cause::KeepsAbandonedClaim)
            .with_claim(claim)
            .with_event(refused.closed)
            .trusting_the_record()
            .timed()
            .beyond_if(true)]);
    }
}
