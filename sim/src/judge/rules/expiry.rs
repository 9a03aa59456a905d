//! `expiry`: a key is gone after its ttl, and a released key runs again.

use crate::judge::case::{Case, Exchange};
use crate::judge::finding::Finding;
use crate::judge::ledger::{Hold, Ledger};
use crate::judge::time::Ms;
use crate::profile::FreedBy;
use crate::terms::Rule;

pub(super) fn of_key(case: &Case<'_>, ledger: &Ledger<'_>, found: &mut Vec<Finding>) {
    let refusals =
        ledger.false_mismatches().filter_map(|(request, before)| Some((request, before?)));
    found
        .extend(ledger.replays(case).find_map(|(request, source)| outlived(case, request, source)));
    found.extend(refusals.filter_map(|(request, source)| outlived(case, request, source)));
    found
        .extend(ledger.missed_under(case, Rule::Expiry, |_| {
            "; a key that is free must run again".to_owned()
        }));
}

/// `request` was answered from the record of `source`, which was to be gone.
fn outlived(case: &Case<'_>, request: &Exchange<'_>, source: &Hold<'_>) -> Option<Finding> {
    let status = source.run.and_then(|run| run.response).map(|response| response.status);
    let is_released = source.ending.is_some_and(|ending| !ending.stores) && request.run.is_none();
    let (holder, ttl) = (source.request, Ms(case.ttl));
    let why = match status {
        Some(status) if is_released => format!("the {status} of {holder} had to release the key"),
        None if is_released => format!("{holder} threw, which had to release the key"),
        _ if source.key_end.to < request.sent.at => {
            format!(
                "the key of {holder} had a ttl of {ttl}, and had ended by {}",
                Ms(source.key_end.to)
            )
        }
        _ => return None,
    };
    let message = format!("{request} {}, though {why}", case.answer(request));
    Some(Finding::new(Rule::Expiry, request, request.closed, message).with_hold(source))
}

/// A record that the harness found with no end.
pub(super) fn of_records(case: &Case<'_>, found: &mut Vec<Finding>) {
    found.extend(case.facts.inspections.iter().find_map(|&(at, request, record)| {
        let (request, record) = (&case.facts.requests[request], record?);
        let may_be_endless =
            record.status.is_none() && case.behaviour(request.server).freed_by == FreedBy::Never;
        (record.ttl_left_ms.is_none() && !may_be_endless).then(|| {
            let message = format!(
                "the record of {request} had no end at {}, so its key would never expire",
                Ms(at.at)
            );
            Finding::new(Rule::Expiry, request, at, message)
        })
    }));
}
