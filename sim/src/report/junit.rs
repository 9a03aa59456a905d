//! JUnit XML: a suite for each pair, and a case for each listed run.
//!
//! JUnit has fewer outcomes than there are verdicts. Inconclusive is an error, and known and not
//! applicable are skipped, so a viewer shows red exactly when the exit status is not zero.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::Report;
use super::results::Listed;
use super::story::Story;
use super::text::{counted, plain, plain_lines};
use crate::judge::Verdict;

impl Report {
    pub(super) fn junit(&self, listed: &[Listed]) -> String {
        let mut report = quick_junit::Report::new(plain(&format!("idemlab {}", self.command())));
        for (pair, tally) in self.tallies.pairs() {
            let mut suite = TestSuite::new(pair.to_string());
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
        if !whole.test_cases.is_empty() {
            report.add_test_suite(whole);
        }
        report.to_string().expect("writing to memory cannot fail")
    }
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
    let mut case = TestCase::new(plain(&entry.scenario), status);
    case.set_classname(entry.pair.to_string());
    let logs = entry.evidence.iter().flat_map(|evidence| &evidence.logs);
    let logs = Vec::from_iter(logs.map(|(id, log)| format!("server {id}:\n{}", plain_lines(log))));
    if entry.verdict > Verdict::Pass && !logs.is_empty() {
        case.set_system_out(logs.join("\n\n"));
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
        let quoted = story.iter().flat_map(|story| story.quote(violation));
        lines.extend(quoted.map(|(at, what)| format!("{at:>11}  {what}")));
    }
    lines.extend(listed.timeline_file().map(|file| format!("timeline: {file}")));
    lines.extend(listed.shrunk_file().map(|file| format!("shrunk: {file}")));
    lines.extend(entry.rerun.iter().map(|rerun| format!("rerun: {rerun}")));
    Vec::from_iter(lines.iter().map(|line| plain(line))).join("\n")
}
