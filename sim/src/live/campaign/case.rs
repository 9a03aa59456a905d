//! One thing to play.

use std::sync::Arc;
use std::time::Duration;

use crate::profile::Profile;
use crate::scenario::{Plain, Scenario, Step};
use crate::terms::{FaultKind, Pair, Site};

/// A scenario, and what to play it on.
#[derive(Clone, Debug)]
pub struct Case {
    /// What is played.
    pub scenario: Scenario,
    /// The servers take these profiles in turn.
    pub fleet: Arc<[Profile]>,
    /// The store and the notifier.
    pub pair: Pair,
    /// The command that plays it again.
    pub rerun: String,
}

impl Case {
    /// Roughly how long it takes. Playing the longest first ends a campaign soonest.
    pub fn length(&self) -> Duration {
        let length = |step: &Step| match step {
            Step::Plain(Plain::Wait(length)) => *length,
            Step::Load(load) => load.lasts,
            Step::Plain(Plain::Recovered(_)) => Duration::from_secs(8),
            Step::Plain(Plain::Tried(_)) => Duration::from_millis(300),
            Step::Plain(Plain::Listening(_)) | Step::Reported(_) => Duration::from_secs(2),
            Step::Fault(fault) if fault.each_nth => Duration::from_secs(12),
            Step::Fault(fault) => fault.lasts.unwrap_or(Duration::from_secs(match fault.kind {
                FaultKind::HalfOpenListener | FaultKind::DeafenListener => 6,
                FaultKind::RaceHeartbeat | FaultKind::HoldCalls | FaultKind::HoldReplies => 4,
                kind if kind.site() == Site::Database => 4,
                _ => 1,
            })),
            _ => Duration::ZERO,
        };
        self.scenario.steps.iter().map(length).fold(Duration::ZERO, Duration::saturating_add)
    }
}
