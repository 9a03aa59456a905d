//! The summary for a terminal. It stays short: the files hold what it leaves out.

mod checks;
mod screen;

use std::path::Path;

use self::screen::{BOLD, DIM, Screen, style};
use super::Report;
use super::findings::{BrokenRule, Example, reasons};
use super::results::Listed;
use super::second_runs::SECOND_RUN_COLUMNS;
use super::story::Story;
use super::tables::{CLAIM, CLAIM_COLUMNS};
use super::text::{counted, plain, some_of};
use crate::judge::{Situation, Verdict};

/// How many failures are shown in full, though each broken rule gets at least one.
const SHOWN_IN_FULL: usize = 3;
const MAX_REASONS: usize = 6;
const MAX_NAMES: usize = 3;

impl Report {
    /// The summary. `out` is the folder that the report was saved in, if it was.
    pub fn terminal(&self, out: Option<&Path>, colour: bool) -> String {
        let mut screen = Screen { text: String::new(), out, colour };
        let listed = self.results.listed();
        screen.failures(self, &listed);
        screen.remarks(Verdict::Inconclusive, &self.all_doubts());
        screen.suspects(&self.suspects.listed());
        let verdicts = self.tallies.total().verdicts;
        for verdict in [Verdict::Inconclusive, Verdict::NotApplicable] {
            if let Some(&runs) = verdicts.get(&verdict) {
                screen.undecided(verdict, runs, &listed);
            }
        }
        screen.claim(self);
        screen.second_runs(self);
        screen.checks(self);
        screen.partly_tested(self);
        screen.untested(self);
        screen.totals(self);
        screen.text
    }

    /// The summary's first part, which tells of what was broken.
    pub(crate) fn failures_in_words(&self) -> String {
        let mut screen = Screen { text: String::new(), out: None, colour: false };
        screen.failures(self, &self.results.listed());
        screen.text.trim_end().to_owned() + "\n"
    }
}

impl Screen<'_> {
    fn failures(&mut self, report: &Report, listed: &[Listed]) {
        let findings = report.findings(listed);
        let failing = findings.iter().filter(|finding| !finding.is_known).count();
        for finding in &findings {
            let in_full = if finding.is_known { 1 } else { (SHOWN_IN_FULL / failing).max(1) };
            self.finding(finding, in_full);
        }
        self.remarks(Verdict::Fail, &report.failures.lines());
    }

    fn finding(&mut self, finding: &BrokenRule, in_full: usize) {
        let badge = self.badge(if finding.is_known { Verdict::Known } else { Verdict::Fail });
        let title = format!("{badge} {}", self.paint(BOLD, finding.rule.name()));
        self.heading(&title, &format!("{}, {}", finding.class(), counted(finding.runs, "run")));
        self.line(2, self.paint(DIM, &format!("The rule: {}", finding.rule.about())));
        if let Some(known_because) = finding.known_because() {
            self.line(2, format!("Known because: {known_because}"));
        }
        let scenarios = finding.scenarios();
        let (shown, rest) = scenarios.split_at(in_full.min(scenarios.len()));
        shown.iter().for_each(|example| self.example(example, finding));
        if !rest.is_empty() {
            let names =
                Vec::from_iter(rest.iter().map(|example| plain(&example.listed.entry.scenario)));
            let mut names = some_of(&names, MAX_NAMES);
            if finding.runs > finding.examples.len() as u64 {
                names +=
                    &format!(", and {} not listed", finding.runs - finding.examples.len() as u64);
            }
            self.gap();
            self.line(2, format!("Also in {names}"));
        }
        self.gap();
    }

    fn example(&mut self, &Example { listed, violation }: &Example, finding: &BrokenRule) {
        let entry = listed.entry;
        let alike = finding
            .examples
            .iter()
            .filter(|example| example.listed.entry.scenario == entry.scenario);
        let others = match alike.count() as u64 - 1 {
            0 => String::new(),
            others => format!(" (and {})", counted(others, "more run")),
        };
        let label = if violation.beyond_specification { " [beyond the specification]" } else { "" };
        self.gap();
        self.line(
            2,
            format!(
                "{} on {}{others}{label}",
                self.paint(BOLD, &plain(&entry.scenario)),
                entry.pair
            ),
        );
        self.line(2, plain(&violation.message));
        let quoted =
            entry.history().map(|history| Story::new(history).quote(violation)).unwrap_or_default();
        for (index, (at, what)) in quoted.iter().enumerate() {
            let is_last = index + 1 == quoted.len();
            let mark = if is_last { self.paint(style(Verdict::Fail), ">") } else { " ".to_owned() };
            self.line(2, format!("{mark} {}  {what}", self.paint(DIM, &format!("{at:>9}"))));
        }
        self.file(2, "timeline", listed.timeline_file());
        self.file(2, "shrunk", listed.shrunk_file());
        self.field(2, "rerun", entry.rerun.as_deref().filter(|it| !it.is_empty()));
    }

    fn remarks(&mut self, verdict: Verdict, lines: &[String]) {
        for line in lines.iter().take(MAX_REASONS) {
            self.line(0, format!("{} {}", self.badge(verdict), plain(line)));
        }
        self.left_out(lines.len(), MAX_REASONS, "more finding");
        self.gap();
    }

    fn undecided(&mut self, verdict: Verdict, runs: u64, listed: &[Listed]) {
        self.heading(&self.badge(verdict), &counted(runs, "run"));
        let reasons = reasons(listed, verdict);
        for group in reasons.iter().take(MAX_REASONS) {
            if verdict == Verdict::NotApplicable {
                let names = format!("({})", some_of(&group.scenarios(), 1));
                self.line(2, format!("{} {}", group.reason, self.paint(DIM, &names)));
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
        self.gap();
    }

    fn second_runs(&mut self, report: &Report) {
        let Some(summary) = report.second_runs.summary() else { return };
        self.line(0, self.paint(BOLD, &summary));
        let rows = report.second_runs.rows().into_iter().map(Vec::from);
        self.table(&SECOND_RUN_COLUMNS, rows.collect());
        self.gap();
    }

    fn totals(&mut self, report: &Report) {
        report.context().iter().for_each(|line| self.line(0, plain(line)));
        let total = report.tallies.total();
        if !total.generated.is_empty() {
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
        self.file(0, "report", Some("index.html".to_owned()));
        self.gap();
        self.line(0, format!("{} {}", self.badge(report.verdict()), report.headline()));
    }
}
