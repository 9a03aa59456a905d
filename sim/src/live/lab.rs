//! The databases that live runs are played on, and the worlds that are set up on them.

use std::cell::Cell;
use std::num::NonZero;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::backing::{Backing, ExternalStore, Origin, Requirements, Share};
use super::census::Census;
use super::clock::Faketime;
use super::reaper::Reaper;
use super::skew::Skews;
use super::starts::{StartCost, Starts};
use super::world::{LiveWorld, Starter};
use super::{LiveError, first_check, resources};
use crate::driver::Stage;
use crate::history::WorldKind;
use crate::profile::{Layout, LoadLimits, Profile};
use crate::scenario::{Options, Scenario, Step};
use crate::terms::{Database, FaultKind, Pair};

/// A run mostly waits, so a core carries many.
const JOBS_PER_CORE: usize = 10;
const MAX_DEFAULT_JOBS: usize = 32;
/// A private Postgres has connections for this many fleets beyond those that play.
const SPARE_FLEETS: usize = 4;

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
    pub(super) starts: Starts,
    versions: Vec<String>,
    pub(super) skews: Skews,
    pub(super) jobs: usize,
    pub(super) stop: CancellationToken,
}

/// A share of the databases, which is given back unless it is kept.
pub(super) struct Loan<'a> {
    pub share: Rc<Share>,
    owed_to: &'a Backing,
    is_kept: Cell<bool>,
}

impl Loan<'_> {
    /// Leaves the run's records behind, and says where.
    pub fn keep(&self) -> String {
        self.is_kept.set(true);
        self.owed_to.keep(&self.share)
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        if !self.is_kept.get() {
            self.owed_to.take_back(&self.share);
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
        for &database in Database::BUILT_IN {
            if pairs.iter().any(|pair| pair.uses(database)) {
                let preparing = backing.prepare(database, &mut jobs);
                versions.push(block_on(unless_stopped(&options.stop, preparing))?);
            }
        }
        let (patience, secrets) = (options.start_timeout, backing.secrets());
        let is_direct = options.is_for_timing;
        let skews = Skews::new()?;
        let reaper = Reaper::start(skews.folder())?;
        let starter = Starter { reaper, patience, secrets, is_direct, faketime: None };
        let starts = Starts::new(cores);
        Ok(Self { backing, starter, starts, versions, skews, jobs, stop: options.stop })
    }

    /// How many runs may be played at once.
    pub fn jobs(&self) -> usize {
        self.jobs
    }

    /// The make and version of each database.
    pub fn versions(&self) -> &[String] {
        &self.versions
    }

    /// How many fleets may start or recover while `jobs` others play.
    pub(super) fn spare_fleets(&self, jobs: usize) -> usize {
        // A run that is played alone has the machine to itself, and a supplied Postgres has no room.
        let may = jobs > 1 && !self.backing.is_supplied(Database::Postgres);
        if may && self.starts.are_slow() { SPARE_FLEETS } else { 0 }
    }

    /// Why `scenario` is not applicable here, or `None` if it can be played.
    pub fn obstacle(&self, scenario: &Scenario, fleet: &[Profile], pair: Pair) -> Option<String> {
        let obstacle = scenario.obstacle(fleet, pair, WorldKind::Live).or_else(|| {
            let stopped = disturbed_servers(scenario, pair);
            let supplied = stopped.into_iter().find(|&database| self.backing.is_supplied(database));
            supplied.map(|database| {
                format!("it stops or reconfigures {database}, which --{database}-url supplies")
            })
        });
        obstacle.or_else(|| self.skew_obstacle(scenario, fleet, pair))
    }

    /// Whether `step` is applicable here, in a scenario that otherwise is.
    pub fn can_play(&self, step: &Step, fleet: &[Profile], pair: Pair) -> bool {
        let alone = Scenario { steps: vec![step.clone()], ..Scenario::default() };
        self.obstacle(&alone, fleet, pair).is_none()
    }

    /// Whether it has been told to stop, after which nothing more can be played.
    pub fn is_stopped(&self) -> bool {
        self.stop.is_cancelled()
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
        let address = profile.store_address.as_ref().filter(|_| pair.store == Database::External);
        block_on(async {
            if let Some(address) = address {
                ExternalStore::check(address).await?;
            }
            let stage = Stage::new(pair);
            let loan = self.borrow(std::slice::from_ref(profile), pair, &[]).await?;
            let check = async |world: &Rc<LiveWorld>| {
                let time = world.start(&world.servers[0]).await?;
                let cpu =
                    world.servers[0].usage(&mut Census::default()).await.unwrap_or_default().cpu;
                self.starts.note_cost(profile, StartCost { time, cpu });
                first_check::check(world, &loan.share.key_suffix, at_once).await?;
                address.map_or(Ok(()), |_| first_check::uses_the_relay(world, &stage.recorder))
            };
            let check =
                async |world: &Rc<LiveWorld>| unless_stopped(&self.stop, check(world)).await;
            let profiles = std::iter::once(profile);
            self.in_world(profiles, Options::default(), &stage, &loan, check).await
        })?;
        // An obstacle may take a server to find, and a fleet's thread cannot start another.
        for scenario in scenarios {
            self.obstacle(scenario, std::slice::from_ref(profile), pair);
        }
        Ok(())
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
        Ok(Loan { share: Rc::new(share), owed_to: &self.backing, is_kept: Cell::new(false) })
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
        self.in_skewed_world(None, profiles, options, stage, loan, work).await
    }

    /// The same, with clocks that `faketime` can move.
    pub(super) async fn in_skewed_world<'a, T>(
        &self,
        faketime: Option<Arc<Faketime>>,
        profiles: impl Iterator<Item = &'a Profile>,
        options: Options,
        stage: &Stage,
        loan: &Loan<'_>,
        work: impl AsyncFnOnce(&Rc<LiveWorld>) -> Result<T, LiveError>,
    ) -> Result<T, LiveError> {
        let (share, starter) = (loan.share.clone(), Starter { faketime, ..self.starter.clone() });
        stage.faults.hide(&starter.secrets);
        let (world, mut listening) = LiveWorld::new(profiles, options, stage, share, starter)?;
        let outcome = tokio::select! {
            outcome = work(&world) => outcome,
            error = &mut listening => Err(error.into()),
        };
        world.remove_all().await.and(outcome)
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

/// The database servers that a run must have to itself. A lock stays within the run's own database,
/// and a failover of Postgres within the fault layer.
pub(super) fn disturbed_servers(scenario: &Scenario, pair: Pair) -> Vec<Database> {
    let faults = scenario.steps.iter().flat_map(|step| match step {
        Step::Fault(fault) => fault.aimed_in(pair),
        _ => Vec::new(),
    });
    let disturbed = faults.filter_map(|fault| match (fault.kind, fault.database?) {
        (FaultKind::LockTable | FaultKind::FailOver, Database::Postgres) => None,
        (kind, _) if kind.acts_on_a_record() => None,
        (_, database) => Some(database),
    });
    disturbed.collect()
}

fn requests(step: &Step) -> usize {
    match step {
        Step::Send(send) => send.count(),
        Step::Load(load) => load.most_open(),
        _ => 0,
    }
}

pub(super) async fn unless_stopped<T>(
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
