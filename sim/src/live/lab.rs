//! Sets up one live run, plays it, and takes it down.

use std::num::NonZero;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::backing::{Backing, Origin, Requirements, Share};
use super::reaper::Reaper;
use super::world::{LiveWorld, Starter};
use super::{LiveError, first_check, resources, watchdog};
use crate::driver::{self, Stage};
use crate::history::{History, Precision, WorldKind};
use crate::profile::{Layout, LoadLimits, Profile};
use crate::scenario::{Options, Plain, Scenario, Step};
use crate::terms::{Database, FaultKind, Pair, ServerId};

/// A hop takes about a millisecond, and a poll that a wake should have saved takes hundreds.
const PRECISION: Precision =
    Precision { hop: Duration::from_millis(25), clock: Duration::from_millis(25) };
/// Time for the announcement of a warm-up request to be heard, so that no fault takes it.
const HUSH: Duration = Duration::from_millis(50);
/// A run mostly waits, so a core carries many.
const JOBS_PER_CORE: usize = 10;
const MAX_DEFAULT_JOBS: usize = 32;

/// How a [`Lab`] is set up.
#[derive(Clone)]
#[non_exhaustive]
pub struct LabOptions {
    /// Where Postgres comes from.
    pub postgres: Origin,
    /// Where Valkey comes from.
    pub valkey: Origin,
    /// How many runs are played at once, at most. By the number of cores if `None`.
    pub jobs: Option<NonZero<usize>>,
    /// How long a server gets to print `listening`.
    pub start_timeout: Duration,
    /// Sets up for timing: servers reach the databases directly, and Postgres waits for its disk.
    pub is_for_timing: bool,
    /// Ends every run, with [`LiveError::Interrupted`].
    pub stop: CancellationToken,
}

impl Default for LabOptions {
    fn default() -> Self {
        Self {
            postgres: Origin::Private(None),
            valkey: Origin::Private(None),
            jobs: None,
            start_timeout: Duration::from_secs(30),
            is_for_timing: false,
            stop: CancellationToken::new(),
        }
    }
}

/// Databases that runs can be played on, from any number of threads. Calls block.
pub struct Lab {
    backing: Backing,
    starter: Starter,
    /// Starting processes is the one costly part of a run, and must not starve those under way.
    starts: Semaphore,
    versions: Vec<String>,
    pub(super) jobs: usize,
    pub(super) stop: CancellationToken,
}

/// A run that has been played. Its records stay until it is dropped.
pub struct Played<'a> {
    /// What happened.
    pub history: History,
    /// The end of each server's output.
    pub logs: Vec<(ServerId, String)>,
    pub(super) loan: Loan<'a>,
}

/// A share of the databases, which is given back unless it is kept.
pub(super) struct Loan<'a> {
    pub share: Rc<Share>,
    owed_to: Option<&'a Backing>,
}

impl Loan<'_> {
    /// Leaves the run's records behind, and says where.
    pub fn keep(mut self) -> String {
        self.owed_to.take().map(|backing| backing.keep(&self.share)).unwrap_or_default()
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        if let Some(backing) = self.owed_to {
            backing.take_back(&self.share);
        }
    }
}

impl Lab {
    /// Starts or reaches the databases that `pairs` use.
    pub fn open(options: LabOptions, pairs: &[Pair]) -> Result<Self, LiveError> {
        resources::check_disk()?;
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let by_cores = MAX_DEFAULT_JOBS.min(JOBS_PER_CORE * cores);
        let mut jobs = options.jobs.map_or(by_cores, NonZero::get).min(resources::runs_that_fit()?);
        let mut backing = Backing::new(&options.postgres, &options.valkey)?;
        if options.is_for_timing {
            backing.make_postgres_durable();
        }
        let mut versions = Vec::new();
        for &database in Database::ALL {
            if pairs.iter().any(|pair| pair.uses(database)) {
                let preparing = backing.prepare(database, &mut jobs);
                versions.push(block_on(unless_stopped(&options.stop, preparing))?);
            }
        }
        let (patience, secrets) = (options.start_timeout, backing.secrets());
        let is_direct = options.is_for_timing;
        let starter = Starter { reaper: Reaper::start()?, patience, secrets, is_direct };
        let starts = Semaphore::new(cores);
        Ok(Self { backing, starter, starts, versions, jobs, stop: options.stop })
    }

    /// The make and version of each database.
    pub fn versions(&self) -> &[String] {
        &self.versions
    }

    /// Why `scenario` is not applicable here, or `None` if it can be played.
    pub fn obstacle(&self, scenario: &Scenario, fleet: &[Profile], pair: Pair) -> Option<String> {
        scenario.obstacle(fleet, pair, WorldKind::Live).or_else(|| {
            let stopped = disturbed_servers(scenario, pair);
            let supplied = stopped.into_iter().find(|&database| self.backing.is_supplied(database));
            supplied.map(|database| {
                format!("it stops or reconfigures {database}, which --{database}-url supplies")
            })
        })
    }

    /// Checks that `profile`'s server keeps to the contract, as far as `scenarios` need it to.
    pub fn check(
        &self,
        profile: &Profile,
        pair: Pair,
        scenarios: &[Scenario],
    ) -> Result<(), LiveError> {
        let requests = |scenario: &Scenario| scenario.steps.iter().map(requests).sum::<usize>();
        let at_once = scenarios.iter().map(requests).max().unwrap_or(usize::MAX);
        let at_once = at_once.clamp(2, LoadLimits::CONTRACT_REQUESTS);
        block_on(async {
            let loan = self.borrow(std::slice::from_ref(profile), pair, &[]).await?;
            let check = async |world: &Rc<LiveWorld>| {
                world.start(&world.servers[0]).await?;
                first_check::check(world, &loan.share.key_suffix, at_once).await
            };
            let profiles = std::iter::once(profile);
            self.in_world(profiles, Options::default(), &Stage::new(pair), &loan, check).await
        })
    }

    /// Plays `scenario` once, on servers that take the profiles of `fleet` in turn.
    pub fn play(
        &self,
        scenario: &Scenario,
        fleet: &[Profile],
        pair: Pair,
    ) -> Result<Played<'_>, LiveError> {
        self.play_watched(scenario, fleet, pair, async |_| std::future::pending().await)
    }

    /// Like [`play`](Self::play), with `watch` running beside the scenario until either fails.
    pub(super) fn play_watched(
        &self,
        scenario: &Scenario,
        fleet: &[Profile],
        pair: Pair,
        watch: impl AsyncFnOnce(&LiveWorld) -> LiveError,
    ) -> Result<Played<'_>, LiveError> {
        block_on(async {
            let turn = self.stop.run_until_cancelled(self.starts.acquire()).await;
            let turn = turn.ok_or(LiveError::Interrupted)?;
            let loan = self.borrow(fleet, pair, &disturbed_servers(scenario, pair)).await?;
            if scenario.settings.exactly_once {
                loan.share.create_work_table().await?;
            }
            let stage = Stage::new(pair);
            if fleet.iter().any(|profile| !profile.is_reference) {
                stage.faults.search_for_keys();
            }
            let play = async |world: &Rc<LiveWorld>| {
                world.start_all().await?;
                drop(turn);
                let history = tokio::select! {
                    history = perform(scenario, fleet, &stage, world, &loan.share) => history?,
                    error = watch(world) => return Err(error),
                };
                Ok((
                    history,
                    world.servers.iter().map(|server| (server.id, server.log())).collect(),
                ))
            };
            let profiles = fleet.iter().cycle().take(scenario.fleet_size().into());
            let (history, logs) =
                self.in_world(profiles, scenario.settings, &stage, &loan, play).await?;
            Ok(Played { history, logs, loan })
        })
    }

    /// Never cut short: a database that is still being made could not be dropped.
    pub(super) async fn borrow(
        &self,
        fleet: &[Profile],
        pair: Pair,
        stops: &[Database],
    ) -> Result<Loan<'_>, LiveError> {
        let has_shared_layout = fleet.iter().all(|profile| profile.layout == Layout::Spec);
        let share = self.backing.lend(Requirements { pair, stops, has_shared_layout }).await?;
        Ok(Loan { share: Rc::new(share), owed_to: Some(&self.backing) })
    }

    /// Does `work` in a new world. Its servers are gone before its ports are given up.
    pub(super) async fn in_world<'a, T>(
        &self,
        profiles: impl Iterator<Item = &'a Profile>,
        options: Options,
        stage: &Stage,
        loan: &Loan<'_>,
        work: impl AsyncFnOnce(&Rc<LiveWorld>) -> Result<T, LiveError>,
    ) -> Result<T, LiveError> {
        let (share, starter) = (loan.share.clone(), self.starter.clone());
        let (world, mut listening) = LiveWorld::new(profiles, options, stage, share, starter)?;
        let outcome = tokio::select! {
            outcome = unless_stopped(&self.stop, work(&world)) => outcome,
            error = &mut listening => Err(error.into()),
        };
        world.kill_all().await;
        outcome
    }

    /// Removes what was made in servers that were already there. Dropping does so too, silently.
    pub fn close(self) -> Result<(), LiveError> {
        block_on(self.backing.clear_up())
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let _ = block_on(self.backing.clear_up());
    }
}

pub(super) async fn perform(
    scenario: &Scenario,
    fleet: &[Profile],
    stage: &Stage,
    world: &Rc<LiveWorld>,
    share: &Share,
) -> Result<History, LiveError> {
    tokio::time::sleep(HUSH).await;
    if scenario.steps.iter().any(|step| matches!(step, Step::Plain(Plain::Inspect(_)))) {
        share.overhear(stage.recorder.clone()).await?;
    }
    let setup = scenario.setup(fleet, share.pair, WorldKind::Live, PRECISION);
    tokio::select! {
        // First, so that a stall is on record before the history can end.
        biased;
        never = watchdog::record_stalls(&stage.recorder) => match never {},
        history = driver::play(scenario, setup, stage, world.clone(), &share.key_suffix) => Ok(history?),
    }
}

/// The database servers that a run must have to itself. A lock stays within the run's own database.
fn disturbed_servers(scenario: &Scenario, pair: Pair) -> Vec<Database> {
    let stopped = |step: &Step| match step {
        Step::Fault(fault) if fault.kind != FaultKind::LockTable => fault.database_in(pair),
        _ => None,
    };
    scenario.steps.iter().filter_map(stopped).collect()
}

fn requests(step: &Step) -> usize {
    match step {
        Step::Send(send) => send.copies.unwrap_or(1),
        Step::Load(load) => load.most_open(),
        _ => 0,
    }
}

async fn unless_stopped<T>(
    stop: &CancellationToken,
    work: impl Future<Output = Result<T, LiveError>>,
) -> Result<T, LiveError> {
    stop.run_until_cancelled(work).await.unwrap_or(Err(LiveError::Interrupted))
}

/// Runs `work` on a runtime of its own, whose end takes every task and socket with it.
pub(super) fn block_on<T>(
    work: impl Future<Output = Result<T, LiveError>>,
) -> Result<T, LiveError> {
    let watch = resources::Watch::start();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    watch.vouch_for(runtime.map_err(LiveError::from).and_then(|runtime| {
        runtime.block_on(async { tokio::task::LocalSet::new().run_until(work).await })
    }))
}
