//! Two or three faults on one server's way to its store, which overlap or follow each other closely.
//!
//! Faults that are aimed one by one seldom meet, and retries are hardest to get right, and to
//! judge, when a second fault strikes the retry of a call that the first one failed.

use super::faults::{Aim, at_a_request, fault};
use super::workload::Timed;
use super::{Draw, Millis, Plan, millis};
use crate::terms::{Fault, FaultKind, Pair, Site};

/// A fault begins at most this long after the one before it, while requests are still coming.
const MAX_GAP: Millis = 2_000;

/// One or two such groups of faults, each aimed at a request.
pub fn place(draw: &mut Draw, plan: &Plan, requests: &[Timed], pair: Pair) -> Vec<(Millis, Fault)> {
    let weight = |kind: FaultKind| match kind {
        FaultKind::PauseServer => 3,
        FaultKind::TerminateServer => 1,
        FaultKind::WipeDatabase => 0,
        _ if !kind.applies_to(pair) || kind.acts_on_a_record() => 0,
        _ if kind.site() == Site::Database => 1,
        _ if kind.site() == Site::Store => 3,
        _ => 0,
    };
    let kinds = Vec::from_iter(FaultKind::ALL.iter().map(|&kind| (weight(kind), kind)));
    let mut faults = Vec::new();
    for _ in 0..draw.within(1..=2) {
        let Aim { mut at, request, .. } = at_a_request(draw, plan, requests, Site::Store);
        for _ in 0..draw.within(2..=3) {
            let kind = draw.pick(&kinds);
            let mut fault = fault(draw, plan, kind, &Aim { at, request, length: None });
            match kind.site() {
                Site::Database => fault.database = kind.only_database().or(Some(pair.store)),
                _ => fault.on = request.send.to,
            }
            let lasts = fault.lasts.map_or(0, millis).min(MAX_GAP);
            faults.push((at, fault));
            let during = draw.within(0..=lasts);
            let just_after = lasts + draw.within(0..=20 * plan.tick);
            at += draw.pick(&[(1, 0), (4, during), (2, just_after)]);
        }
    }
    faults
}

#[cfg(test)]
mod tests {
    use crate::scenario::{Plain, Scenario, Step};
    use crate::search::{Target, pair_of_seed};
    use crate::terms::{Pair, Site};

    /// Whether store faults of two kinds are ever in force together on a server that both name.
    fn has_overlap(scenario: &Scenario) -> bool {
        let (mut now, mut earlier) = (std::time::Duration::ZERO, Vec::new());
        scenario.steps.iter().any(|step| match step {
            Step::Plain(Plain::Wait(length)) => {
                now += *length;
                false
            }
            Step::Fault(fault) if fault.kind.site() == Site::Store && fault.on.is_some() => {
                earlier.push((fault.kind, fault.on, now + fault.lasts.unwrap_or_default()));
                earlier
                    .iter()
                    .any(|&(kind, on, end)| kind != fault.kind && on == fault.on && now < end)
            }
            _ => false,
        })
    }

    #[test]
    fn store_faults_overlap_on_one_server_in_a_sixth_of_the_seeds() {
        let (target, pairs) = (Target::reference(), Vec::from_iter(Pair::all()));
        let scenarios = (0..600).map(|seed| target.generate(seed, pair_of_seed(seed, &pairs)));
        let overlapping = scenarios.filter(has_overlap).count();
        assert!(overlapping >= 100, "{overlapping}");
    }
}
