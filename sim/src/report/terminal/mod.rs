//! The summary for a terminal. It stays short: the files hold what it leaves out.

mod checks;
mod findings;
mod screen;

use std::path::Path;

use self::screen::{BOLD, DIM, Screen, style};
use super::Report;
use super::results::Listed;
use super::second_runs::SECOND_RUN_COLUMNS;
use super::summary::reasons;
use super::tables::{CLAIM, CLAIM_COLUMNS};
use super::text::{counted, plain, some_of, wrap};
use crate::judge::{Situation, Verdict};

/// How many findings are shown with their steps.
const SHOWN_IN_FULL: usize = 3;
const MAX_REASONS: usize = 6;
const MAX_NAMES: usize = 3;
const SENTENCE_WIDTH: usize = 100;

impl Report {
    /// The summary. `out` is the folder that the report was saved in, if it was.
    pub fn terminal(&self, out: Option<&Path>, colour: bool) -> String {
        let mut screen = Screen { text: String::new(), out, colour };
        let listed = self.listed_in(out);
        screen.failures(self, &listed);
        screen.remarks(Verdict::Inconclusive, &self.all_doubts());
        // A failure is what its reader came for, and nothing may push it off the screen.
        let is_brief = self.verdict() == Verdict::Fail && self.command() != "check";
        if !is_brief {
            screen.details(self, &listed);
        }
        screen.totals(self, is_brief);
        screen.text
    }

    /// The summary's first part, which tells of what was broken.
    pub(crate) fn failures_in_words(&self) -> String {
        let mut screen = Screen { text: String::new(), out: None, colour: false };
        screen.failures(self, &self.listed());
        screen.text.trim_end().to_owned() + "\n"
    }
}

impl Screen<'_> {
    fn details(&mut self, report: &Report, listed: &[Listed]) {
        self.suspects(&report.suspects.listed());
        let verdicts = report.tallies.total().verdicts;
        for verdict in [Verdict::Inconclusive, Verdict::NotApplicable] {
            if let Some(&runs) = verdicts.get(&verdict) {
                self.undecided(verdict, runs, listed);
            }
        }
        self.claim(report);
        self.second_runs(report);
        self.checks(report);
        self.partly_tested(report);
        self.untested(report);
    }

    fn remarks(&mut self, verdict: Verdict, lines: &[String]) {
        for line in lines.iter().take(MAX_REASONS) {
            self.line(0, format!("{} {}", self.badge(verdict), plain(line)));
        }
        self.left_out(lines.len(), MAX_REASONS, "more finding");
        self.gap();
    }

    fn undecided(&mut self, verdict: Verdict, runs: u64, listed: &[Listed]) {
        let noun = if verdict == Verdict::NotApplicable { "case" } else { "run" };
        self.heading(&self.badge(verdict), &counted(runs, noun));
        let reasons = reasons(listed, verdict);
        for group in reasons.iter().take(MAX_REASONS) {
            if verdict == Verdict::NotApplicable {
                let names = format!("({})", some_of(&group.scenarios(), 1));
                self.line(2, format!("{} {}", group.in_full(), self.paint(DIM, &names)));
            } else {
                self.line(
                    2,
                    format!("{}: {}", some_of(&group.scenarios(), MAX_NAMES), group.reason),
                );
                self.file(4, "timeline", group.runs[0].timeline_file());
                self.field(4, "rerun", group.runs[0].entry.rerun.as_deref());
            }
        }
        self.left_out(reasons.len(), MAX_REASONS, "more reason");
        self.gap();
    }

    fn suspects(&mut self, suspects: &[Listed]) {
        if suspects.is_empty() {
            return;
        }
        let title = self.paint(style(Verdict::Inconclusive), "NOT REPRODUCED");
        self.heading(&title, "late, but not confirmed, so nothing fails for it");
        for suspect in suspects.iter().take(SHOWN_IN_FULL) {
            self.line(2, suspect.suspect_line());
            self.line(4, plain(suspect.message()));
            self.file(4, "timeline", suspect.timeline_file());
            self.file(4, "history", suspect.history_file());
        }
        self.left_out(suspects.len(), SHOWN_IN_FULL, "more timing failure");
        self.gap();
    }

    fn claim(&mut self, report: &Report) {
        if report.tallies.total().waits.is_empty() {
            return;
        }
        self.line(0, self.paint(BOLD, CLAIM));
        self.table(&CLAIM_COLUMNS, report.claim_rows().into_iter().map(Vec::from).collect());
        let answer = report.waiting_in_words().unwrap_or_default();
        wrap(&answer, SENTENCE_WIDTH).into_iter().for_each(|line| self.line(2, line));
        self.gap();
    }

    fn second_runs(&mut self, report: &Report) {
        let Some(summary) = report.second_runs.summary() else { return };
        self.line(0, self.paint(BOLD, &summary));
        let rows = report.second_runs.rows().into_iter().map(Vec::from);
        self.table(&SECOND_RUN_COLUMNS, rows.collect());
        self.gap();
    }

    fn totals(&mut self, report: &Report, is_brief: bool) {
        let context = if is_brief { report.notes_and_figures() } else { report.context() };
        context.iter().for_each(|line| self.line(0, plain(line)));
        let total = report.tallies.total();
        if !total.generated.is_empty() && !is_brief {
            let unreached = Vec::from_iter(report.unreached().iter().map(Situation::to_string));
            let (reached, all) = (Situation::ALL.len() - unreached.len(), Situation::ALL.len());
            let rest = match unreached.is_empty() {
                true => String::new(),
                false => format!(" (not {})", some_of(&unreached, MAX_NAMES)),
            };
            self.field(
                0,
                "coverage",
                Some(&format!("{reached} of {all} rare situations reached{rest}")),
            );
        }
        let totals = report.totals().into_iter().map(|(value, what)| format!("{value} {what}"));
        let trace = report.tallies.simulated.map(|it| format!("trace {:016x}", it.trace_hash));
        self.field(0, "totals", Some(&Vec::from_iter(totals.chain(trace)).join(", ")));
        self.field(
            0,
            "verdicts",
            Some(report.verdict_counts().as_str()).filter(|it| !it.is_empty()),
        );
        if is_brief {
            let choices = Some(report.trade_offs.lines().len() as u64).filter(|&it| it > 0);
            let choices =
                choices.map(|it| format!("{}, which the report lists", counted(it, "trade-off")));
            self.field(0, "profile", choices.as_deref());
            self.field(0, "also", report.second_runs.summary().as_deref());
            self.checks_in_brief(report);
        }
        self.file(0, "report", Some("index.html".to_owned()));
        self.gap();
        self.line(0, format!("{} {}", self.badge(report.verdict()), report.headline()));
    }
}
