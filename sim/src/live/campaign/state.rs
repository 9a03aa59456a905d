//! What the workers of a campaign share: the cases that are left, and the report.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::backlog::{Backlog, GroupId};
use super::{Case, Search};
use crate::history::What;
use crate::judge::Verdict;
use crate::live::LiveError;
use crate::live::confirm::{Pending, Queue};
use crate::report::{Report, Run};

pub(super) struct State<'a> {
    pub unsorted: &'a mut (dyn Iterator<Item = Case> + Send),
    pub backlog: Backlog,
    pub again: Queue,
    pub report: &'a mut Report,
    pub search: Option<Search>,
    pub error: Option<LiveError>,
    pub is_over: bool,
    /// How many cases may be due to be played again before new ones have to wait.
    room: usize,
}

impl<'a> State<'a> {
    pub fn new(
        unsorted: &'a mut (dyn Iterator<Item = Case> + Send),
        report: &'a mut Report,
        room: usize,
        search: Option<Search>,
    ) -> Self {
        let (backlog, again) = Default::default();
        Self { unsorted, backlog, again, report, search, error: None, is_over: false, room }
    }

    pub fn takes_new_cases(&self) -> bool {
        !self.is_over
            && self.again.waiting.len() < self.room
            && self.search.is_none_or(|search| Instant::now() < search.until)
    }

    /// Whether a fleet of `group` would get another case.
    pub fn has_more(&self, group: GroupId) -> bool {
        self.takes_new_cases() && self.backlog.has_more(group)
    }

    pub fn put_back(&mut self, pending: Pending) {
        self.report.count("runs_played_again", 1);
        self.again.waiting.push(pending);
    }

    /// Reports the run that stands for a case, or else the failure that only a used fleet showed.
    pub fn add(&mut self, pending: &mut Pending, standing: Option<Run>) -> Verdict {
        let only_used = pending.confirmation.only_on_used_fleet(standing.as_ref());
        if only_used.is_some() && standing.is_some() {
            self.report.count("failures_only_on_used_fleets", 1);
        }
        let Some(mut run) = only_used.or(standing) else { return Verdict::Inconclusive };
        let verdict = run.judgement.verdict;
        if self.search.is_some() {
            run.shrunk = (verdict == Verdict::Fail).then(|| pending.case.scenario.to_toml());
            // Live traffic varies, and this run may have had fewer messages.
            if !run.history.events.iter().any(|it| matches!(it.what, What::FaultBegan { .. })) {
                self.report.count("placements_not_reached", 1);
            }
        }
        self.report.add(run);
        verdict
    }

    /// Lists what a case has shown and no further run will confirm.
    pub fn close(&mut self, mut pending: Pending) {
        self.add(&mut pending, None);
        for (first, replays) in pending.confirmation.not_reproduced() {
            self.report.add_not_reproduced(first, replays);
        }
    }

    /// A failure that ends the campaign early must not hide the suspects that were still waiting.
    pub fn finish(&mut self) -> Result<(), LiveError> {
        for pending in std::mem::take(&mut self.again.waiting) {
            self.close(pending);
        }
        self.error.take().map_or(Ok(()), Err)
    }
}

pub(super) fn lock<'a, 'b>(state: &'a Mutex<State<'b>>) -> MutexGuard<'a, State<'b>> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
