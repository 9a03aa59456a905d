//! Bugs in handling bodies, methods and many keys, as switches in a variant of the Python example.

use libtest_mimic::Trial;
use serde_json::Value;

use crate::desk::{Desk, VALKEY_ALONE, rules, trial, verdicts};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/subjects");
const SUBJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/live/bodies.py");
const BEHAVIOUR: &str = r#"[behaviour]
bodies = "json"
methods = ["POST", "PATCH"]
largest_body = "1 MiB"
"#;

/// Each switch, the built-in scenario that catches it, and the rule that it breaks.
const BUGS: [(&str, &str, &str); 6] = [
    ("pins-connection", "requests/many-keys", "stored-before-answer"),
    ("stream-frees-key", "responses/chunked", "run-once"),
    ("large-frees-key", "responses/largest", "run-once"),
    ("large-left-to-lease", "responses/largest", "run-once"),
    ("jsonb", "responses/odd-json", "stored-before-answer"),
    ("method-ignored", "mismatch/method-patch", "mismatch"),
];

pub fn trials() -> Vec<Trial> {
    let [python, node] =
        ["python/.venv/installed", "node/node_modules"].map(|it| format!("{EXAMPLES}/{it}"));
    let mut trials = Vec::from(BUGS.map(|(switch, scenario, rule)| {
        trial(&format!("bodies::{switch} breaks {rule}"), &[&python], move |desk| {
            let report = conform(desk, 1, &[switch], &[scenario]);
            assert!(rules(&report).contains(&rule), "{:#}", report["results"]);
        })
    }));
    trials.extend([
        trial("bodies::with_no_bug_it_passes", &[&python], with_no_bug_it_passes),
        trial("bodies::the_node_example_streams", &[&node], the_node_example_streams),
        trial("bodies::a_wrong_status_fails_live", &[], a_wrong_status_fails_live),
    ]);
    trials
}

fn conform(desk: &Desk, status: i32, switches: &[&str], scenarios: &[&str]) -> Value {
    let modules = format!("PYTHONPATH={EXAMPLES}/python");
    let python = format!("{EXAMPLES}/python/.venv/bin/python");
    desk.profile(&[&["env", &modules, &python, SUBJECT], switches].concat(), BEHAVIOUR);
    let flags = ["--profile", "idemlab.toml", "--store", "postgres", "--notifier", "none"];
    desk.json(status, &[&["conform"], scenarios, &flags])
}

fn with_no_bug_it_passes(desk: &Desk) {
    let mut scenarios = Vec::from(BUGS.map(|(_, scenario, _)| scenario));
    scenarios.dedup();
    scenarios.extend(["requests/largest", "requests/broken-off", "clients/leaves-mid-response"]);
    assert_eq!(verdicts(&conform(desk, 0, &[], &scenarios)), ["pass"; 8]);
}

fn the_node_example_streams(desk: &Desk) {
    let profile = format!("{EXAMPLES}/node/idemlab.toml");
    let scenarios = ["responses/chunked", "clients/leaves-mid-response", "mismatch/method-put"];
    let report = desk.json(0, &[&["conform", "--profile", &profile], &scenarios, &VALKEY_ALONE]);
    assert_eq!(verdicts(&report), ["pass"; 3]);
}

fn a_wrong_status_fails_live(desk: &Desk) {
    let steps = r#"steps = [{ send = "first", key = "k" }, { expect = "first", status = 200 }]"#;
    desk.write("story.toml", steps);
    let report = desk.json(1, &[&["conform", "story.toml"], &VALKEY_ALONE]);
    assert_eq!(rules(&report), ["expectation"]);
}
