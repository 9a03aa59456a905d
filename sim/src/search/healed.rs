//! Plays a failing case a minute after a fault has healed. Every allowance that the fault earned
//! has ended by then, so the case must still fail.

use std::time::Duration;

use super::Target;
use super::shrink::COARSE_TICK;
use crate::history::{History, What, WorldKind};
use crate::judge::{Violation, judge};
use crate::scenario::{Heal, Scenario, Send, Step};
use crate::simulated::Breakdown;
use crate::terms::{Database, Fault, FaultKind, Pair, Site, named};

/// Long enough for a request to connect, run and be announced.
const WARM_UP: Duration = Duration::from_millis(500);
const FAULT_LENGTH: Duration = Duration::from_secs(2);
/// Longer than the gap between two heartbeats.
const HEARTBEAT_WAIT: Duration = Duration::from_secs(8);
const HEALED_FOR: Duration = Duration::from_secs(60);

named! {
    /// What became of a failing case that was played after a healed fault.
    pub enum AfterHealing {
        /// The case broke a rule.
        Caught = "caught",
        /// The fault itself crashed a server, which was reported and left none for the case.
        Crashed = "crashed",
        /// The case broke a rule, but the fault had found nothing to act on.
        NotHit = "not-hit",
        /// The case broke no rule.
        Missed = "missed",
    }
}

/// Each kind of fault that applies to `target` on `pair`: on all servers, or on each database.
pub fn healed_faults(target: &Target, pair: Pair) -> Vec<Fault> {
    let aimed = FaultKind::ALL.iter().flat_map(|&kind| {
        let fault = Fault::new(kind);
        match kind {
            _ if kind.takes_a_database() => Vec::from_iter(
                Database::BUILT_IN.iter().map(|&it| Fault { database: Some(it), ..fault.clone() }),
            ),
            _ if kind.names_a_key() => {
                vec![Fault { key_of: Some("before-1".to_owned()), ..fault }]
            }
            _ => vec![fault],
        }
    });
    let applies = |fault: &Fault| {
        Step::Fault(fault.clone()).obstacle(target.fleet(), pair, WorldKind::Simulated).is_none()
    };
    // A notifier that does not promise to follow a failover is never held to a wake again.
    let follows = target.implementation.profile.load.follows_failover;
    let heals = |fault: &Fault| {
        follows || !fault.kind.fails_over() || fault.database != pair.notifier.database()
    };
    aimed.filter(applies).filter(heals).collect()
}

impl AfterHealing {
    /// Plays `case` a minute after `fault` has healed.
    pub fn of(
        target: &Target,
        case: &Scenario,
        pair: Pair,
        fault: &Fault,
    ) -> Result<Self, Breakdown> {
        let history = target.play(&after(fault, case), pair)?;
        Ok(Self::read(&history, &judge(&history).violations))
    }

    /// A rule that was broken under the fault says nothing of what is excused after it.
    fn read(history: &History, violations: &[Violation]) -> Self {
        let find =
            |is_it: fn(&What) -> bool| history.events.iter().find(|event| is_it(&event.what));
        let began = find(|what| matches!(what, What::FaultBegan { fault: 0 }));
        let case_began = began.map_or(Duration::MAX, |began| began.at + HEALED_FOR);
        let is_in_case = |violation: &Violation| {
            violation.events.last().is_some_and(|&event| history.events[event].at >= case_began)
        };
        let has_hit = find(|what| matches!(what, What::FaultHit { fault: 0, .. })).is_some();
        let crash = find(|what| matches!(what, What::Crashed { .. }));
        if violations.iter().any(is_in_case) {
            if has_hit { Self::Caught } else { Self::NotHit }
        } else if !violations.is_empty() && crash.is_some_and(|crash| crash.at < case_began) {
            Self::Crashed
        } else {
            Self::Missed
        }
    }
}

/// `case`, with the fault in front. Each server gets a request before the fault, to open its
/// connections, and one during it, so that there is a call, an announcement and a notification to hit.
fn after(fault: &Fault, case: &Scenario) -> Scenario {
    let requests = |when: &'static str| {
        (1..=case.fleet_size()).map(move |server| {
            let name = format!("{when}-{server}");
            let send = Send { key: Some(name.clone()), name, to: Some(server), ..Send::default() };
            Step::Send(Box::new(send))
        })
    };
    let lasts = if fault.kind == FaultKind::RaceHeartbeat { HEARTBEAT_WAIT } else { FAULT_LENGTH };
    let mut steps = Vec::from_iter(requests("before"));
    steps.extend([Step::wait(WARM_UP), Step::Fault(fault.clone())]);
    // A server or a database takes a moment to go down.
    steps.extend((fault.kind.site() >= Site::Database).then_some(Step::wait(COARSE_TICK)));
    steps.extend(requests("during"));
    let heal = Step::Heal(Heal { kind: fault.kind, on: None });
    steps.extend([Step::wait(lasts), heal]);
    // These end or strand connections, and a server gets over that only by using them.
    let costs_connections = fault.kind == FaultKind::LoseWrites || fault.kind.stops_database();
    steps.extend(requests("after").filter(|_| costs_connections));
    steps.push(Step::wait(HEALED_FOR));
    steps.extend(case.steps.iter().cloned());
    Scenario {
        name: format!("{} after {}", case.name, fault.kind),
        tick: case.tick.or(Some(COARSE_TICK)),
        steps,
        ..case.clone()
    }
}
