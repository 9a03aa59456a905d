//! When a fleet may play another scenario.
//!
//! The judge sees one run at a time, and excuses only what was done to a server in that run. So a
//! fleet is used again only once it has no excuse left, and has shown that it works as a new one.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::{Fleet, HUSH};
use crate::history::{Event, History, What};
use crate::judge::{self, Verdict};
use crate::live::Case;
use crate::live::lab::disturbed_servers;
use crate::report::Run;
use crate::terms::{Database, FaultKind, ServerId, Site};

/// The least time that a fleet gets to show that it is sound, however cheap a new one is.
const LEAST_PATIENCE: Duration = Duration::from_millis(500);
const GAP: Duration = Duration::from_millis(100);

/// Something that a server's notifier does when it works.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sign {
    Listens(ServerId),
    Announces(ServerId),
}

fn signs(events: &[Event]) -> BTreeSet<Sign> {
    let mut signs = BTreeSet::new();
    for event in events.iter().take_while(|event| !matches!(event.what, What::Sent { .. })) {
        match event.what {
            What::Subscribed { server } => signs.insert(Sign::Listens(server)),
            What::Unsubscribed { server } => signs.remove(&Sign::Listens(server)),
            What::Announced { server, .. } => signs.insert(Sign::Announces(server)),
            _ => false,
        };
    }
    signs
}

/// Whether a fault of this kind leaves its servers and databases as they were set up.
fn is_reversible(kind: FaultKind) -> bool {
    use FaultKind::*;
    kind.site() <= Site::Store
        || kind.site() == Site::Clock
        || kind.sends_sigterm()
        || kind.acts_on_a_record()
        || matches!(kind, LockTable | FillStore | StopDatabase | RestartDatabase)
        || matches!(kind, KillServer | RestartServer | PauseServer)
}

impl Case {
    /// Whether a fleet that was started for this case can play `other`.
    pub(in crate::live) fn shares_fleet_with(&self, other: &Self) -> bool {
        let needs = |Self { scenario, pair, .. }: &Self| {
            let own_postgres = disturbed_servers(scenario, *pair).contains(&Database::Postgres);
            let movable_clocks = scenario.sets(|kind| kind.site() == Site::Clock);
            (scenario.fleet_size(), own_postgres, movable_clocks)
        };
        Arc::ptr_eq(&self.fleet, &other.fleet)
            && self.fleet.iter().all(|profile| profile.fleet.reuse)
            && (self.pair, self.scenario.settings) == (other.pair, other.scenario.settings)
            // The table of work is read whole.
            && !self.scenario.settings.exactly_once
            && needs(self) == needs(other)
    }

    /// Whether a fleet can play nothing after it.
    pub(in crate::live) fn uses_fleet_up(&self) -> bool {
        self.scenario.sets(|kind| !is_reversible(kind))
    }
}

/// How long after its end a run may still affect its servers, unless that has no limit.
fn aftermath(case: &Case, History { setup, events, .. }: &History) -> Option<Duration> {
    let may_stay_away = setup.servers.iter().any(|it| it.behaviour.store_back_off.is_none());
    if case.uses_fleet_up() || may_stay_away && case.scenario.sets(|it| !it.is_notifier_fault()) {
        return None;
    }
    let servers = 1..=setup.servers.len() as ServerId;
    let recoveries = servers.map(|server| judge::recovery_end(setup, events, server));
    // A server need not notice that a client has gone, and may wait on for it.
    let abandoned = events.iter().filter(|event| matches!(event.what, What::Disconnected { .. }));
    let waits = abandoned.map(|event| event.at + setup.settings.wait);
    Some(recoveries.chain(waits).max()?.saturating_sub(events.last()?.at))
}

/// Whether every request and every run of the handler has ended.
fn has_nothing_under_way(events: &[Event]) -> bool {
    let change = |event: &Event| match event.what {
        What::Sent { .. } | What::RunStarted { .. } => 1,
        What::Answered { .. } | What::Broken { .. } | What::Disconnected { .. } => -1,
        What::RunEnded { .. } | What::RunAbandoned { .. } => -1,
        _ => 0,
    };
    events.iter().map(change).sum::<i64>() == 0
}

impl Fleet<'_> {
    pub(super) fn take_note_of(&mut self, case: &Case, run: &Run) {
        if self.played.is_empty() {
            self.when_new = signs(&run.history.events);
        }
        self.played.push(case.scenario.name.clone());
        let is_sound = matches!(run.judgement.verdict, Verdict::Pass | Verdict::NotApplicable)
            && has_nothing_under_way(&run.history.events);
        self.rest = is_sound.then(|| aftermath(case, &run.history)).flatten();
    }

    /// Gets ready for another run after that of `case`, unless a new fleet is the better choice.
    pub async fn recover(&self, case: &Case) -> bool {
        let worth = self.lab.starts.cost(&case.fleet, self.world.servers.len()).worth();
        let patience = worth.max(LEAST_PATIENCE);
        let Some(rest) = self.rest.filter(|&rest| rest < patience) else { return false };
        let deadline = Instant::now() + patience.max(rest + LEAST_PATIENCE);
        let recovery = async {
            sleep(rest).await;
            // A warm-up that has begun is seen to its end, even if that is after the deadline.
            for attempt in (0..).take_while(|_| Instant::now() < deadline) {
                if self.world.servers.iter().any(|server| server.socket().is_err()) {
                    return false;
                }
                if timeout(GAP, self.idle()).await.is_ok() && self.is_as_new(attempt).await {
                    return true;
                }
                sleep(GAP).await;
            }
            false
        };
        self.lab.stop.run_until_cancelled(recovery).await.unwrap_or(false)
    }

    async fn idle(&self) {
        while !self.stage.faults.is_idle() {
            sleep(GAP / 10).await;
        }
    }

    /// Begins the next run's history, with a warm-up like that of a new fleet.
    async fn is_as_new(&self, attempt: u32) -> bool {
        self.stage.begin_again();
        self.world.servers.iter().for_each(|server| server.clear_log());
        let serves = self.world.warm_up_all(&format!("{attempt}a{}", self.key_suffix())).await;
        let has_signs = || self.stage.recorder.read(signs).is_superset(&self.when_new);
        if serves && !has_signs() {
            sleep(HUSH).await;
        }
        serves && has_signs()
    }
}
