//! What each format says.

use std::path::Path;

use quick_junit::{NonSuccessKind, TestCaseStatus};

use super::sample::{PAIR, failed, hostile, hostile_report, passed, scenario};
use super::{assert_in_order, formats, report_of};
use crate::history::What;
use crate::judge::Verdict;
use crate::report::{Run, timeline_svg};
use crate::terms::Rule;

fn known(scenario: &str, rule: Rule) -> Run {
    let mut run = failed(scenario, rule, 0);
    run.judgement.verdict = Verdict::Known;
    run.judgement.violations[0].known = Some("there are no tokens".to_owned());
    run
}

fn inconclusive(scenario: &str) -> Run {
    let mut run = passed(scenario);
    run.judgement.verdict = Verdict::Inconclusive;
    run.judgement.reason = Some("the fault never bit".to_owned());
    run
}

fn svg(run: &Run) -> String {
    timeline_svg(&run.history, &run.judgement)
}

#[test]
fn the_terminal_tells_of_correctness_first_and_ends_with_the_verdict() {
    let mut slow = failed("a-slow", Rule::PollBound, 0);
    slow.judgement.violations[0].beyond_specification = true;
    let mut report = report_of([
        slow,
        failed("twice", Rule::RunOnce, 0),
        known("old", Rule::Fencing),
        inconclusive("dud"),
    ]);
    report.skip(&scenario("wipe", &[]), PAIR, "needs a Valkey store".to_owned());
    let parts = [
        "FAIL run-once: `duplicate` ran while `first` held the key.",
        "Seen in 1 run. It is twice on postgres+valkey:",
        "0.004 s  the handler for `first` starts on server 1\n  > 2   0.014 s  the handler for `duplicate`",
        "timeline  out/runs/twice.postgres-valkey.html",
        "rerun     idemlab sim twice",
        "FAIL poll-bound: ",
        "[beyond the specification]",
        "KNOWN fencing",
        "there are no tokens",
        "verdicts  2 fail, 1 inconclusive, 1 known; 1 more did not apply and was not run",
        "FAIL 2 findings, in 2 of 4 runs.\n",
    ];
    assert_in_order(&report.terminal(Some(Path::new("out")), false), &parts);
    assert!(!report.terminal(None, false).contains("timeline"));
    assert!(report.terminal(None, true).contains("\x1b[31mFAIL"));
}

#[test]
fn with_no_failure_the_terminal_tells_of_all_the_rest() {
    let mut report = report_of([known("old", Rule::Fencing), inconclusive("dud")]);
    report.skip(&scenario("wipe", &[]), PAIR, "needs a Valkey store".to_owned());
    let parts = [
        "KNOWN fencing",
        "dud: the fault never bit",
        "needs a Valkey store (wipe)",
        "postgres+valkey      2              1   faulty         1   350 ms   350 ms",
        "NOT TESTED",
    ];
    assert_in_order(&report.terminal(None, false), &parts);
}

#[test]
fn no_format_passes_on_a_control_character() {
    let report = hostile_report();
    for text in formats(&report).into_iter().chain([svg(&hostile())]) {
        assert!(text.contains("u{1b}"), "{text}");
        let is_live =
            |c: &char| *c != '\n' && (c.is_control() || ['\u{202e}', '\u{ffff}'].contains(c));
        assert_eq!(text.chars().find(is_live), None);
    }
}

#[test]
fn markdown_escapes_markup_and_keeps_its_tables_whole() {
    let mut report = hostile_report();
    ["- 1. www.a.test", "1. file://a"].into_iter().for_each(|note| report.note(note.to_owned()));
    let markdown = report.markdown(&report.listed());
    assert_in_order(
        &markdown,
        &[r"- \- 1. www\.a.test", r"- 1\. file\://a", r"\<img", r"!\[x\](planted.png) \| \`\*\`"],
    );
    assert!(markdown.contains("Run it again: ``` <img") && markdown.contains("escaped ```\n"));
    let outside_code = String::from_iter(markdown.split("```").step_by(2));
    assert!(!outside_code.replace(r"\<", "").contains('<'));
    let matrix = markdown.split("## ").find(|section| section.starts_with("Scenarios")).unwrap();
    let bars = matrix
        .lines()
        .filter(|line| line.starts_with('|'))
        .map(|row| row.replace(r"\|", "").matches('|').count());
    assert_eq!(Vec::from_iter(bars), [3; 5]);
}

#[test]
fn junit_is_red_for_what_fails_or_is_inconclusive() {
    let runs = [
        passed("a"),
        failed("b", Rule::RunOnce, 0),
        known("c", Rule::Fencing),
        inconclusive("d"),
        passed("seed-1"),
    ];
    let mut report = report_of(runs);
    report.skip(&scenario("e", &[]), PAIR, "needs a Valkey store".to_owned());
    report.fail("<stale> & known".to_owned());
    let xml = report.junit(&report.listed());
    let read = quick_junit::Report::deserialize_from_str(&xml).unwrap();
    let cases = read.test_suites.iter().flat_map(|suite| &suite.test_cases).map(|case| {
        let status = match case.status {
            TestCaseStatus::Success { .. } => "pass",
            TestCaseStatus::NonSuccess { kind: NonSuccessKind::Failure, .. } => "failure",
            TestCaseStatus::NonSuccess { .. } => "error",
            _ => "skipped",
        };
        format!("{} {status}", case.name.as_str())
    });
    let expected = "a pass, b failure, c skipped, d error, e skipped, generated scenarios pass, <stale> & known failure";
    assert_eq!(Vec::from_iter(cases).join(", "), expected);
    assert!(xml.contains("rerun: idemlab sim b"));
}

#[test]
fn a_timeline_shows_each_try_the_run_the_lease_and_the_fault() {
    let svg = svg(&passed("dropped"));
    assert_eq!(svg.matches("server 2 calls the store for key k").count(), 5);
    let parts = [
        ">first<",
        "201 from its own run",
        r#"class="handler""#,
        r#"class="lease""#,
        "publishes a notification for key k",
    ];
    assert_in_order(&svg, &parts);
    assert_in_order(
        &svg,
        &[
            ">duplicate<",
            "201 replay of first",
            "after 756 ms",
            ">drop-notifications<",
            "hit 1 time",
        ],
    );
}

#[test]
fn a_timeline_marks_a_lease_only_if_it_ran_out() {
    let mut run = passed("outlived");
    assert!(!svg(&run).contains("lease of"));
    run.history.setup.settings.lease = std::time::Duration::from_millis(100);
    assert!(svg(&run).contains("0.104 s: the lease of `first` ends"));
}

#[test]
fn a_timeline_of_a_long_run_shows_only_the_keys_involved() {
    let mut run = failed("seed-1", Rule::RunOnce, 200);
    assert!(!svg(&run).contains("bystander") && svg(&run).contains("200 requests not shown"));
    assert_eq!(svg(&run).matches(r#"class="blamed""#).count(), 2);
    assert_eq!(
        svg(&run).matches(r#"class="pin last""#).count(),
        2,
        "on the lanes, and in the list"
    );
    run.judgement.violations[0].requests.clear();
    run.judgement.violations[0].events.clear();
    assert!(svg(&run).contains("186 requests not shown"));
}

#[test]
fn a_run_in_which_nothing_happened_has_a_timeline() {
    let mut run = passed("empty");
    run.history.events.retain(|event| event.what == What::End);
    assert!(svg(&run).contains("0.780 s"));
}
