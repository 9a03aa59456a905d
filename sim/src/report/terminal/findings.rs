//! The findings. One of them, with the totals, fits on a screen.

use super::screen::{BOLD, DIM, Screen, style};
use super::{MAX_REASONS, SHOWN_IN_FULL};
use crate::judge::Verdict;
use crate::report::Report;
use crate::report::findings::{Example, Finding};
use crate::report::results::Listed;
use crate::report::steps::Step;
use crate::report::story::Story;
use crate::report::text::{clip, plain, wrap};

/// Under the last statement that is likely at fault goes this much of its SQL or script.
const SOURCE_LINES: usize = 3;
const SOURCE_WIDTH: usize = 96;
/// Where the text of a step begins.
const STEP_INDENT: usize = 17;

impl Screen<'_> {
    pub fn failures(&mut self, report: &Report, listed: &[Listed]) {
        let findings = report.findings(listed);
        let has_news = findings.iter().any(|finding| !finding.is_known);
        for (rank, finding) in findings.iter().enumerate() {
            self.finding(finding, rank < SHOWN_IN_FULL && !(finding.is_known && has_news));
        }
        let failures = report.failures_of_the_whole(listed);
        for (rank, (line, twins)) in failures.iter().take(MAX_REASONS).enumerate() {
            self.line(0, format!("{} {}", self.badge(Verdict::Fail), plain(line)));
            let twins = twins.iter().filter(|_| rank == 0);
            twins.for_each(|twin| self.file(2, "timeline", twin.timeline_file()));
        }
        self.left_out(failures.len(), MAX_REASONS, "more finding");
        self.gap();
    }

    fn finding(&mut self, finding: &Finding, is_in_full: bool) {
        let title = self.paint(BOLD, &format!("{}: {}", finding.rule, finding.seen()));
        self.line(0, format!("{} {title}", self.badge(finding.verdict())));
        self.line(2, finding.explanation());
        if let Some(known_because) = finding.known_because() {
            self.line(2, format!("Known because: {known_because}"));
        }
        let Some(best) = finding.examples.first() else {
            self.line(2, finding.extent());
            return self.gap();
        };
        let entry = best.listed.entry;
        let label =
            if best.violation.beyond_specification { " [beyond the specification]" } else { "" };
        let which = if finding.examples.len() > 1 { "The smallest" } else { "It" };
        let name = self.paint(BOLD, &best.listed.name());
        self.line(2, format!("{} {which} is {name} on {}{label}:", finding.extent(), entry.pair));
        if finding.cause.is_some() {
            self.line(2, plain(&best.violation.message));
        }
        if is_in_full {
            self.steps(best);
        }
        self.file(2, "timeline", best.listed.timeline_file());
        self.field(2, "rerun", best.listed.rerun().as_deref());
        let mut shrunk = finding.shrunk().chain(&finding.examples);
        self.file(2, "shrunk", shrunk.find_map(|example| example.listed.shrunk_file()));
        self.gap();
    }

    fn steps(&mut self, &Example { listed, violation }: &Example) {
        let Some(story) = listed.entry.history().map(Story::new) else { return };
        let steps = story.steps(violation);
        let is_commit = |step: &&Step| {
            story.said(step.event).is_some_and(|it| it.line.to_lowercase().starts_with("commit"))
        };
        let spelt_out = steps.iter().rfind(|step| step.is_suspect && !is_commit(step));
        for (step, number) in steps.iter().zip(1..) {
            let mark = match number == steps.len() {
                true => self.paint(style(Verdict::Fail), ">"),
                false if step.is_suspect => self.paint(style(Verdict::Inconclusive), "*"),
                false => " ".to_owned(),
            };
            let when = self.paint(DIM, &format!("{number:>2} {:>9}", step.at));
            self.line(2, format!("{mark}{when}  {}", step.text));
            if spelt_out.is_some_and(|it| it.event == step.event) {
                self.source(&story, step);
            }
        }
        if steps.iter().any(|step| step.is_suspect) {
            self.line(2, self.paint(DIM, "Look first at the code behind *. The bug showed at >."));
        }
    }

    /// The SQL or the script behind `step`, unless the step has all of it.
    fn source(&mut self, story: &Story, step: &Step) {
        let Some(said) = story.said(step.event) else { return };
        let Some(code) = said.code().filter(|code| !step.text.contains(code)) else { return };
        let mut lines = wrap(&code, SOURCE_WIDTH);
        if lines.len() > SOURCE_LINES {
            // A long script opens with its variables, which serve only to recognise it.
            let kept = if said.is_script { 1 } else { SOURCE_LINES };
            lines.truncate(kept);
            lines[kept - 1] += " …";
        }
        for line in lines {
            self.line(
                STEP_INDENT,
                self.paint(DIM, &format!("| {}", clip(&line, SOURCE_WIDTH + 2))),
            );
        }
    }
}
