//! A fleet of servers that has been started, and the scenarios that it plays.

mod reuse;

use std::collections::BTreeSet;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use tokio::task::LocalSet;

use super::backing::Share;
use super::confirm::judge_warily;
use super::lab::{Loan, block_on, disturbed_servers, unless_stopped};
use super::process::NoEffect;
use super::world::LiveWorld;
use super::{Case, Lab, LiveError, resources, watchdog};
use crate::driver::{self, Stage};
use crate::history::{History, Precision, WorldKind};
use crate::judge::{Judgement, Verdict, judge};
use crate::profile::Profile;
use crate::report::Run;
use crate::scenario::{Plain, Scenario, Step};

/// A hop takes about a millisecond, and a poll that a wake should have saved takes hundreds.
const PRECISION: Precision =
    Precision { hop: Duration::from_millis(25), clock: Duration::from_millis(25) };
/// Time for the announcement of a warm-up request to be heard, so that no fault takes it.
const HUSH: Duration = Duration::from_millis(50);

/// Servers that are serving, with their share of the databases.
pub(super) struct Fleet<'a> {
    lab: &'a Lab,
    pub stage: &'a Stage,
    pub world: &'a Rc<LiveWorld>,
    pub loan: &'a Loan<'a>,
    /// The names of the scenarios that it has played.
    pub played: Vec<String>,
    /// What its notifiers did when it was new.
    when_new: BTreeSet<reuse::Sign>,
    /// How long it must be left alone after its last run. `None` if it can play no other.
    rest: Option<Duration>,
}

impl Lab {
    /// Plays `case` once on a new fleet, and does not judge it.
    pub fn record(&self, case: &Case) -> Result<History, LiveError> {
        self.with_fleet(case, async |fleet| {
            let history = unless_stopped(&self.stop, fleet.perform(case)).await;
            history.map_err(|error| match NoEffect::behind(&error) {
                Some(effect) => fleet.world.servers[0].blame(format!("was out of reach: {effect}")),
                None => error,
            })
        })
    }

    /// Starts a fleet that can play `case`, does `work` with it, and takes it down. Once the fleet
    /// is up, it is for `work` to heed the lab's `stop`.
    ///
    /// Copies that start together can get in each other's way, as when each creates its table. So if
    /// that fails, they start afresh and one after another.
    pub(super) fn with_fleet<T>(
        &self,
        case: &Case,
        work: impl AsyncFnOnce(&mut Fleet<'_>) -> Result<T, LiveError>,
    ) -> Result<T, LiveError> {
        let Case { scenario, fleet: profiles, pair, .. } = case;
        let mut work = Some(work);
        loop {
            let size = scenario.fleet_size().into();
            let is_together = size > 1 && self.starts.may_be_together(profiles);
            let outcome = block_on(async {
                let turn = self.stop.run_until_cancelled(self.starts.turn(profiles, size)).await;
                let turn = turn.ok_or(LiveError::Interrupted)?;
                let loan =
                    &self.borrow(profiles, *pair, &disturbed_servers(scenario, *pair)).await?;
                if scenario.settings.exactly_once {
                    loan.share.create_work_table().await?;
                }
                let stage = &Stage::new(*pair);
                if profiles.iter().any(|profile| !profile.is_reference) {
                    stage.faults.search_for_keys();
                }
                let start_and_work = async |world: &Rc<LiveWorld>| {
                    let mut start = pin!(unless_stopped(&self.stop, world.start_all(is_together)));
                    let longest_turn = self.starts.cost(profiles, size).turn();
                    let started = tokio::time::timeout(longest_turn, &mut start).await;
                    drop(turn);
                    match if let Ok(started) = started { started } else { start.await } {
                        Ok(false) | Err(LiveError::Subject { .. }) if is_together => {
                            return Ok(None);
                        }
                        started => started?,
                    };
                    let (played, when_new, rest) = Default::default();
                    let mut fleet = Fleet { lab: self, stage, world, loan, played, when_new, rest };
                    work.take().expect("it is done once")(&mut fleet).await.map(Some)
                };
                let servers = profiles.iter().cycle().take(size);
                let (faketime, options) = (self.skews.faketime_for(scenario), scenario.settings);
                self.in_skewed_world(faketime, servers, options, stage, loan, start_and_work).await
            });
            match outcome? {
                Some(done) => return Ok(done),
                None => self.starts.note_failure_together(profiles),
            }
        }
    }
}

impl Fleet<'_> {
    /// Plays `case`, and judges it.
    pub async fn play(&mut self, case: &Case) -> Result<Run, LiveError> {
        let performed = unless_stopped(&self.lab.stop, self.perform(case)).await;
        let run = match performed {
            Ok(history) => self.run(case, judge_warily(&history), history),
            Err(error) => {
                let effect = NoEffect::behind(&error).map(ToString::to_string).ok_or(error)?;
                let mut history = self.history_so_far(case);
                let events = std::mem::take(&mut history.events);
                // Nothing that happened is held for or against the subject.
                let (verdict, reason) = (Verdict::Inconclusive, Some(effect));
                let judgement = Judgement { verdict, reason, ..judge(&history) };
                self.run(case, judgement, History { events, ..history })
            }
        };
        self.take_note_of(case, &run);
        Ok(run)
    }

    pub async fn perform(&self, case: &Case) -> Result<History, LiveError> {
        let (share, suffix) = (&self.loan.share, self.key_suffix());
        let (watch, Case { scenario, fleet, .. }) = (resources::Watch::start(), case);
        watch.vouch_for(perform(scenario, fleet, self.stage, self.world, share, &suffix).await)
    }

    /// The history of a run that has ended in an error.
    pub fn history_so_far(&self, Case { scenario, fleet, pair, .. }: &Case) -> History {
        let setup = scenario.setup(fleet, *pair, WorldKind::Live, PRECISION);
        let recorder = &self.stage.recorder;
        History {
            setup,
            events: recorder.finish(),
            transcript: recorder.transcribe(std::mem::take),
        }
    }

    /// A run of this fleet, with its servers' logs.
    pub fn run(&self, case: &Case, judgement: Judgement, history: History) -> Run {
        let mut run = Run::new(history, judgement, &case.rerun);
        run.logs = self.world.servers.iter().map(|server| (server.id, server.log())).collect();
        run
    }

    /// Ends every key of the next run. The records of earlier ones stay in the store.
    pub fn key_suffix(&self) -> String {
        match self.played.len() {
            0 => self.loan.share.key_suffix.clone(),
            earlier => format!("{earlier}r{}", self.loan.share.key_suffix),
        }
    }
}

pub(super) async fn perform(
    scenario: &Scenario,
    fleet: &[Profile],
    stage: &Stage,
    world: &Rc<LiveWorld>,
    share: &Share,
    key_suffix: &str,
) -> Result<History, LiveError> {
    tokio::time::sleep(HUSH).await;
    // Its tasks end with this run, and not with the fleet.
    let overhearing = LocalSet::new();
    if scenario.steps.iter().any(|step| matches!(step, Step::Plain(Plain::Inspect(_)))) {
        overhearing.run_until(share.overhear(stage.recorder.clone())).await?;
    }
    let setup = scenario.setup(fleet, share.pair, WorldKind::Live, PRECISION);
    tokio::select! {
        // First, so that a stall is on record before the history can end.
        biased;
        never = overhearing.run_until(watchdog::record_stalls(&stage.recorder)) => match never {},
        history = driver::play(scenario, setup, stage, world.clone(), key_suffix) => Ok(history?),
    }
}
