//! The counts of checks, and the promises that were not tested.

use serde_json::{Value, json};

use super::sample::{PAIR, checked, passed, scenario};
use super::{assert_in_order, formats, report_of};
use crate::judge::Verdict;
use crate::report::untested::promises;
use crate::report::{Report, Run};
use crate::scenario::Need;
use crate::terms::{Notifier, Pair, Rule};

const NO_NOTIFIER: Pair = Pair { notifier: Notifier::None, ..PAIR };

fn checking_all_but(rules: &[Rule]) -> Run {
    let others = promises().filter(|rule| !rules.contains(rule));
    others.fold(passed("most"), |run, rule| checked(run, rule, 1, &[]))
}

fn skip(report: &mut Report, name: &str, rule: Rule, pair: Pair, need: Need) {
    report.skip(&scenario(name, &[rule]), pair, need.about().to_owned());
}

#[test]
fn every_format_has_the_counts_of_each_run_and_their_sum() {
    let mut report = report_of([checked(passed("a"), Rule::Survives, 7, &[("kill-server", 2)])]);
    let waived = [("kill-server", 1), ("stop-database", 40)];
    let generated = checked(passed("seed-1"), Rule::Survives, 1_000, &waived);
    report.merge(report_of([checked(generated, Rule::RunOnce, 5, &[])]));

    let json = report.json();
    let waived_for = json!({ "kill-server": 3, "stop-database": 40 });
    assert_eq!(
        json["checks"]["survives"],
        json!({ "made": 1007, "waived": 43, "waived_for": waived_for })
    );
    assert_eq!(
        json["checks_total"],
        json!({ "made": 1012, "waived": 43, "waived_for": waived_for })
    );
    assert_eq!(json["pairs"][0]["checks"], json["checks"]);
    let of_a =
        json!({ "survives": { "made": 7, "waived": 2, "waived_for": { "kill-server": 2 } } });
    assert_eq!(json["results"][0]["checks"], of_a);

    let (causes, of_a) =
        ("40 for stop-database, 3 for kill-server", "survives 7 (waived: 2 for kill-server)");
    let [terminal, markdown, html, junit] = formats(&report);
    assert_in_order(
        &terminal,
        &["1,012 checks made, 43 waived", "survives   1,007       43", causes],
    );
    assert_in_order(&markdown, &["| survives | 1,007 | 43 |", causes, "| total | 1,012 |", of_a]);
    assert_in_order(&html, &[">survives<", ">1,007<", ">43<", causes, ">total<", ">1,012<"]);
    let property = r#"name="checks.survives.waived.kill-server" value="2""#;
    assert_in_order(&junit, &[property, of_a, "whole run", "1,012 checks made", causes]);

    let out = tempfile::tempdir().unwrap();
    report.save(out.path()).unwrap();
    let page = std::fs::read_to_string(out.path().join("runs/a.postgres-valkey.html")).unwrap();
    assert_in_order(&page, &[">survives<", ">7<", ">2<", "2 for kill-server"]);
    assert_eq!(Report::load(out.path()).unwrap().json(), json);
}

#[test]
fn each_promise_that_was_not_tested_has_its_own_reason() {
    use Rule::{Expiry, Fencing, Layout, PromptWake, Recovery, Takeover};
    let run = checking_all_but(&[Fencing, Expiry, Layout, PromptWake, Takeover, Recovery]);
    let mut idle = passed("idle");
    (idle.history.setup.checks, idle.judgement.verdict) = (vec![Expiry], Verdict::Inconclusive);
    let mut report = report_of([checked(run, Fencing, 0, &[("pause-server", 2)]), idle]);
    skip(&mut report, "idle", Expiry, NO_NOTIFIER, Need::Notifier);
    skip(&mut report, "wake", PromptWake, NO_NOTIFIER, Need::Notifier);
    skip(&mut report, "wake", PromptWake, PAIR, Need::Waiting);
    skip(&mut report, "again", Recovery, NO_NOTIFIER, Need::Notifier);
    skip(&mut report, "record", Layout, PAIR, Need::Live);

    let expected = [
        (Fencing, "every check was waived: 2 for pause-server"),
        (Expiry, "idle ran, but never got to check it"),
        (Layout, "record did not apply: it needs real databases"),
        (PromptWake, "wake did not apply: duplicates do not wait (in_flight)"),
        (Takeover, "no selected scenario checks it"),
        (Recovery, "again did not apply: there is no notifier"),
    ];
    let json = report.json();
    let found =
        json["not_tested"].as_array().unwrap().iter().map(|it| json!([it["rule"], it["reasons"]]));
    assert_eq!(Value::from_iter(found), json!(expected.map(|(rule, why)| (rule, [why]))));
    for text in formats(&report) {
        let text = text.replace('\\', "").replace("&apos;", "'");
        assert_in_order(&text, expected.map(|(rule, why)| [rule.about(), why]).as_flattened());
    }
}

#[test]
fn the_verdict_says_how_many_promises_it_leaves_out() {
    let whole = report_of([checking_all_but(&[])]);
    assert_eq!(whole.json()["not_tested"], json!([]));
    assert!(whole.terminal(None, false).ends_with("PASS Every rule held in 1 run.\n"));

    let few = report_of([checked(passed("a"), Rule::RunOnce, 1, &[])]).terminal(None, false);
    let section = few.split("\n\n").find(|it| it.starts_with("NOT TESTED")).unwrap();
    assert_eq!(section.lines().count(), 2, "{few}");
    assert_in_order(&few, &["No selected scenario checks stored-before-answer, ", "survives.\n"]);
    assert!(few.ends_with("No rule was broken in 1 run. 26 of 27 promises were not tested.\n"));
}

#[test]
fn only_what_the_subject_ruled_out_makes_a_rule_partly_tested() {
    let mut silent = passed("hang");
    silent.history.setup.checks = vec![Rule::Unhindered];
    silent.judgement.verdict = Verdict::NotApplicable;
    silent.judgement.reason = Some("the subject never announces".to_owned());
    let mut report = report_of([checking_all_but(&[]), silent]);
    skip(&mut report, "stale", Rule::Fencing, PAIR, Need::Lease);
    skip(&mut report, "wake", Rule::PromptWake, NO_NOTIFIER, Need::Notifier);
    skip(&mut report, "leak", Rule::Survives, PAIR, Need::Reference);
    let (mut elsewhere, mut strict) =
        (scenario("x", &[Rule::Expiry]), scenario("y", &[Rule::Expiry]));
    (elsewhere.notifier, strict.needs) =
        (Some(Notifier::Postgres), vec![Need::Lease, Need::Reference]);
    [elsewhere, strict].iter().for_each(|it| report.skip(it, PAIR, Need::Lease.about().to_owned()));

    let expected = json!([
        { "reason": Need::Lease.about(), "rules": ["fencing"], "scenarios": ["stale"] },
        { "reason": "the subject never announces", "rules": ["unhindered"], "scenarios": ["hang"] },
    ]);
    assert_eq!(report.json()["partly_tested"], expected);
    for text in formats(&report) {
        assert_in_order(
            &text,
            &["unhindered: 1 scenario did not apply, as the subject never announces"],
        );
    }
}
