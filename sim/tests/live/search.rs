//! `soak` and `explore` on subjects other than the reference.

use std::process::Stdio;

use libtest_mimic::Trial;
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::clean_up::end;
use crate::desk::{Desk, IDEMLAB, VALKEY_ALONE, assert_says, rules, trial, until};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/subjects/python");
const AGEING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/live/ageing.py");
const MINE: [&str; 2] = ["--profile", "idemlab.toml"];

pub fn trials() -> Vec<Trial> {
    let installed = format!("{EXAMPLE}/.venv/installed");
    vec![
        trial("search::a_soak_finds_a_sweep_and_a_leak", &[&installed], soak_finds_both),
        trial("search::an_interrupted_soak_is_reported", &[], an_interrupted_soak_is_reported),
        trial("search::a_soak_that_breaks_off_is_reported", &[], a_broken_soak_is_reported),
        trial("search::explore_says_what_its_budget_covered", &[], explore_keeps_its_budget),
        trial("search::explore_saves_a_failing_placement", &[], explore_saves_a_failure),
    ]
}

fn saved_report(desk: &Desk) -> Value {
    serde_json::from_slice(&std::fs::read(desk.path("reports/latest/report.json")).unwrap())
        .unwrap()
}

/// Both bugs are sped up, and the server is a child of the process that the harness starts.
fn soak_finds_both(desk: &Desk) {
    let (modules, python) =
        (format!("PYTHONPATH={EXAMPLE}"), format!("{EXAMPLE}/.venv/bin/python"));
    let server = ["sh", "-c", r#"env "$@"; exit"#, "sh", &modules, &python, AGEING];
    let bugs = ["--sweeps-running-records", "--sweeps-every=1", "--leaks=200000"];
    desk.profile(&[&server[..], &bugs].concat(), "stores = ['postgres']\nnotifiers = ['none']");
    let report = desk.json(1, &[&["soak", "--for", "10s"], &MINE]);
    assert!(rules(&report).contains(&"run-once"), "{:#}", report["results"]);
    assert_says(&report["failures"].to_string(), &["at volume", "a leak of memory"]);
}

/// Counts the starts in a file, after running `first`.
fn counted_reference(desk: &Desk, first: &str) {
    let server = format!(r#"{first}; echo >> starts; exec "$0" serve"#);
    desk.profile(&["sh", "-c", &server, IDEMLAB], "");
}

fn an_interrupted_soak_is_reported(desk: &Desk) {
    counted_reference(desk, ":");
    let mut soak =
        desk.idemlab(&[&["soak", "--seed", SEED_WITH_AN_EARLY_KILL], &MINE, &VALKEY_ALONE]);
    let harness = soak.stdout(Stdio::null()).spawn().unwrap();
    // One for the first check, and five for the two fleets.
    until("the soak restarts a server", || {
        std::fs::read(desk.path("starts")).is_ok_and(|starts| starts.len() > 6)
    });
    assert_eq!(end(harness, Signal::SIGINT), Some(130));
    let report = saved_report(desk);
    assert!(report["requests"].as_u64() > Some(50), "{report}");
    assert_eq!((&report["verdict"], rules(&report)), (&"inconclusive".into(), vec![]));
}

const SEED_WITH_AN_EARLY_KILL: &str = "0";

/// The harness cannot go on once a kill has had no effect.
fn a_broken_soak_is_reported(desk: &Desk) {
    desk.profile(&["setsid", IDEMLAB, "serve"], "control.kill = ['true']");
    let soak = ["soak", "--seed", SEED_WITH_AN_EARLY_KILL];
    assert_says(&desk.run(2, &[&soak, &MINE, &VALKEY_ALONE]), &["the kill did not take effect"]);
    let report = saved_report(desk);
    assert!(report["requests"].as_u64() > Some(50), "{report}");
    assert_eq!((&report["verdict"], rules(&report)), (&"inconclusive".into(), vec![]));
}

const RETRY: &str = r#"
    settings = { lease = "1s", wait = "200ms" }
    steps = [
      { send = "first", to = 1, key = "k" },
      { expect = "first", gets = "own" },
      { send = "retry", to = 2, key = "k" },
      { expect = "retry", replays = "first" },
    ]"#;

fn explore_keeps_its_budget(desk: &Desk) {
    desk.write("retry.toml", RETRY);
    desk.profile(&[IDEMLAB, "serve"], "");
    let explore = ["explore", "retry.toml", "--for", "4s", "--jobs", "2"];
    let report = desk.json(0, &[&explore, &MINE, &VALKEY_ALONE]);
    let [played, all] =
        ["placements_at_depth_1", "placements"].map(|key| report["counts"][key].as_u64().unwrap());
    assert!(0 < played && played < all, "{}", report["counts"]);
    let coverage = format!("Covered {played} of {all} placements");
    assert_says(&report["notes"].to_string(), &[&coverage, "The budget of 4s ran out"]);
}

fn explore_saves_a_failure(desk: &Desk) {
    desk.write("retry.toml", RETRY);
    desk.profile(&[IDEMLAB, "serve", "--mutant", "fails-open"], "");
    let explore = ["explore", "retry.toml", "--only", "refuse-writes on 1 at 1"];
    let report = desk.json(1, &[&explore, &MINE, &VALKEY_ALONE]);
    let failure = report["results"].as_array().unwrap().last().unwrap();
    assert_says(failure["rerun"].as_str().unwrap(), &["--only 'refuse-writes on 1 at 1'"]);
    let saved = format!("reports/latest/{}", failure["shrunk"].as_str().unwrap());
    let again = desk.json(1, &[&["conform", &saved], &MINE, &VALKEY_ALONE]);
    assert!(rules(&again).contains(&"fail-closed"), "{again}");
}
