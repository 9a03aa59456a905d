//! The summary for a terminal. It stays short: the files hold what it leaves out.

use std::path::Path;

use clap::builder::styling::{AnsiColor, Style};

use super::Report;
use super::findings::{Case, Finding, reasons};
use super::results::Listed;
use super::story::Story;
use super::tables::{CLAIM, CLAIM_COLUMNS};
use super::text::{counted, plain, some_of};
use crate::judge::{Situation, Verdict};

/// How many failures are told in full, though each broken rule gets at least one.
const TOLD_IN_FULL: usize = 3;
const MAX_REASONS: usize = 6;
const MAX_NAMES: usize = 3;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

impl Report {
    /// The summary. `out` is the folder that the report was saved in, if it was.
    pub fn terminal(&self, out: Option<&Path>, colour: bool) -> String {
        let mut screen = Screen { text: String::new(), out, colour };
        let listed = self.results.listed();
        let findings = self.findings(&listed);
        let failing = findings.iter().filter(|finding| !finding.is_known).count();
        for finding in &findings {
            let in_full = if finding.is_known { 1 } else { (TOLD_IN_FULL / failing).max(1) };
            screen.finding(finding, in_full);
        }
        screen.remarks(Verdict::Fail, &self.failures.lines());
        screen.remarks(Verdict::Inconclusive, &self.all_doubts());
        let verdicts = self.tallies.total().verdicts;
        for verdict in [Verdict::Inconclusive, Verdict::NotApplicable] {
            if let Some(&runs) = verdicts.get(&verdict) {
                screen.undecided(verdict, runs, &listed);
            }
        }
        screen.claim(self);
        screen.totals(self);
        screen.text
    }
}

struct Screen<'a> {
    text: String,
    out: Option<&'a Path>,
    colour: bool,
}

impl Screen<'_> {
    fn finding(&mut self, finding: &Finding, in_full: usize) {
        let badge = self.badge(if finding.is_known { Verdict::Known } else { Verdict::Fail });
        let extent = format!("({}, {})", finding.class(), counted(finding.runs, "run"));
        self.line(
            0,
            format!(
                "{badge} {} {}",
                self.paint(BOLD, finding.rule.name()),
                self.paint(DIM, &extent)
            ),
        );
        self.line(2, self.paint(DIM, &format!("The rule: {}", finding.rule.about())));
        if let Some(excuse) = finding.excuse() {
            self.line(2, format!("Known because: {excuse}"));
        }
        let scenarios = finding.scenarios();
        let (told, rest) = scenarios.split_at(in_full.min(scenarios.len()));
        told.iter().for_each(|case| self.case(case, finding));
        if !rest.is_empty() {
            let names = Vec::from_iter(rest.iter().map(|case| plain(&case.listed.entry.scenario)));
            let mut names = some_of(&names, MAX_NAMES);
            if finding.runs > finding.cases.len() as u64 {
                names += &format!(", and {} not listed", finding.runs - finding.cases.len() as u64);
            }
            self.gap();
            self.line(2, format!("Also in {names}"));
        }
        self.gap();
    }

    fn case(&mut self, &Case { listed, violation }: &Case, finding: &Finding) {
        let entry = listed.entry;
        let alike =
            finding.cases.iter().filter(|case| case.listed.entry.scenario == entry.scenario);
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
        self.field(2, "rerun", entry.rerun.as_deref());
    }

    fn remarks(&mut self, verdict: Verdict, lines: &[String]) {
        for line in lines.iter().take(MAX_REASONS) {
            self.line(0, format!("{} {}", self.badge(verdict), plain(line)));
        }
        self.left_out(lines.len(), "more finding");
        self.gap();
    }

    fn undecided(&mut self, verdict: Verdict, runs: u64, listed: &[Listed]) {
        let extent = format!("({})", counted(runs, "run"));
        self.line(0, format!("{} {}", self.badge(verdict), self.paint(DIM, &extent)));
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
        self.left_out(reasons.len(), "more reason");
        self.gap();
    }

    fn left_out(&mut self, of: usize, noun: &str) {
        if of > MAX_REASONS {
            self.line(
                2,
                format!("… and {} in the report", counted((of - MAX_REASONS) as u64, noun)),
            );
        }
    }

    fn claim(&mut self, report: &Report) {
        if report.tallies.total().waits.is_empty() {
            return;
        }
        let mut rows = report.claim_rows();
        rows.insert(0, CLAIM_COLUMNS.map(|(heading, _)| heading.to_owned()));
        self.line(0, self.paint(BOLD, CLAIM));
        for (index, row) in rows.iter().enumerate() {
            let cells = row.iter().enumerate().map(|(column, cell)| {
                let width = rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
                if CLAIM_COLUMNS[column].1 {
                    format!("{cell:>width$}")
                } else {
                    format!("{cell:width$}")
                }
            });
            let line = Vec::from_iter(cells).join("   ");
            self.line(2, self.paint(if index == 0 { DIM } else { Style::new() }, line.trim_end()));
        }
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

    fn file(&mut self, indent: usize, label: &str, file: Option<String>) {
        let path = self.out.zip(file).map(|(out, file)| out.join(file).display().to_string());
        self.field(indent, label, path.as_deref());
    }

    fn field(&mut self, indent: usize, label: &str, value: Option<&str>) {
        if let Some(value) = value {
            self.line(
                indent,
                format!("{}  {}", self.paint(DIM, &format!("{label:8}")), plain(value)),
            );
        }
    }

    fn line(&mut self, indent: usize, line: String) {
        self.text += &format!("{:indent$}{line}\n", "");
    }

    fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    fn badge(&self, verdict: Verdict) -> String {
        self.paint(style(verdict), &verdict.name().to_uppercase().replace('-', " "))
    }

    fn paint(&self, style: Style, text: &str) -> String {
        if self.colour { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }
}

fn style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::NotApplicable => BOLD,
        Verdict::Pass => AnsiColor::Green.on_default().bold(),
        Verdict::Known => AnsiColor::Magenta.on_default().bold(),
        Verdict::Inconclusive => AnsiColor::Yellow.on_default().bold(),
        Verdict::Fail => AnsiColor::Red.on_default().bold(),
    }
}
