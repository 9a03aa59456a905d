//! Places every applicable fault at every wire message of a scenario, then every pair of them.
//!
//! A later fault is placed on the messages of the run that the earlier ones made, since a fault
//! adds retries, reconnects and polls. Each lasts a fixed time: lengths are the sweep's to vary.

use std::time::Duration;

use super::places::places;
use super::{Pool, Target};
use crate::judge::Verdict;
use crate::report::Report;
use crate::scenario::{Plain, Scenario, Step};
use crate::simulated::Breakdown;
use crate::terms::{Database, Fault, FaultKind, Pair, Site, named};

/// Long enough to outlast several polls, and short enough that the scenario's waits outlast it.
const FAULT_LENGTH: Duration = Duration::from_millis(600);
/// Time is mostly idle here, and idle ticks are nearly the whole cost.
const TICK: Duration = Duration::from_millis(10);

named! {
    /// Which faults are placed.
    pub enum Placeable {
        /// Every fault that applies.
        All = "all",
        /// Those that touch only the notifier.
        Notifier = "notifier",
        /// Those on store calls and their replies. The faults of one run are all on one server.
        Store = "store",
    }
}

impl Placeable {
    fn includes(self, kind: FaultKind) -> bool {
        match self {
            Self::All => true,
            Self::Notifier => kind.is_notifier_fault(),
            Self::Store => kind.site() == Site::Store,
        }
    }

    /// Whether `later` may be added to a run that has `earlier`.
    fn combines(self, earlier: &Fault, later: &Fault) -> bool {
        self != Self::Store || earlier.on == later.on
    }
}

/// An exhaustive search around some scenarios.
pub struct Exploration<'a> {
    /// The implementation.
    pub target: &'a Target,
    /// The most faults in one run.
    pub depth: usize,
    /// Which faults.
    pub faults: Placeable,
}

/// A scenario with some faults placed, on one pair.
#[derive(Clone)]
struct Node<'a> {
    base: &'a Scenario,
    pair: Pair,
    /// The message that each comes before, and its index among the candidates.
    placed: Vec<(u32, usize)>,
    /// Whether more faults are to be added to it.
    is_distinct: bool,
}

impl Exploration<'_> {
    /// Runs every placement. `on_count` is told how many first faults there are to place.
    pub fn run(
        &self,
        scenarios: &[Scenario],
        pairs: &[Pair],
        pool: &Pool<'_>,
        on_count: impl Fn(u64),
    ) -> Result<Report, Breakdown> {
        let mut report = Report::new("explore");
        report.warn_of(scenarios);
        let mut firsts = Vec::new();
        for (base, &pair) in
            scenarios.iter().flat_map(|base| pairs.iter().map(move |pair| (base, pair)))
        {
            let is_idle = self.candidates(base, pair).is_empty();
            let idle = || "no notifier fault applies; `--faults all` places the others".to_owned();
            match self.target.obstacle(base, pair).or_else(|| is_idle.then(idle)) {
                Some(reason) => report.skip_for(self.target.fleet(), base, pair, reason),
                None => firsts.extend(self.visit(
                    &Node { base, pair, placed: Vec::new(), is_distinct: true },
                    &mut report,
                )?),
            }
        }
        on_count(firsts.len() as u64);
        report.merge(pool.work_through("explore", firsts.into_iter(), |first, report| {
            let mut pending = vec![first];
            while let Some(node) = pending.pop() {
                pending.extend(self.visit(&node, report)?);
            }
            Ok(())
        })?);
        Ok(report)
    }

    /// Runs `node`, and gives the placements that add one fault to it.
    fn visit<'a>(&self, node: &Node<'a>, report: &mut Report) -> Result<Vec<Node<'a>>, Breakdown> {
        let candidates = self.candidates(node.base, node.pair);
        let scenario = node.scenario(&candidates);
        let mut run = self.target.run(&scenario, node.pair, &[])?;
        let depth = self.depth.to_string();
        let selector = [&node.base.name, "--depth", &depth, "--faults", self.faults.name()];
        run.rerun = self.target.command("explore", &selector, node.pair);
        let has_failed = run.judgement.verdict == Verdict::Fail;
        if has_failed {
            self.target.attach_shrunk(&mut run, &scenario)?;
        }
        let mut next = Vec::new();
        if !has_failed && node.is_distinct && node.placed.len() < self.depth {
            for place in places(&run.history) {
                for (index, fault) in candidates.iter().enumerate() {
                    let (added, is_distinct) =
                        ((place.message, index), place.is_distinct_for(fault));
                    // By itself, a fault goes everywhere.
                    let follows = |&last: &(u32, usize)| {
                        is_distinct
                            && added > last
                            && self.faults.combines(&candidates[last.1], fault)
                    };
                    if node.placed.last().is_none_or(follows) {
                        let placed = [&node.placed[..], &[added]].concat();
                        next.push(Node { placed, is_distinct, ..*node });
                    }
                }
            }
        }
        if !node.placed.is_empty() {
            report.count(&format!("placements_at_depth_{}", node.placed.len()), 1);
        }
        report.add(run);
        Ok(next)
    }

    fn candidates(&self, base: &Scenario, pair: Pair) -> Vec<Fault> {
        candidates(base, self.faults, |step| {
            step.obstacle(self.target.fleet(), pair, crate::history::WorldKind::Simulated).is_none()
        })
    }
}

/// Each `wanted` fault on each server or database of `base`, where it `applies`.
pub(super) fn candidates(
    base: &Scenario,
    wanted: Placeable,
    applies: impl Fn(&Step) -> bool,
) -> Vec<Fault> {
    let first_request = base.steps.iter().find_map(Step::as_send).map(|send| send.name.clone());
    let is_wanted = |kind: &&FaultKind| wanted.includes(**kind);
    let aimed = FaultKind::ALL.iter().filter(is_wanted).flat_map(|&kind| {
        let fault = Fault {
            key_of: first_request.clone().filter(|_| kind.names_a_key()),
            lasts: (!kind.is_momentary()).then_some(FAULT_LENGTH),
            ..Fault::new(kind)
        };
        match kind.site() {
            Site::Database if !kind.takes_a_database() => vec![fault],
            Site::Database => Database::ALL
                .iter()
                .map(|&it| Fault { database: Some(it), ..fault.clone() })
                .collect(),
            _ => {
                (1..=base.fleet_size()).map(|it| Fault { on: Some(it), ..fault.clone() }).collect()
            }
        }
    });
    aimed.filter(|fault| applies(&Step::Fault(fault.clone()))).collect()
}

impl Node<'_> {
    fn scenario(&self, candidates: &[Fault]) -> Scenario {
        let place = |&(message, fault): &(u32, usize)| Fault {
            at_message: Some(message),
            ..candidates[fault].clone()
        };
        let mut scenario = with_faults(self.base, self.placed.iter().map(place).collect());
        scenario.tick.get_or_insert(TICK);
        scenario
    }
}

/// `base` with `faults` set just after its first request. They lawfully change outcomes, so its
/// expectations become mere waits, and the rules alone decide.
pub(super) fn with_faults(base: &Scenario, faults: Vec<Fault>) -> Scenario {
    let mut scenario = base.clone();
    // A proof only repeats the story, and a fault may lawfully waive any check.
    scenario.steps.retain(|step| !matches!(step, Step::Plain(Plain::Prove(_))));
    scenario.checks.clear();
    if faults.is_empty() {
        return scenario;
    }
    for fault in &faults {
        let target = fault
            .on
            .map(|server| format!(" on {server}"))
            .or(fault.database.map(|it| format!(" of {it}")));
        scenario.name += &format!(
            " + {}{} at {}",
            fault.kind,
            target.unwrap_or_default(),
            fault.at_message.unwrap_or(0)
        );
    }
    scenario.seed.get_or_insert(0);
    scenario.steps.retain(|step| !matches!(step, Step::Reported(_)));
    for step in &mut scenario.steps {
        if let Step::Expect(expect) = step {
            *step = Step::Plain(Plain::Answered(expect.name.clone()));
        }
    }
    let after_first_request =
        scenario.steps.iter().position(|step| step.introduces().is_some()).map_or(0, |at| at + 1);
    scenario
        .steps
        .splice(after_first_request..after_first_request, faults.into_iter().map(Step::Fault));
    scenario
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::history::What;
    use crate::terms::Notifier;

    #[test]
    fn every_two_store_faults_are_combined_and_on_one_server() {
        let story = r#"steps = [
          { send = "first", to = 1, key = "k" },
          { send = "second", to = 2, key = "other" },
        ]"#;
        let base = &Scenario::parse("story", story).unwrap();
        let pair = Pair { store: Database::Valkey, notifier: Notifier::None };
        let search =
            Exploration { target: &Target::reference(), depth: 2, faults: Placeable::Store };
        let (faults, mut report) = (search.candidates(base, pair), Report::new("explore"));
        let root = Node { base, pair, placed: Vec::new(), is_distinct: true };
        let mut combined = BTreeSet::new();
        for first in search.visit(&root, &mut report).unwrap().iter().filter(|it| it.is_distinct) {
            for both in search.visit(first, &mut report).unwrap() {
                let [one, other] = [0, 1].map(|index| &faults[both.placed[index].1]);
                assert_eq!(one.on, other.on);
                combined.insert((one.on, one.kind, other.kind));
            }
        }
        let is_wanted = |kind: &&FaultKind| kind.site() == Site::Store && kind.applies_to(pair);
        let kinds = FaultKind::ALL.iter().filter(is_wanted).count();
        assert_eq!(combined.len(), 2 * kinds * kinds);
    }

    #[test]
    fn a_story_that_proves_a_wake_is_played_once() {
        let base = &crate::scenario::select(&["wakes/complete".to_owned()]).unwrap().remove(0);
        let pair = Pair { store: Database::Valkey, notifier: Notifier::Valkey };
        let has_trials = |scenario: &Scenario| {
            let run = Target::reference().run(scenario, pair, &[]).unwrap();
            assert_eq!(run.judgement.verdict, Verdict::Pass);
            run.history.events.iter().any(|event| matches!(event.what, What::Trial { .. }))
        };
        assert!(has_trials(base));
        assert!(!has_trials(
            &Node { base, pair, placed: Vec::new(), is_distinct: true }.scenario(&[])
        ));
    }
}
