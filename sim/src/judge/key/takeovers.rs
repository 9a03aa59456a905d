//! What the claims on one key say about each other: when each can have lost its record to another,
//! and when it must have.

use super::Claim;
use crate::judge::time::{NEVER, Time, Timeline, span};

pub(super) fn mark_takeovers(claims: &mut [Claim<'_>]) {
    let grants = |has_run: bool| {
        let claims = claims.iter().enumerate().filter(|(_, claim)| claim.run.is_some() == has_run);
        Timeline::new(claims.map(|(index, claim)| (claim.granted, index)))
    };
    let (of_runs, indeterminate) = (grants(true), grants(false));
    for index in 0..claims.len() {
        let claim = &claims[index];
        let ended = claim.sure_ending().map_or(NEVER, |ending| ending.window.to);
        let lapsed = span(claim.lease_end.from, ended.min(claim.key_end.to));
        let first_of = |grants: &Timeline<usize>| {
            let mut others = grants.meeting(lapsed).filter(|&it| it != index).map(|it| &claims[it]);
            let taker = others
                .find(|other| other.is_for(claim.request) && claim.may_have_lapsed(other.granted));
            taker.map_or(NEVER, |taker| taker.granted.from.max(lapsed.from))
        };
        let (seen, unseen) = (first_of(&of_runs), first_of(&indeterminate).min(claim.vanished()));
        (claims[index].taken, claims[index].taken_unseen) = (seen.min(unseen), unseen);
    }
}

/// A run's claim replaces every record that is surely older. Its ending also disposes of the
/// indeterminate claims: an earlier one is gone by then, and none can win while a response is stored.
pub(super) fn mark_replacements(claims: &mut [Claim<'_>]) {
    let runs = || claims.iter().filter(|claim| claim.run.is_some() && claim.lost_write.is_none());
    let grants = Replacements::new(runs().map(|claim| (claim.granted.from, claim.granted.to)));
    let endings = Replacements::new(runs().filter_map(|claim| {
        let ending = claim.effective_ending()?;
        Some((if ending.stores { claim.lost() } else { ending.window.from }, ending.window.to))
    }));
    for claim in claims {
        claim.replaced = grants.of(claim.last_granted);
        if claim.run.is_none() {
            claim.replaced = claim.replaced.min(endings.of(claim.last_granted));
        }
    }
}

/// Pairs of times: what was claimed before the first is gone by the second.
struct Replacements(Vec<(Time, Time)>);

impl Replacements {
    fn new(pairs: impl Iterator<Item = (Time, Time)>) -> Self {
        let mut pairs: Vec<_> = pairs.collect();
        pairs.sort_unstable();
        let mut earliest = NEVER;
        for (_, gone) in pairs.iter_mut().rev() {
            earliest = earliest.min(*gone);
            *gone = earliest;
        }
        Self(pairs)
    }

    fn of(&self, claimed: Time) -> Time {
        self.0
            .get(self.0.partition_point(|&(before, _)| before <= claimed))
            .map_or(NEVER, |&(_, gone)| gone)
    }
}
