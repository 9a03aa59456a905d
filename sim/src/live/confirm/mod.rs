//! Decides whether a live judgement stands, or whether the machine may be to blame.
//!
//! A wrong outcome fails at once. A broken timing rule is only a suspect, and its case is replayed
//! up to five times. It fails if that rule breaks again, and is otherwise listed as not reproduced.
//!
//! Every replay is on a new fleet. A used fleet's run stands only if it passed. If it had a wrong
//! outcome that a new fleet does not show, it fails as something that only a used fleet shows.

mod queue;
#[cfg(test)]
mod tests;
mod used;

use std::collections::BTreeSet;

pub(super) use queue::{Pending, Queue};

use crate::history::{History, What};
use crate::judge::{Judgement, Verdict, Violation, judge};
use crate::report::{Replays, Run};
use crate::terms::Rule;

const MAX_REPLAYS: u64 = 5;
/// For a case that is inconclusive, and for one that cannot be set up.
const MAX_TRIES: usize = 3;

/// Judges a live run. The harness's own stalls clear a late server of blame, but prove nothing for
/// it: on a busy enough machine they would let one that only polls pass.
pub(super) fn judge_warily(history: &History) -> Judgement {
    let mut judgement = judge(history);
    let mut unexcused = history.clone();
    unexcused.events.retain(|event| !matches!(event.what, What::Stalled { .. }));
    if matches!(judgement.verdict, Verdict::Pass | Verdict::Known)
        && unexcused.events.len() < history.events.len()
        && let Some(late) = judge(&unexcused).violations.iter().find(|late| late.known.is_none())
    {
        let Violation { rule, message, .. } = late;
        judgement.verdict = Verdict::Inconclusive;
        judgement.reason = Some(format!("the machine was too busy to judge {rule}: {message}"));
    }
    judgement
}

/// What one case's runs have shown so far.
#[derive(Debug, Default)]
pub(super) struct Confirmation {
    runs: usize,
    set_up_failures: usize,
    suspects: Vec<Suspect>,
    /// The run that stands if no suspect is confirmed.
    fallback: Option<Run>,
    /// A run with a wrong outcome on a used fleet.
    on_used_fleet: Option<Run>,
}

/// A timing rule that was broken, and is not yet confirmed.
#[derive(Debug)]
struct Suspect {
    rule: Rule,
    /// With only this rule's violations.
    first: Run,
    replays: Replays,
    /// Whether it broke again beside other runs, which may have slowed it.
    has_recurred: bool,
}

/// Whether a case's next run has to have the machine to itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Alone {
    No,
    IfThereIsTime,
    Yes,
}

impl Confirmation {
    /// Counts a run that could not be set up, and says whether to try again.
    pub fn may_retry_set_up(&mut self) -> bool {
        self.set_up_failures += 1;
        self.set_up_failures < MAX_TRIES
    }

    /// Takes in a run. Gives the run that stands, or `None` if the case has to be played again.
    ///
    /// `confirmed` has the timing rules that this subject has broken again in some replay alone.
    /// That bug is beyond doubt, so a replay beside other runs is enough to find it in another case.
    fn weigh(
        &mut self,
        mut run: Run,
        was_alone: bool,
        confirmed: &mut BTreeSet<Rule>,
    ) -> Option<Run> {
        self.runs += 1;
        let mut proved = unknown_rules(&run, |violation| !violation.rests_on_timing);
        let mut late = unknown_rules(&run, |violation| violation.rests_on_timing);
        for suspect in &mut self.suspects {
            if !late.remove(&suspect.rule) {
                suspect.replays.count += 1;
                suspect.replays.alone += u64::from(was_alone);
            } else if was_alone || confirmed.contains(&suspect.rule) {
                proved.insert(suspect.rule);
                confirmed.insert(suspect.rule);
            } else {
                (suspect.has_recurred, suspect.replays) = (true, Replays::default());
            }
        }
        self.suspects.extend(late.into_iter().map(|rule| Suspect::new(rule, &run)));
        self.suspects.retain(|suspect| !proved.contains(&suspect.rule));
        if !proved.is_empty() {
            run.judgement.violations.retain(|it| it.known.is_some() || proved.contains(&it.rule));
            return Some(run);
        }

        // A run from before a rule was broken cannot speak for that rule.
        self.fallback = match run.judgement.verdict {
            Verdict::Fail => None,
            _ => self.fallback.take().into_iter().chain([run]).max_by_key(decisiveness),
        };
        let verdict = self.fallback.as_ref()?.judgement.verdict;
        let is_retried = verdict == Verdict::Inconclusive && self.runs < MAX_TRIES;
        if is_retried || self.suspects.iter().any(Suspect::is_open) {
            return None;
        }
        self.fallback.take()
    }

    /// Takes in a case's first run, on a fleet that had played `earlier`. Gives it back if it is to
    /// be weighed like any other, and `None` if a new fleet has to say more.
    pub fn screen(&mut self, mut run: Run, earlier: &[String]) -> Option<Run> {
        match run.judgement.verdict {
            _ if earlier.is_empty() => return Some(run),
            Verdict::Inconclusive | Verdict::NotApplicable => return None,
            Verdict::Fail => used::label(&mut run, earlier),
            Verdict::Pass | Verdict::Known => {}
        }
        if !used::has_wrong_outcome(&run) {
            return Some(run);
        }
        run.judgement.violations.retain(|it| it.known.is_some() || !it.rests_on_timing);
        self.on_used_fleet = Some(run);
        None
    }

    /// The used fleet's failure, unless `new`, the run that stands on a new fleet, has failed too.
    pub fn only_on_used_fleet(&mut self, new: Option<&Run>) -> Option<Run> {
        let has_failed = new.is_some_and(|run| run.judgement.verdict == Verdict::Fail);
        self.on_used_fleet.take().filter(|_| !has_failed)
    }

    fn alone(&self, confirmed: &BTreeSet<Rule>) -> Alone {
        let open = self.suspects.iter().filter(|suspect| suspect.is_open());
        let of_suspects = open.map(|suspect| match suspect {
            _ if confirmed.contains(&suspect.rule) => Alone::No,
            Suspect { has_recurred: true, .. } => Alone::Yes,
            _ => Alone::IfThereIsTime,
        });
        let is_last_try = self.runs.max(self.set_up_failures) + 1 >= MAX_TRIES;
        of_suspects.max().unwrap_or(if is_last_try { Alone::IfThereIsTime } else { Alone::No })
    }

    /// The suspects that were never confirmed: the first run of each, and its replays.
    pub fn not_reproduced(self) -> impl Iterator<Item = (Run, Replays)> {
        self.suspects.into_iter().map(|suspect| {
            let replays = Replays { cut_short: suspect.is_open(), ..suspect.replays };
            (suspect.first, replays)
        })
    }
}

impl Suspect {
    fn new(rule: Rule, run: &Run) -> Self {
        let mut first = run.clone();
        first.judgement.violations.retain(|it| it.rule == rule && it.known.is_none());
        Self { rule, first, replays: Replays::default(), has_recurred: false }
    }

    fn is_open(&self) -> bool {
        self.replays.count < MAX_REPLAYS
    }
}

/// The rules of those violations that the profile does not list under `[known]`.
fn unknown_rules(run: &Run, is_wanted: impl Fn(&Violation) -> bool) -> BTreeSet<Rule> {
    let unknown = run.judgement.violations.iter().filter(|violation| violation.known.is_none());
    unknown.filter(|violation| is_wanted(violation)).map(|violation| violation.rule).collect()
}

/// Any verdict says more than inconclusive, and a known failure is not lost to a later pass.
fn decisiveness(run: &Run) -> Option<Verdict> {
    Some(run.judgement.verdict).filter(|&verdict| verdict != Verdict::Inconclusive)
}
