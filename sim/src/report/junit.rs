//! JUnit XML: a suite for each pair, and a case for each listed run.
//!
//! JUnit has fewer outcomes than there are verdicts. Inconclusive is an error, and known and not
//! applicable are skipped, so a viewer shows red exactly when the exit status is not zero.

use quick_junit::{NonSuccessKind, Property, TestCase, TestCaseStatus, TestRerun, TestSuite};

use super::Report;
use super::checks::CheckCounts;
use super::results::Listed;
use super::story::Story;
use super::text::{counted, plain, plain_lines};
use crate::judge::Verdict;

impl Report {
    pub(super) fn junit(&self, listed: &[Listed]) -> String {
        let mut report = quick_junit::Report::new(plain(&format!("idemlab {}", self.command())));
        for (pair, tally) in self.tallies.pairs() {
            let mut suite = TestSuite::new(pair.to_string());
            suite.add_properties(tally.recorded_checks().into_iter().flat_map(properties));
            suite.add_test_cases(listed.iter().filter(|run| run.entry.pair == pair).map(case));
            if let Some(&passed) = tally.generated.get(&Verdict::Pass) {
                let mut case = TestCase::new("generated scenarios", TestCaseStatus::success());
                case.set_classname(pair.to_string());
                case.set_system_out(format!("{} passed", counted(passed, "run")));
                suite.add_test_case(case);
            }
            report.add_test_suite(suite);
        }
        let failures = self.failures.lines().into_iter().map(|line| (Verdict::Fail, line));
        let doubts = self.all_doubts().into_iter().map(|line| (Verdict::Inconclusive, line));
        let mut whole = TestSuite::new("whole run");
        for (verdict, line) in failures.chain(doubts) {
            let mut case = TestCase::new(plain(&line), status(verdict, &line));
            case.set_classname("whole run");
            whole.add_test_case(case);
        }
        whole.add_properties(self.checks().iter().flat_map(properties));
        whole.set_system_out(self.testing_lines().join("\n"));
        report.add_test_suite(whole);
        report.to_string().expect("writing to memory cannot fail")
    }

    /// What was checked, what was not, and what was not reproduced. None of it is a test case, since
    /// a viewer would count it as one.
    fn testing_lines(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.checks().as_ref().map(checks_line));
        lines.extend(self.unrecorded_checks_line());
        lines.extend(self.untested().iter().map(|it| {
            format!("not tested: {}: {} Why: {}", it.rule, it.rule.about(), it.reasons().join("; "))
        }));
        lines.extend(self.partly_tested().iter().map(|it| format!("partly tested: {}", it.line())));
        lines.extend(self.suspects.listed().iter().map(suspect_text));
        lines
    }
}

/// `checks.RULE.made`, and `checks.RULE.waived.CAUSE`.
fn properties(counts: &CheckCounts) -> Vec<Property> {
    let mut properties = Vec::new();
    for (rule, checks) in &counts.0 {
        properties.push(Property::new(format!("checks.{rule}.made"), checks.made.to_string()));
        properties.extend(checks.waived.iter().map(|(cause, count)| {
            Property::new(format!("checks.{rule}.waived.{}", plain(cause)), count.to_string())
        }));
    }
    properties
}

fn checks_line(counts: &CheckCounts) -> String {
    let by_rule =
        if counts.0.is_empty() { String::new() } else { format!(": {}", counts.by_rule()) };
    format!("{}{by_rule}", counts.summary())
}

fn suspect_text(suspect: &Listed) -> String {
    format!("not reproduced: {}\n{}", suspect.suspect_line(), description(suspect))
}

fn status(verdict: Verdict, message: &str) -> TestCaseStatus {
    let mut status = match verdict {
        Verdict::Pass => return TestCaseStatus::success(),
        Verdict::Known | Verdict::NotApplicable => TestCaseStatus::skipped(),
        Verdict::Inconclusive => TestCaseStatus::non_success(NonSuccessKind::Error),
        Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
    };
    status.set_message(plain(message)).set_type(verdict.name());
    status
}

fn case(listed: &Listed) -> TestCase {
    let entry = listed.entry;
    let message = match entry.chief() {
        Some(chief) if entry.verdict != Verdict::Inconclusive => {
            format!("{}: {}", chief.rule, chief.message)
        }
        _ => entry.reason.clone().unwrap_or_default(),
    };
    let mut status = status(entry.verdict, &message);
    status.set_description(description(listed));
    if entry.verdict == Verdict::Pass {
        // Viewers that know of flaky tests show these, and count the case as passed.
        status.add_reruns(listed.suspects.iter().map(|suspect| {
            let mut flaky = TestRerun::new(NonSuccessKind::Failure);
            flaky.set_type("not-reproduced").set_message(suspect.suspect_line());
            flaky.set_description(description(suspect));
            flaky
        }));
    }
    let mut case = TestCase::new(plain(&entry.scenario), status);
    case.add_properties(entry.checks.iter().flat_map(properties));
    case.set_classname(entry.pair.to_string());
    let logs = entry.evidence.iter().flat_map(|evidence| &evidence.logs);
    let logs = logs.filter(|_| entry.verdict > Verdict::Pass);
    let mut out =
        Vec::from_iter(entry.checks.iter().filter(|it| !it.0.is_empty()).map(checks_line));
    out.extend(listed.suspects.iter().map(suspect_text));
    out.extend(logs.map(|(id, log)| format!("server {id}:\n{}", plain_lines(log))));
    if !out.is_empty() {
        case.set_system_out(out.join("\n\n"));
    }
    case
}

fn description(listed: &Listed) -> String {
    let entry = listed.entry;
    let story = entry.history().map(Story::new);
    let mut lines = vec![entry.about.clone()];
    for violation in &entry.violations {
        let label = if violation.beyond_specification { " (beyond the specification)" } else { "" };
        lines.push(format!("{}{label}: {}", violation.rule, violation.message));
        lines.extend(violation.known.iter().map(|reason| format!("known because: {reason}")));
        lines.extend(
            violation.causes.first().map(|cause| format!("usual cause: {}", cause.usual())),
        );
        let steps = story.iter().flat_map(|story| story.steps(violation));
        lines.extend(steps.map(|step| format!("{:>11}  {}", step.at, step.text)));
    }
    lines.extend(listed.timeline_file().map(|file| format!("timeline: {file}")));
    lines.extend(listed.history_file().map(|file| format!("history: {file}")));
    lines.extend(listed.shrunk_file().map(|file| format!("shrunk: {file}")));
    lines.extend(entry.rerun.iter().map(|rerun| format!("rerun: {rerun}")));
    Vec::from_iter(lines.iter().map(|line| plain(line))).join("\n")
}
