//! What it costs to start each subject, and whose turn it is to start.
//!
//! Starting processes is the one costly part of a run, and must not starve the runs under way.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::profile::Profile;

const SHORTEST_TURN: Duration = Duration::from_secs(1);
/// A second of a core is worth this many seconds of waiting, since a core carries many runs.
const WAITING_PER_CPU: u32 = 25;
/// From here on, fleets are started while others play.
const SLOW: Duration = Duration::from_secs(2);

/// What a start takes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct StartCost {
    pub time: Duration,
    pub cpu: Duration,
}

impl StartCost {
    /// The longest wait that is better than another start.
    pub fn worth(self) -> Duration {
        self.time + self.cpu * WAITING_PER_CPU
    }

    /// How long it keeps others from starting. One that mostly waits need not do so throughout, but
    /// some of its work may be out of sight, as in a container.
    pub fn turn(self) -> Duration {
        SHORTEST_TURN.max(2 * self.cpu).max(self.time / 4)
    }
}

#[derive(Clone, Copy, Default)]
struct Experience {
    /// Of one copy.
    cost: StartCost,
    has_failed_together: bool,
}

pub(super) struct Starts {
    cores: usize,
    /// One for each core.
    turns: Semaphore,
    /// By the subject's name.
    subjects: Mutex<BTreeMap<String, Experience>>,
}

impl Starts {
    pub fn new(cores: usize) -> Self {
        Self { cores, turns: Semaphore::new(cores), subjects: Mutex::default() }
    }

    /// A fleet of `size` takes one turn, or one for each server if they keep a core busy for long.
    pub async fn turn(&self, profiles: &[Profile], size: usize) -> SemaphorePermit<'_> {
        let is_heavy = self.cost(profiles, size).cpu >= SLOW && self.may_be_together(profiles);
        let turns = if is_heavy { size.min(self.cores) } else { 1 };
        self.turns.acquire_many(turns as u32).await.expect("it is never closed")
    }

    pub fn note_cost(&self, profile: &Profile, cost: StartCost) {
        self.subjects().entry(profile.name.clone()).or_default().cost = cost;
    }

    /// From now on, the copies of these subjects start one after another.
    pub fn note_failure_together(&self, profiles: &[Profile]) {
        for profile in profiles {
            self.subjects().entry(profile.name.clone()).or_default().has_failed_together = true;
        }
    }

    pub fn may_be_together(&self, profiles: &[Profile]) -> bool {
        profiles.iter().all(|it| it.fleet.start_together && !self.of(it).has_failed_together)
    }

    /// The cost of `size` servers that take `profiles` in turn.
    pub fn cost(&self, profiles: &[Profile], size: usize) -> StartCost {
        let costs = profiles.iter().cycle().take(size).map(|profile| self.of(profile).cost);
        let times = costs.clone().map(|cost| cost.time);
        let time = if self.may_be_together(profiles) {
            times.max().unwrap_or_default()
        } else {
            times.sum()
        };
        StartCost { time, cpu: costs.map(|cost| cost.cpu).sum() }
    }

    pub fn are_slow(&self) -> bool {
        self.subjects().values().any(|subject| subject.cost.time >= SLOW)
    }

    fn of(&self, profile: &Profile) -> Experience {
        self.subjects().get(&profile.name).copied().unwrap_or_default()
    }

    fn subjects(&self) -> MutexGuard<'_, BTreeMap<String, Experience>> {
        self.subjects.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
