//! Plays many cases at once, and plays the doubtful ones again once the machine is quieter.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::confirm::{Pending, Queue, judge_warily};
use super::{Lab, LiveError, Played};
use crate::judge::Verdict;
use crate::profile::Profile;
use crate::report::{Report, Run};
use crate::scenario::{Plain, Scenario, Step};
use crate::terms::{FaultKind, Pair, Site};

/// New cases wait while this many are due to be played again.
const MAX_DOUBTFUL: usize = 256;
/// Of the usual number of runs at once, one in this many is played when cases are played again side by side.
const CALM: usize = 3;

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

/// How cases are played.
pub struct Campaign<'a> {
    /// Where.
    pub lab: &'a Lab,
    /// Whether the first failure ends it.
    pub fail_fast: bool,
    /// Whether a failure's records are left behind.
    pub keep: bool,
    /// Told of each case as it gets its verdict.
    pub progress: &'a (dyn Fn(&Case, Verdict) + Sync),
}

/// What the workers share.
struct State<'a> {
    fresh: &'a mut (dyn Iterator<Item = Case> + Send),
    again: Queue,
    report: &'a mut Report,
    error: Option<LiveError>,
    is_over: bool,
}

type Next<'a> = &'a (dyn Fn(&mut State<'_>) -> Option<Pending> + Sync);

impl Campaign<'_> {
    /// Plays `cases` in their order, and adds the outcome of each to `report`.
    pub fn play(
        &self,
        cases: impl Iterator<Item = Case> + Send,
        report: &mut Report,
    ) -> Result<(), LiveError> {
        let (mut cases, again) = (cases.fuse(), Queue::default());
        let state =
            Mutex::new(State { fresh: &mut cases, again, report, error: None, is_over: false });
        let room = if self.fail_fast { 1 } else { MAX_DOUBTFUL };
        let fresh: Next = &|state| {
            (state.again.waiting.len() < room).then(|| state.fresh.next())?.map(Pending::new)
        };
        let has_doubts = || {
            let state = lock(&state);
            !state.is_over && !state.again.waiting.is_empty()
        };
        loop {
            self.round(&state, self.lab.jobs, fresh);
            if !has_doubts() {
                break;
            }
            while has_doubts() {
                self.play_alone(&state);
                self.round(&state, self.lab.jobs.div_ceil(CALM), &|it| {
                    it.again.next_side_by_side()
                });
            }
        }
        let mut state = lock(&state);
        // A failure that ends the campaign early must not hide the suspects that were still waiting.
        for pending in std::mem::take(&mut state.again.waiting) {
            state.list_suspects(pending);
        }
        state.error.take().map_or(Ok(()), Err)
    }

    fn round(&self, state: &Mutex<State<'_>>, jobs: usize, next: Next<'_>) {
        let work = || {
            let stop_on_panic = self.lab.stop.clone().drop_guard();
            while let Some(pending) = take(state, next) {
                self.attempt(state, pending, jobs == 1);
            }
            stop_on_panic.disarm();
        };
        std::thread::scope(|scope| (0..jobs).for_each(|_| _ = scope.spawn(work)));
    }

    fn play_alone(&self, state: &Mutex<State<'_>>) {
        while let Some(pending) = take(state, &|state| state.again.next_alone()) {
            let start = Instant::now();
            self.attempt(state, pending, true);
            lock(state).again.time_spent_alone += start.elapsed();
        }
    }

    fn attempt(&self, state: &Mutex<State<'_>>, mut pending: Pending, is_alone: bool) {
        let Case { scenario, fleet, pair, rerun } = &pending.case;
        if let Some(reason) = self.lab.obstacle(scenario, fleet, *pair) {
            lock(state).report.skip(scenario, *pair, reason);
            return (self.progress)(&pending.case, Verdict::NotApplicable);
        }
        let Played { history, logs, loan } = match self.lab.play(scenario, fleet, *pair) {
            Ok(played) => played,
            Err(error) => {
                if matches!(error, LiveError::Interrupted)
                    || !pending.confirmation.may_retry_set_up()
                {
                    lock(state).list_suspects(pending);
                    return self.end(state, Some(error));
                }
                return lock(state).put_back(pending);
            }
        };
        let judgement = judge_warily(&history);
        let mut run = Run::new(history, judgement, rerun);
        run.logs = logs;
        let standing = lock(state).again.weigh(&mut pending, run, is_alone);
        let Some(run) = standing else {
            return lock(state).put_back(pending);
        };
        let (verdict, case) = (run.judgement.verdict, &pending.case);
        if verdict == Verdict::Fail && self.keep {
            let kept =
                format!("Kept from {} on {}: {}", case.scenario.name, case.pair, loan.keep());
            lock(state).report.note(kept);
        }
        lock(state).report.add(run);
        (self.progress)(case, verdict);
        lock(state).list_suspects(pending);
        if verdict == Verdict::Fail && self.fail_fast {
            self.end(state, None);
        }
    }

    /// Ends the runs under way too. Only the first reason counts: the rest follow from it.
    fn end(&self, state: &Mutex<State<'_>>, error: Option<LiveError>) {
        let mut state = lock(state);
        if !state.is_over {
            (state.is_over, state.error) = (true, error);
        }
        self.lab.stop.cancel();
    }
}

impl State<'_> {
    fn put_back(&mut self, pending: Pending) {
        self.report.count("runs_played_again", 1);
        self.again.waiting.push(pending);
    }

    fn list_suspects(&mut self, pending: Pending) {
        for (first, replays) in pending.confirmation.not_reproduced() {
            self.report.add_not_reproduced(first, replays);
        }
    }
}

fn take(state: &Mutex<State<'_>>, next: Next<'_>) -> Option<Pending> {
    let mut state = lock(state);
    if state.is_over { None } else { next(&mut state) }
}

fn lock<'a, 'b>(state: &'a Mutex<State<'b>>) -> MutexGuard<'a, State<'b>> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
