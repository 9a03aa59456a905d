//! `takeover`: when a holder dies, its key runs again within a poll of the lease's end.
//!
//! A check is a lease or a lock that ended with no ending, and a duplicate that was there to take it over.

use super::Log;
use crate::judge::case::{Case, Outcome};
use crate::judge::key::{Claim, Freed, KeyHistory, Vacancy};
use crate::terms::Rule;

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    for key in keys {
        let is_unended = |claim: &&Claim<'_>| {
            claim.sure_ending().is_none_or(|ending| ending.began.at > claim.lease_end.from)
        };
        for claim in key.runs().filter(is_unended).filter(|it| it.lease_end.from < it.key_end.from)
        {
            count(case, key, claim, log);
        }
        let is_ignored = |vacancy: &&Vacancy<'_>| {
            key.before(vacancy).is_some_and(|claim| claim.freed().1 == Freed::LeaseEnded)
                && (vacancy.is_overdue || vacancy.has_asked(case))
        };
        log.report(key.missed().filter(is_ignored).map(|vacancy| {
            let why = match key.before(vacancy).is_some_and(|claim| claim.lock.is_some()) {
                true => "; with `freed_by = \"connection\"`, a dead connection must free its key",
                false => "",
            };
            key.finding(case, Rule::Takeover, vacancy, why)
        }));
    }
}

fn count(case: &Case<'_>, key: &KeyHistory<'_>, claim: &Claim<'_>, log: &mut Log) {
    let lapsed =
        claim.lease_end.from..=claim.sure_ending().map_or(claim.key_end.from, |it| it.began.at);
    let duplicates = key.requests.iter().filter(|it| it.id != claim.request.id && claim.is_for(it));
    let waivers = duplicates.filter(|it| lapsed.contains(&case.resolved(it).at)).filter_map(|it| {
        let waiting = case.waiting(it);
        match it.outcome {
            _ if it.run.is_some() => Some(None),
            Outcome::Error | Outcome::Nothing => {
                case.down(it.server, waiting).or(case.failure(it.server, waiting)).map(Some)
            }
            _ => None,
        }
    });
    if let Some(waiver) = waivers.min_by_key(Option::is_some) {
        log.count(waiver);
    }
}
