//! `keeps-response`: a response that a client got is stored within `saves_within` of the store being
//! back, if its server lives and that is within its lease.
//!
//! A check is a retry that came after that, of a request whose save had met a setback.

use super::Log;
use crate::judge::Cause;
use crate::judge::allowance::Kind;
use crate::judge::case::{Case, Outcome};
use crate::judge::finding::Finding;
use crate::judge::key::{Claim, KeyHistory};
use crate::judge::time::{Ms, Time, micros, span};
use crate::terms::{HARNESS, Rule};

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    for key in keys {
        for claim in key.runs() {
            if let Some(due) = save_due(case, claim) {
                check_retries(case, key, claim, due, log);
            }
        }
    }
}

/// When a save that may have failed at first had to be made up.
fn save_due(case: &Case<'_>, claim: &Claim<'_>) -> Option<Time> {
    let (holder, allowed) = (claim.request, case.allowed(claim.request.server));
    let within = micros(case.load_limits(holder.server).saves_within?);
    let ended = claim.ending.filter(|ending| ending.stores)?.began.at;
    allowed.lasting(Kind::SETBACKS, span(ended, holder.closed.at)).next()?;
    // A load that goes on must not put the save off for good, so it gets only the time to resume.
    let overload = allowed.find(&[Kind::Overloaded], holder.life());
    let resuming = overload.and(case.load_limits(holder.server).resumes_within).map_or(0, micros);
    let due = allowed.calm_for(Kind::FAULTS, holder.closed.at, resuming + within);
    let is_promised = holder.outcome == Outcome::Own && holder.server != HARNESS;
    (is_promised && due < claim.lease_end.from).then_some(due)
}

fn check_retries(
    case: &Case<'_>,
    key: &KeyHistory<'_>,
    claim: &Claim<'_>,
    due: Time,
    log: &mut Log,
) {
    let holder = claim.request;
    let died = case.down(holder.server, span(holder.closed.at, due));
    for retry in key.requests.iter().filter(|it| claim.is_for(it) && it.sent.at > due) {
        let resolved = case.resolved(retry);
        let is_lost = retry.run.is_some() || key.is_conflict(case, retry);
        if resolved.at >= claim.key_end.from || !(is_lost || retry.is_served()) {
            continue;
        }
        let waiver = died.or(claim.data_loss.filter(|_| claim.wiped() <= resolved.at));
        let waiver = waiver.or(claim.lost_write.filter(|loss| loss.during.from <= resolved.at));
        log.count(waiver);
        if is_lost && waiver.is_none() {
            let message = format!(
                "{retry} {}, though the client of {holder} had its response at {}, its server lived, and \
                 the store was back in time to save it by {}",
                case.fate(retry),
                Ms(holder.closed.at),
                Ms(due),
            );
            let finding = Finding::new(Rule::KeepsResponse, retry, resolved, message)
                .because(Cause::DropsSave);
            log.report([finding.with_claim(claim).wrong_record().timed().beyond_if(true)]);
        }
    }
}
