//! A report as GitHub Actions shows it: annotations, and the summary of a step.

use std::path::Path;

use super::Report;
use super::findings::Finding;
use super::summary::reasons;
use super::text::{counted, plain, some_of};
use crate::judge::Verdict;

/// GitHub drops a step's whole summary if it is larger than 1 MiB, and other commands may add to it.
const MAX_SUMMARY_BYTES: usize = 200_000;
const NAMES_SHOWN: usize = 3;

impl Report {
    /// One workflow command for each finding, and for each reason why something is inconclusive.
    pub fn github_annotations(&self, saved_in: Option<&Path>) -> String {
        let listed = self.listed_in(saved_in);
        let mut lines = String::from_iter(self.findings(&listed).iter().map(finding));
        lines.extend(
            self.failures.lines().into_iter().map(|it| github_command("error", "failed", &[it])),
        );
        let undecided = reasons(&listed, Verdict::Inconclusive).into_iter().map(|it| {
            let runs = counted(it.runs.len() as u64, "run");
            format!("{} ({runs}: {})", it.reason, some_of(&it.scenarios(), NAMES_SHOWN))
        });
        let doubts = self.all_doubts().into_iter().chain(undecided);
        lines.extend(doubts.map(|it| github_command("warning", "inconclusive", &[it])));
        lines
    }

    /// `summary.md` without its plots, which GitHub could not find, and cut to a size that it takes.
    pub fn github_summary(&self, saved_in: Option<&Path>) -> String {
        let mut summary = String::new();
        for line in self.markdown(&self.listed_in(saved_in)).lines() {
            if summary.len() + line.len() > MAX_SUMMARY_BYTES {
                return summary + "\nThe rest is in `summary.md`, in the report's folder.\n\n";
            }
            if !line.starts_with("![") {
                summary += &format!("{line}\n");
            }
        }
        summary + "\n"
    }
}

fn finding(finding: &Finding) -> String {
    let mut lines = vec![finding.seen(), finding.explanation(), finding.extent()];
    lines.extend(finding.known_because().map(|reason| format!("Known: {reason}")));
    if let Some(example) = finding.examples.first() {
        let entry = example.listed.entry;
        lines.push(format!(
            "In {} on {}: {}",
            entry.scenario, entry.pair, example.violation.message
        ));
        lines.extend(example.listed.rerun().map(|rerun| format!("Run it again: {rerun}")));
    }
    github_command(if finding.is_known { "notice" } else { "error" }, finding.rule.name(), &lines)
}

/// `title` is the harness's own word. `lines` may hold a subject's text, and stay on one line.
pub fn github_command(level: &str, title: &str, lines: &[String]) -> String {
    let escaped = Vec::from_iter(lines.iter().map(|line| plain(line).replace('%', "%25")));
    format!("::{level} title=idemlab {title}::{}\n", escaped.join("%0A"))
}
