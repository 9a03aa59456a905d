//! Two runs that cannot both have had the key.

use super::{Claim, KeyHistory};
use crate::judge::Cause;
use crate::judge::case::{Case, Closing, Injection, Outcome};
use crate::judge::finding::Finding;
use crate::judge::time::{Ms, NEVER};
use crate::terms::Rule;

/// A subject that runs everything would have one for each request, and they all say the same.
const MOST_FOUND: usize = 16;

/// `second` ran while `first` surely had the key.
#[derive(Clone, Copy)]
pub(in crate::judge) struct DoubleRun<'k, 'c> {
    pub first: &'k Claim<'c>,
    pub second: &'k Claim<'c>,
}

/// The indices of each `first` and `second`.
pub(super) fn find(claims: &[Claim<'_>]) -> Vec<(usize, usize)> {
    let mut order = Vec::from_iter((0..claims.len()).filter(|&it| claims[it].run.is_some()));
    order.sort_by_key(|&it| claims[it].run.map(|run| run.started));
    // The runs whose record must still be there. Lawful runs leave at most a few.
    let mut standing: Vec<usize> = Vec::new();
    let pairs = order.into_iter().filter_map(|second| {
        let later = &claims[second];
        standing.retain(|&earlier| claims[earlier].gone() > later.granted.to);
        // The run that starts later need not have claimed later:
        // 1. `b` claims the key, and its server is paused before the handler starts.
        // 2. `b`'s lease ends, and `a` takes the key over and runs.
        // 3. `b`'s server resumes, and runs it.
        let first = standing.iter().copied().rfind(|&it| later.gone() > claims[it].last_granted);
        standing.push(second);
        Some((first?, second))
    });
    pairs.take(MOST_FOUND).collect()
}

impl<'c> KeyHistory<'c> {
    pub fn double_runs(&self) -> impl Iterator<Item = DoubleRun<'_, 'c>> {
        let claims = &self.claims;
        self.double_runs.iter().map(|&(a, b)| DoubleRun { first: &claims[a], second: &claims[b] })
    }
}

impl DoubleRun<'_, '_> {
    /// Whether the first handler ended only when its lease may have, and its response was never seen
    /// in the store.
    pub fn has_late_complete(&self) -> bool {
        let Self { first, second } = self;
        first.run.is_some_and(|run| run.replayed.is_none())
            && first.ending.is_some_and(|ending| {
                ending.stores
                    && (first.lease_end.from..=second.granted.to).contains(&ending.began.at)
            })
    }

    /// Whether the second ran beside the first, on another server, with nothing else to explain it:
    /// no race for the claim, no fault, no lease near its end and no other request.
    pub fn ignores_other_servers(&self, case: &Case<'_>, key: &KeyHistory<'_>) -> bool {
        let (Some(first), Some(second)) = (self.first.run, self.second.run) else { return false };
        let (holder, duplicate) = (self.first.request, self.second.request);
        let is_unharmed =
            |fault: &Injection<'_>| fault.hits.iter().all(|it| it.at > second.started.at);
        holder.server != duplicate.server
            && first.started < duplicate.sent
            && first.ended.is_none_or(|ended| second.started < ended)
            && second.started.at < holder.sent.at + case.lease / 2
            && key.runs().filter(|it| it.request.sent < second.started).count() == 2
            && case.facts.faults.iter().all(is_unharmed)
    }

    /// Whether the second came while the first held its lock, and ran only once that had ended.
    pub fn waited_for_the_lock(&self, case: &Case<'_>) -> bool {
        let waiting = case.waiting(self.second.request);
        self.first.lock.is_some()
            && self.first.ending.is_some_and(|ending| waiting.contains(ending.began.at))
    }

    /// The finding under `rule`, which adds `why`.
    pub fn finding(&self, case: &Case<'_>, rule: Rule, why: &str) -> Finding {
        let Self { first, second } = *self;
        let started = case.resolved(second.request);
        let message = format!(
            "{} ran at {}, though {}{why}",
            second.request,
            Ms(started.at),
            self.standing()
        );
        let was_left = first.request.closing == Closing::Disconnected
            && first.lease_end.from <= second.granted.to;
        // Without assumptions about speed, all that is known of a claim is that its request was sent.
        let is_within = |length| second.granted.to < first.request.sent.at + length - case.drift;
        let was_stored = first.request.outcome == Outcome::Own
            && first
                .sure_ending()
                .is_some_and(|it| it.stores && it.window.to < second.request.sent.at);
        Finding::new(rule, second.request, started, message)
            .because(Cause::NotHeld)
            .with_claim(first)
            .wrong_record()
            .beyond_if(was_left)
            .timed_if(
                !(is_within(if first.lock.is_some() { case.ttl } else { case.lease })
                    || was_stored && is_within(case.ttl)),
            )
    }

    /// Says how the first had the key when the second ran.
    fn standing(&self) -> String {
        let (first, now) = (self.first, self.second.granted.to);
        let (holder, since) = (first.request, Ms(first.granted.to));
        let lasts = |what: &str, end| match end >= NEVER {
            true => String::new(),
            false => format!(", and {what} could not end before {}", Ms(end)),
        };
        let is_past_lease = first.lease_end.from <= now;
        match first.sure_ending().filter(|ending| ending.stores && ending.began.at <= now) {
            Some(ending) if ending.window.to <= now || is_past_lease => format!(
                "the response of {holder} had to be stored by {}{}",
                Ms(ending.window.to),
                lasts("the key", first.key_end.from)
            ),
            _ if is_past_lease => format!("{holder} had held the key since {since}"),
            _ => format!(
                "{holder} had held the key since {since}{}",
                lasts(
                    if first.lock.is_some() { "its lock" } else { "its lease" },
                    first.lease_end.from
                )
            ),
        }
    }
}
