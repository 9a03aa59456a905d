//! Two runs that cannot both have had the key, and which rule that breaks.

use super::{Hold, Ledger};
use crate::judge::case::{Case, Closing, Outcome, Trouble};
use crate::judge::finding::Finding;
use crate::judge::time::{Ms, NEVER, span};
use crate::terms::Rule;

/// `second` ran while `first` surely had the key. All three are indices of holds.
#[derive(Clone, Copy)]
pub(in crate::judge) struct Clash {
    pub first: usize,
    pub second: usize,
    /// A run that had been taken over, and that ended between the two.
    pub stale: Option<usize>,
    pub rule: Rule,
}

pub(super) fn first(case: &Case<'_>, ledger: &Ledger<'_>) -> Option<Clash> {
    let holds = &ledger.holds;
    let mut order: Vec<usize> =
        (0..holds.len()).filter(|&hold| holds[hold].run.is_some()).collect();
    order.sort_by_key(|&hold| holds[hold].run.map(|run| run.started));
    // The runs whose record must still be there. Lawful runs leave at most a few.
    let mut standing: Vec<usize> = Vec::new();
    for second in order {
        let later = &holds[second];
        standing.retain(|&earlier| holds[earlier].gone() > later.claim.to);
        // A run that starts later can have claimed earlier, and been held up.
        if let Some(&first) =
            standing.iter().rfind(|&&earlier| later.gone() > holds[earlier].last_claim)
        {
            let stale = holds.iter().position(|stale| is_stale(stale, &holds[first], later));
            return Some(Clash {
                first,
                second,
                stale,
                rule: blame(case, &holds[first], later, stale.is_some()),
            });
        }
        standing.push(second);
    }
    None
}

fn is_stale(stale: &Hold<'_>, first: &Hold<'_>, second: &Hold<'_>) -> bool {
    let between = span(first.claim.to, second.claim.to);
    stale.claim.to < first.claim.to
        && stale.ending.is_some_and(|ending| ending.window.meets(between))
}

fn blame(case: &Case<'_>, first: &Hold<'_>, second: &Hold<'_>, has_stale: bool) -> Rule {
    let holder = first.request;
    let died_answering = holder.outcome == Outcome::Own
        && holder.closed.at <= second.claim.to
        && first.run.is_some_and(|run| run.replayed.is_none())
        && first.ending.is_some_and(|ending| {
            let answering = span(ending.began.at, case.trip_end(holder.server, holder.closed.at));
            case.troubles(holder.server).any(&[Trouble::Dying], answering)
        });
    // `run-once` excuses a response that came after its lease. The store's model does not.
    let ended_late = first.run.is_some_and(|run| run.replayed.is_none())
        && first.ending.is_some_and(|ending| {
            ending.stores && span(first.lease_end.from, second.claim.to).contains(ending.began.at)
        });
    let is_spelled_apart = holder.request.key_headers != second.request.request.key_headers;
    match () {
        () if has_stale => Rule::Fencing,
        () if died_answering => Rule::StoredBeforeAnswer,
        () if !first.is_for(second.request) => Rule::Mismatch,
        () if ended_late => Rule::Linearizable,
        () if is_spelled_apart && !case.setup.generated => Rule::KeySyntax,
        () => Rule::RunOnce,
    }
}

impl Ledger<'_> {
    /// The clash, if it is `rule`'s. `why` adds what that rule has to say about its two holds.
    pub fn clash_under(
        &self,
        case: &Case<'_>,
        rule: Rule,
        why: impl FnOnce(&Hold<'_>, &Hold<'_>) -> String,
    ) -> Option<Finding> {
        let clash = self.clash.filter(|clash| clash.rule == rule)?;
        let (first, second) = (&self.holds[clash.first], &self.holds[clash.second]);
        let (started, why) = (second.run?.started, why(first, second));
        let message = format!(
            "{} ran at {}, though {}{why}",
            second.request,
            Ms(started.at),
            standing(first, second)
        );
        let was_left = first.request.closing == Closing::Disconnected
            && first.lease_end.from <= second.claim.to;
        // Without assumptions about speed, all that is known of a claim is that its request was sent.
        let is_timeless = second.claim.to < first.request.sent.at + case.lease - case.drift
            || first
                .sure_ending()
                .is_some_and(|ending| ending.stores && ending.window.to < second.request.sent.at)
                && first.request.outcome == Outcome::Own
                && second.claim.to < first.request.sent.at + case.ttl - case.drift;
        let finding = Finding::new(rule, second.request, started, message).with_hold(first);
        let finding = clash
            .stale
            .iter()
            .fold(finding, |finding, &stale| finding.with_hold(&self.holds[stale]));
        Some(finding.beyond_if(was_left).timed_if(!is_timeless))
    }
}

/// Says how `first` had the key when `second` ran.
fn standing(first: &Hold<'_>, second: &Hold<'_>) -> String {
    let (holder, since) = (first.request, Ms(first.claim.to));
    let lasts = |what: &str, end| match end >= NEVER {
        true => String::new(),
        false => format!(", and {what} could not end before {}", Ms(end)),
    };
    match first.sure_ending().filter(|ending| ending.stores && ending.began.at <= second.claim.to) {
        Some(ending)
            if ending.window.to <= second.claim.to || first.lease_end.from <= second.claim.to =>
        {
            let by = Ms(ending.window.to);
            format!(
                "the response of {holder} had to be stored by {by}{}",
                lasts("the key", first.key_end.from)
            )
        }
        _ if first.lease_end.from <= second.claim.to => {
            format!("{holder} had held the key since {since}")
        }
        _ => format!(
            "{holder} had held the key since {since}{}",
            lasts("its lease", first.lease_end.from)
        ),
    }
}
