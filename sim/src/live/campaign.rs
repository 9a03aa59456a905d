//! Plays many cases at once, and plays the doubtful ones again once the machine is quieter.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::confirm::{Record, judge_warily};
use super::{Lab, LiveError, Played};
use crate::judge::Verdict;
use crate::profile::Profile;
use crate::report::{Report, Run};
use crate::scenario::{Plain, Scenario, Step};
use crate::terms::{FaultKind, Pair, Site};

/// New cases wait while this many are due to be played again.
const MAX_DOUBTFUL: usize = 256;
/// Of the usual number of runs at once, one in this many is played when playing again.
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

struct Board<'a> {
    fresh: &'a mut (dyn Iterator<Item = Case> + Send),
    doubtful: Vec<(Case, Record)>,
    report: &'a mut Report,
    error: Option<LiveError>,
    is_over: bool,
}

type Next<'a> = &'a (dyn Fn(&mut Board<'_>) -> Option<(Case, Record)> + Sync);

impl Campaign<'_> {
    /// Plays `cases` in their order, and adds the outcome of each to `report`.
    pub fn play(
        &self,
        cases: impl Iterator<Item = Case> + Send,
        report: &mut Report,
    ) -> Result<(), LiveError> {
        let mut cases = cases.fuse();
        let board =
            Board { fresh: &mut cases, doubtful: Vec::new(), report, error: None, is_over: false };
        let board = Mutex::new(board);
        let room = if self.fail_fast { 1 } else { MAX_DOUBTFUL };
        let fresh: Next = &|board| {
            let case = (board.doubtful.len() < room).then(|| board.fresh.next())??;
            Some((case, Record::default()))
        };
        loop {
            self.round(&board, self.lab.jobs, fresh);
            if lock(&board).is_over || lock(&board).doubtful.is_empty() {
                return lock(&board).error.take().map_or(Ok(()), Err);
            }
            lock(&board).doubtful.sort_by_key(|(case, _)| case.length());
            self.round(&board, self.lab.jobs.div_ceil(CALM), &|board| board.doubtful.pop());
        }
    }

    fn round(&self, board: &Mutex<Board<'_>>, jobs: usize, next: Next<'_>) {
        let take = || {
            let mut board = lock(board);
            if board.is_over { None } else { next(&mut board) }
        };
        let work = || {
            let stop_on_panic = self.lab.stop.clone().drop_guard();
            std::iter::from_fn(take).for_each(|(case, record)| self.attempt(board, case, record));
            stop_on_panic.disarm();
        };
        std::thread::scope(|scope| (0..jobs).for_each(|_| _ = scope.spawn(work)));
    }

    fn attempt(&self, board: &Mutex<Board<'_>>, case: Case, mut record: Record) {
        let Case { scenario, fleet, pair, .. } = &case;
        if let Some(reason) = self.lab.obstacle(scenario, fleet, *pair) {
            lock(board).report.skip(&scenario.name, &scenario.about, *pair, reason);
            return (self.progress)(&case, Verdict::NotApplicable);
        }
        let Played { history, logs, loan } = match self.lab.play(scenario, fleet, *pair) {
            Ok(played) => played,
            Err(error) if matches!(error, LiveError::Interrupted) || !record.may_retry() => {
                return self.end(board, Some(error));
            }
            Err(_) => return lock(board).put_back(case, record),
        };
        let Some(judgement) = record.weigh(judge_warily(&history)) else {
            return lock(board).put_back(case, record);
        };
        let verdict = judgement.verdict;
        if verdict == Verdict::Fail && self.keep {
            let kept = format!("Kept from {} on {pair}: {}", scenario.name, loan.keep());
            lock(board).report.note(kept);
        }
        let mut run = Run::new(history, judgement, &case.rerun);
        run.logs = logs;
        lock(board).report.add(run);
        (self.progress)(&case, verdict);
        if verdict == Verdict::Fail && self.fail_fast {
            self.end(board, None);
        }
    }

    /// Ends the runs under way too. Only the first reason counts: the rest follow from it.
    fn end(&self, board: &Mutex<Board<'_>>, error: Option<LiveError>) {
        let mut board = lock(board);
        if !board.is_over {
            (board.is_over, board.error) = (true, error);
        }
        self.lab.stop.cancel();
    }
}

impl Board<'_> {
    fn put_back(&mut self, case: Case, record: Record) {
        self.report.count("runs_played_again", 1);
        self.doubtful.push((case, record));
    }
}

fn lock<'a, 'b>(board: &'a Mutex<Board<'b>>) -> MutexGuard<'a, Board<'b>> {
    board.lock().unwrap_or_else(PoisonError::into_inner)
}
