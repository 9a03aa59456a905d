//! How surely a case that fails in the simulation would fail again on real servers.
//!
//! A live run differs in two ways. The judge allows it far more time for each message, and nothing
//! in it happens quite when the simulation had it happen. So a case is played under a series of
//! perturbations, and each history is judged at ever coarser precision. The margin is how far it
//! gets before the rule first holds.

use std::time::Duration;

use super::Draft;
use crate::history::{History, Precision};
use crate::judge::judge;
use crate::scenario::{Scenario, Send, Step};
use crate::search::Target;
use crate::search::generator::Millis;
use crate::simulated::Breakdown;
use crate::terms::{Fault, FaultKind, Pair, Rule};

/// The longest tick. Most of a simulation's cost is its ticks, idle or not.
pub const COARSE_TICK: Duration = Duration::from_millis(10);

/// A little coarser than a live run's.
const AS_IF_LIVE: Duration = Duration::from_millis(30);
/// The precisions at which a history is judged, after its own. The first shows `widen` that a change
/// went the right way, though not far enough.
const PRECISIONS: [Duration; 2] = [Duration::from_millis(18), AS_IF_LIVE];
/// How long a request can take to arrive on a busy machine, or a handler overrun its time.
const JITTER: Millis = 40;
/// How long a real server or database takes to start again. A simulated one takes no time.
const RESTART: Duration = Duration::from_millis(400);

/// Another way for the same case to play out.
struct Perturbation {
    tick: Millis,
    /// Decides which servers are a tick further away.
    seed: u64,
    /// How long the servers have been up and warm, which shifts the phase of their timers.
    uptime: Millis,
    /// Whether a request is late, by its place among the requests.
    is_late: fn(usize) -> bool,
    /// How much longer each handler takes.
    overrun: Millis,
}

/// The cheapest come first. Any two of four requests in a row are late in turn, so that requests
/// which are sent together arrive in both orders.
const PERTURBATIONS: [Perturbation; 6] = [
    Perturbation { tick: 10, seed: 0, uptime: 330, is_late: |it| it & 1 == 0, overrun: 0 },
    Perturbation { tick: 10, seed: 0, uptime: 1_070, is_late: |it| it & 1 != 0, overrun: 0 },
    Perturbation { tick: 10, seed: 6, uptime: 610, is_late: |it| it & 2 == 0, overrun: JITTER },
    Perturbation { tick: 10, seed: 12, uptime: 1_850, is_late: |it| it & 2 != 0, overrun: 0 },
    Perturbation { tick: 5, seed: 0, uptime: 490, is_late: |_| false, overrun: JITTER },
    Perturbation { tick: 1, seed: 0, uptime: 100, is_late: |_| false, overrun: 0 },
];

/// How many judgements in a row found the rule broken. The greater, the surer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Margin(usize);

impl Margin {
    /// The rule holds.
    pub const NONE: Self = Self(0);
    /// As it is written, the case breaks the rule at every precision.
    pub const UNDISTURBED: Self = Self(1 + PRECISIONS.len());
    /// So it does under every perturbation.
    pub const FULL: Self = Self(Self::UNDISTURBED.0 * (1 + PERTURBATIONS.len()));

    /// The margin of `draft`, or `goal` if it has at least that.
    pub(super) fn of(
        draft: &Draft,
        target: &Target,
        pair: Pair,
        rule: Rule,
        goal: Self,
    ) -> Result<Self, Breakdown> {
        let perturbed = PERTURBATIONS.iter().map(|perturbation| perturbation.apply(draft));
        let breaks = |history: &_| judge(history).violations.iter().any(|it| it.rule == rule);
        let mut margin = Self::NONE;
        for scenario in std::iter::once(draft.to_scenario()).chain(perturbed) {
            if margin >= goal || scenario.check().is_err() {
                break;
            }
            let mut history = target.play(&scenario, pair)?;
            let coarser = PRECISIONS.map(|it| scenario.precision(Precision { hop: it, clock: it }));
            for precision in [history.setup.precision].into_iter().chain(coarser) {
                history.setup.precision = precision;
                if !breaks(&history) {
                    return Ok(margin);
                }
                margin.0 += 1;
            }
        }
        Ok(margin)
    }
}

/// Has `history` judged with the slack that a live run gets.
pub fn blur(scenario: &Scenario, history: &mut History) {
    history.setup.precision = scenario.precision(Precision { hop: AS_IF_LIVE, clock: AS_IF_LIVE });
}

impl Perturbation {
    fn apply(&self, draft: &Draft) -> Scenario {
        let jittered = draft.changed(|draft| {
            let sends = draft.steps.iter_mut().filter_map(|(at, step)| match step {
                Step::Send(send) => Some((at, send)),
                _ => None,
            });
            for (index, (at, send)) in sends.enumerate() {
                *at += if (self.is_late)(index) { JITTER } else { 0 };
                send.takes = send.takes.map(|takes| takes + Duration::from_millis(self.overrun));
            }
        });
        let mut scenario = jittered.to_scenario();
        let steps = std::mem::take(&mut scenario.steps).into_iter();
        scenario.steps = steps.flat_map(|step| [downtime(&step), Some(step)]).flatten().collect();
        // As in a live run, each server has its connections open before the first step.
        let warm_up = (1..=scenario.fleet_size()).map(|server| {
            let name = format!("warm-up-{server}");
            let send = Send { key: Some(name.clone()), name, to: Some(server), ..Send::default() };
            Step::Send(Box::new(send))
        });
        let uptime = Step::wait(Duration::from_millis(self.uptime));
        scenario.steps.splice(..0, warm_up.chain([uptime]));
        (scenario.tick, scenario.seed) = (Some(Duration::from_millis(self.tick)), Some(self.seed));
        // A case that needs its seed's latencies is not one that fails live.
        scenario.jitter = false;
        scenario
    }
}

/// If `step` restarts something, the outage that a real restart brings.
fn downtime(step: &Step) -> Option<Step> {
    let Step::Fault(fault) = step else { return None };
    let kind = match fault.kind {
        FaultKind::RestartDatabase | FaultKind::WipeDatabase => FaultKind::StopDatabase,
        FaultKind::RestartServer => FaultKind::KillServer,
        _ => return None,
    };
    Some(Step::Fault(Fault { kind, lasts: Some(RESTART), ..fault.clone() }))
}
