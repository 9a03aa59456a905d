//! What every format says of the whole: the verdict, the totals, and why runs decided nothing.

use std::collections::{BTreeMap, BTreeSet};

use super::Report;
use super::results::Listed;
use super::tables::verdict_counts;
use super::text::{counted, number, plain, span};
use super::untested::promises;
use crate::judge::Verdict;

/// Runs with one verdict for one reason.
pub(super) struct Reason<'a> {
    pub reason: String,
    pub runs: Vec<&'a Listed<'a>>,
}

impl Reason<'_> {
    pub fn scenarios(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.runs.iter().map(|run| plain(&run.entry.scenario)));
        names.dedup();
        names
    }

    /// The lines of profiles that ruled its scenarios out.
    pub fn profile_lines(&self) -> Vec<String> {
        let lines = self.runs.iter().flat_map(|run| &run.entry.profile_lines);
        BTreeSet::from_iter(lines).into_iter().map(|line| plain(line)).collect()
    }

    /// The reason, with those lines.
    pub fn in_full(&self) -> String {
        match &self.profile_lines()[..] {
            [] => self.reason.clone(),
            lines => format!("{}, by the profile: {}", self.reason, lines.join("; ")),
        }
    }
}

/// The listed runs with `verdict`, by reason, the commonest first.
pub(super) fn reasons<'a>(listed: &'a [Listed<'a>], verdict: Verdict) -> Vec<Reason<'a>> {
    let mut groups: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for run in listed.iter().filter(|run| run.entry.verdict == verdict) {
        let reason = run.entry.reason.as_deref().unwrap_or("no reason was given");
        groups.entry(plain(reason)).or_default().push(run);
    }
    let mut reasons =
        Vec::from_iter(groups.into_iter().map(|(reason, runs)| Reason { reason, runs }));
    reasons.sort_by_key(|reason| std::cmp::Reverse(reason.runs.len()));
    reasons
}

impl Report {
    /// The verdict, in a sentence.
    pub(super) fn headline(&self) -> String {
        let total = self.tallies.total();
        let runs = counted(total.runs, "run");
        let failed = total.verdicts.get(&Verdict::Fail).copied().unwrap_or(0);
        let untested = self.untested().len();
        let caveat = match untested {
            0 => String::new(),
            1 => format!(" 1 of {} promises was not tested.", promises().count()),
            _ => format!(" {untested} of {} promises were not tested.", promises().count()),
        };
        match self.verdict() {
            Verdict::NotApplicable => "No scenario applied, so nothing was tested.".to_owned(),
            Verdict::Pass if untested == 0 => format!("Every rule held in {runs}."),
            Verdict::Pass => format!("No rule was broken in {runs}.{caveat}"),
            Verdict::Known => format!("Only rules listed as known were broken in {runs}.{caveat}"),
            Verdict::Inconclusive => {
                format!("Nothing failed in {runs}, but not everything was shown.")
            }
            Verdict::Fail if total.broken.is_empty() => {
                "A check on the whole run failed.".to_owned()
            }
            Verdict::Fail => {
                let findings = self.findings(&[]).iter().filter(|it| !it.is_known).count();
                format!("{}, in {} of {runs}.", counted(findings as u64, "finding"), number(failed))
            }
        }
    }

    /// The verdicts of the runs that were played, which add up to the number of runs. Beside them,
    /// how many times a scenario was left out on a pair.
    pub(super) fn played_and_left_out(&self) -> (BTreeMap<Verdict, u64>, u64) {
        let total = self.tallies.total();
        let left_out = total.verdicts.values().sum::<u64>().saturating_sub(total.runs);
        let mut played = total.verdicts;
        played.entry(Verdict::NotApplicable).and_modify(|it| *it = it.saturating_sub(left_out));
        played.retain(|_, count| *count > 0);
        (played, left_out)
    }

    /// `3 fail, 120 pass; 30 more did not apply and were not run`
    pub(super) fn verdict_counts(&self) -> String {
        let (played, left_out) = self.played_and_left_out();
        let rest =
            format!("did not apply and {} not run", if left_out == 1 { "was" } else { "were" });
        match (verdict_counts(&played), left_out) {
            (counts, 0) => counts,
            (counts, _) if counts.is_empty() => format!("{} {rest}", number(left_out)),
            (counts, _) => format!("{counts}; {} more {rest}", number(left_out)),
        }
    }

    /// How much was done, as values and what they are.
    pub(super) fn totals(&self) -> Vec<(String, &'static str)> {
        let total = self.tallies.total();
        let mut totals = vec![
            (number(total.runs), if total.runs == 1 { "run" } else { "runs" }),
            (number(total.requests), if total.requests == 1 { "request" } else { "requests" }),
        ];
        totals.extend(self.tallies.simulated.map(|simulated| (span(simulated.time), "simulated")));
        totals
    }
}
