//! How surely a case that fails in the simulation would fail again on real servers.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::history::Precision;
use crate::scenario::Step;

pub const AS_IF_LIVE: Precision =
    Precision { hop: Duration::from_millis(30), clock: Duration::from_millis(30) };

/// The milliseconds by which a request has to lead another, if it is to claim first live too.
const CLEAR_LEAD: u64 = 60;

/// The greater, the surer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Margin {
    /// Whether it fails even at a live run's precision.
    pub is_wide: bool,
    pub order: Order,
}

impl Margin {
    pub const NONE: Self = Self { is_wide: false, order: Order::MayMiss };
    pub const FULL: Self = Self { is_wide: true, order: Order::Clear };
}

/// What is left to chance, live, between requests with one key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    /// Two are sent together, and the first may be over before the second arrives.
    MayMiss,
    /// Two will meet, but either may claim first.
    DeadHeat,
    Clear,
}

impl Order {
    /// Of steps with their times in milliseconds.
    pub fn of(steps: &[(u64, Step)]) -> Self {
        let mut last_sent = BTreeMap::new();
        let close = steps.iter().filter_map(|(at, step)| {
            let Step::Send(send) = step else { return None };
            let (before, leader) = last_sent.insert(send.key.as_ref()?, (at, send))?;
            (at - before < CLEAR_LEAD)
                .then(|| leader.takes.map_or(Self::MayMiss, |_| Self::DeadHeat))
        });
        close.min().unwrap_or(Self::Clear)
    }
}

/// Makes the request at `index` come clearly first, and still be running when the next one comes.
pub fn give_lead(steps: &mut [(u64, Step)], index: usize) {
    let (start, Step::Send(leader)) = &mut steps[index] else { return };
    leader.takes = leader.takes.max(Some(Duration::from_millis(500)));
    let start = *start;
    for (other, (at, _)) in steps.iter_mut().enumerate() {
        if other != index && *at >= start {
            *at += 100;
        }
    }
}
