//! Plays many cases at once, and plays the doubtful ones again once the machine is quieter.

mod backlog;
mod case;
mod state;

use std::pin::pin;
use std::sync::Mutex;
use std::time::Instant;

pub use case::Case;
use tokio::sync::Semaphore;

use self::backlog::GroupId;
use self::state::{State, lock};
use super::confirm::Pending;
use super::fleet::Fleet;
use super::{Lab, LiveError};
use crate::judge::Verdict;
use crate::report::{Report, Run};

/// New cases wait while this many are due to be played again.
const MAX_DOUBTFUL: usize = 256;
/// Of the usual number of runs at once, one in this many is played when cases are played again side by side.
const CALM: usize = 3;
/// How many cases are sorted by the fleets that they need. A search keeps closer to its own order,
/// since it may not get to the end.
const LOOKAHEAD: usize = 2_048;
const SEARCH_LOOKAHEAD: usize = 64;

/// How cases are played.
pub struct Campaign<'a> {
    /// Where.
    pub lab: &'a Lab,
    /// Whether the first failure ends it.
    pub fail_fast: bool,
    /// Whether a failure's records are left behind. Every case then gets a fleet of its own.
    pub keep: bool,
    /// Told of each case as it gets its verdict.
    pub progress: &'a (dyn Fn(&Case, Verdict) + Sync),
}

/// Cases that a search has made up. A failure is saved as a scenario file.
#[derive(Clone, Copy)]
pub struct Search {
    /// No new case begins after this.
    pub until: Instant,
}

/// A case for a new fleet, and the group from which that fleet may take more.
type Assignment = (Pending, Option<GroupId>);
type Next<'a> = &'a (dyn Fn(&mut State<'_>) -> Option<Assignment> + Sync);

/// What the workers of one round share.
struct Round<'a, 'b> {
    state: &'a Mutex<State<'b>>,
    /// One for each run at once. Starting and recovering take none.
    jobs: Semaphore,
    is_alone: bool,
}

impl Round<'_, '_> {
    /// Plays `case` as one of the jobs. A spare fleet gets that job once a server has to start again,
    /// since what is left is mostly waiting.
    async fn play(&self, fleet: &mut Fleet<'_>, case: &Case) -> Result<Run, LiveError> {
        let (job, world) = (self.jobs.acquire().await, fleet.world);
        let mut playing = pin!(fleet.play(case));
        tokio::select! {
            biased;
            () = world.restarts.notified() => drop(job),
            played = &mut playing => return played,
        }
        playing.await
    }
}

impl Campaign<'_> {
    /// Plays `cases`, and adds the outcome of each to `report`.
    pub fn play(
        &self,
        cases: impl Iterator<Item = Case> + Send,
        report: &mut Report,
    ) -> Result<(), LiveError> {
        self.play_for(None, cases, report)
    }

    /// Like [`play`](Self::play), perhaps as a search.
    pub fn play_for(
        &self,
        search: Option<Search>,
        cases: impl Iterator<Item = Case> + Send,
        report: &mut Report,
    ) -> Result<(), LiveError> {
        let mut cases = cases.fuse();
        let room = if self.fail_fast { 1 } else { MAX_DOUBTFUL };
        let state = Mutex::new(State::new(&mut cases, report, room, search));
        let has_doubts = || {
            let state = lock(&state);
            !state.is_over && !state.again.waiting.is_empty()
        };
        loop {
            self.round(&state, self.lab.jobs, &|state| self.for_new_fleet(state));
            if !has_doubts() {
                break;
            }
            while has_doubts() {
                let began = Instant::now();
                let spent = lock(&state).again.time_spent_alone;
                self.round(&state, 1, &|state| {
                    state.again.time_spent_alone = spent + began.elapsed();
                    Some((state.again.next_alone()?, None))
                });
                self.round(&state, self.lab.jobs.div_ceil(CALM), &|state| {
                    Some((state.again.next_side_by_side()?, None))
                });
            }
        }
        lock(&state).finish()
    }

    fn for_new_fleet(&self, state: &mut State<'_>) -> Option<Assignment> {
        if !state.takes_new_cases() {
            return None;
        }
        let has_more = self.fill_backlog(state);
        if state.search.is_none() {
            state.backlog.put_off_last_uses();
        }
        let worth = |case: &Case| {
            self.lab.starts.cost(&case.fleet, case.scenario.fleet_size().into()).worth()
        };
        let (group, case) = state.backlog.for_new_fleet(worth).or_else(|| {
            has_more.then(|| state.backlog.for_new_fleet(|_| Default::default())).flatten()
        })?;
        Some((Pending::new(case), Some(group)))
    }

    /// Says whether there may be more cases than the backlog holds.
    fn fill_backlog(&self, state: &mut State<'_>) -> bool {
        let lookahead = if state.search.is_some() { SEARCH_LOOKAHEAD } else { LOOKAHEAD };
        while state.backlog.len() < lookahead {
            let Some(case) = state.unsorted.next() else { return false };
            match self.lab.obstacle(&case.scenario, &case.fleet, case.pair) {
                Some(reason) => {
                    state.report.skip_for(&case.fleet, &case.scenario, case.pair, reason);
                    (self.progress)(&case, Verdict::NotApplicable);
                }
                None => state.backlog.add(case, !self.keep),
            }
        }
        true
    }

    fn round(&self, state: &Mutex<State<'_>>, jobs: usize, next: Next<'_>) {
        let round = Round { state, jobs: Semaphore::new(jobs), is_alone: jobs == 1 };
        let take =
            || Some(lock(state)).filter(|state| !state.is_over).and_then(|mut it| next(&mut it));
        let work = || {
            let stop_on_panic = self.lab.stop.clone().drop_guard();
            while let Some(assignment) = take() {
                self.use_a_fleet(&round, assignment);
            }
            stop_on_panic.disarm();
        };
        let workers = jobs + self.lab.spare_fleets(jobs);
        std::thread::scope(|scope| (0..workers).for_each(|_| _ = scope.spawn(work)));
    }

    /// Starts a fleet for one case, and goes on with others of its group while the fleet is sound.
    fn use_a_fleet(&self, round: &Round<'_, '_>, (first, group): Assignment) {
        let (state, case) = (round.state, first.case.clone());
        let mut under_way = Some(first);
        let outcome = self.lab.with_fleet(&case, async |fleet| {
            lock(state).report.count("fleets_started", 1);
            while let Some(pending) = &under_way {
                let earlier = fleet.played.clone();
                let played = round.play(fleet, &pending.case).await?;
                let pending = under_way.take().expect("it has just been played");
                self.conclude(round, pending, played, &earlier, fleet);
                let Some(group) = group.filter(|&it| lock(state).has_more(it)) else { break };
                if fleet.recover(&case).await && lock(state).has_more(group) {
                    self.fill_backlog(&mut lock(state));
                    under_way = lock(state).backlog.next(group).map(Pending::new);
                }
            }
            Ok(())
        });
        let mut state = lock(state);
        group.into_iter().for_each(|group| state.backlog.fleet_ended(group));
        let error = match outcome {
            Ok(()) => return,
            // Each run that has its verdict was free of shortages.
            Err(LiveError::Shortage(_)) if under_way.is_none() => return,
            Err(error) => error,
        };
        if let Some(mut pending) = under_way {
            if !matches!(error, LiveError::Interrupted) && pending.confirmation.may_retry_set_up() {
                return state.put_back(pending);
            }
            state.close(pending);
        }
        self.end(&mut state, Some(error));
    }

    /// Gives `pending` its verdict, or has it played again. `earlier` is what `fleet` played before.
    fn conclude(
        &self,
        round: &Round<'_, '_>,
        mut pending: Pending,
        run: Run,
        earlier: &[String],
        fleet: &Fleet<'_>,
    ) {
        let mut state = lock(round.state);
        state.report.count("runs_on_used_fleets", (!earlier.is_empty()).into());
        let run = pending.confirmation.screen(run, earlier);
        let Some(run) = run.and_then(|run| state.again.weigh(&mut pending, run, round.is_alone))
        else {
            return state.put_back(pending);
        };
        let verdict = state.add(&mut pending, Some(run));
        let case = &pending.case;
        if verdict == Verdict::Fail && self.keep {
            let (name, kept) = (&case.scenario.name, fleet.loan.keep());
            state.report.note(format!("Kept from {name} on {}: {kept}", case.pair));
        }
        (self.progress)(case, verdict);
        state.close(pending);
        if verdict == Verdict::Fail && self.fail_fast {
            self.end(&mut state, None);
        }
    }

    /// Ends the runs under way too. Only the first reason counts: the rest follow from it.
    fn end(&self, state: &mut State<'_>, error: Option<LiveError>) {
        if !state.is_over {
            (state.is_over, state.error) = (true, error);
        }
        self.lab.stop.cancel();
    }
}
