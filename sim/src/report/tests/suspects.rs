//! Timing failures that were not reproduced.

use std::fs;

use serde_json::json;

use super::sample::{failed, passed};
use super::{assert_in_order, formats, report_of};
use crate::history::History;
use crate::report::{Replays, Report};
use crate::terms::Rule;

const FIVE_ALONE: Replays = Replays { count: 5, alone: 5, cut_short: false };

#[test]
fn every_format_lists_one_and_its_first_history_is_saved() {
    let first = failed("flaky", Rule::PromptWake, 0);
    let mut report = report_of([passed("flaky"), passed("steady")]);
    let mut shard = Report::default();
    shard.add_not_reproduced(first.clone(), FIVE_ALONE);
    report.merge(shard);

    let line = "prompt-wake in flaky on postgres+valkey: not broken again in 5 replays alone";
    let file = "runs/flaky.postgres-valkey.first-prompt-wake.jsonl";
    formats(&report).iter().for_each(|text| assert_in_order(text, &[line, "ran while", file]));
    let [_, markdown, _, junit] = formats(&report);
    assert_in_order(&markdown, &["| flaky | ✓ pass on replay |", "| steady | ✓ pass |"]);
    assert_in_order(&junit, &[r#"failures="0""#, "<flakyFailure"]);

    let json = report.json();
    assert_eq!(
        json!([json["verdict"], json["runs"], json["pairs"][0]["broken"]]),
        json!(["pass", 2, {}])
    );
    assert_eq!(json["results"][0]["not_reproduced"], json["not_reproduced"]);
    assert_eq!(json["results"][1]["not_reproduced"], json!([]));

    let out = tempfile::tempdir().unwrap();
    report.save(out.path()).unwrap();
    let path = |key: &str| out.path().join(json["not_reproduced"][0][key].as_str().unwrap());
    assert_eq!(History::load(&path("history")).unwrap(), first.history);
    assert!(fs::read_to_string(path("timeline")).unwrap().contains(": not reproduced</title>"));
    assert!(Report::load(out.path()).unwrap() == report);
    report_of([passed("flaky")]).save(out.path()).unwrap();
    assert!(!path("history").exists(), "the next report clears it away");
}

#[test]
fn those_of_a_long_sweep_are_counted_in_full_and_kept_in_part() {
    let mut report = Report::new("conform");
    for seed in 0..200 {
        report.add_not_reproduced(failed(&format!("seed-{seed}"), Rule::Deadline, 0), FIVE_ALONE);
    }
    let json = report.json();
    let listed = json["not_reproduced"].as_array().unwrap();
    assert!(listed.len() == 50 && listed.iter().all(|it| it["history"].is_string()));
    assert_eq!(json["counts"]["timing_failures_not_reproduced"], 200);
    assert!(report.terminal(None, false).lines().count() < 20);
}
