//! Bugs that need time zones, a wrong clock, a shutdown, a failover or a stall to show. Each is a
//! switch in a variant of the Python example, and meets built-in scenarios under the default profile.

use libtest_mimic::Trial;
use serde_json::Value;

use crate::desk::{Desk, IDEMLAB, VALKEY_ALONE, assert_says, rules, trial, verdicts};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/subjects/python");
const SUBJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/live/outages.py");
const POSTGRES: [&str; 4] = ["--store", "postgres", "--notifier", "none"];

/// Each switch, a scenario that catches it, and the rule that it breaks there.
const BUGS: [(&str, &str, &str); 8] = [
    ("lease-without-zone", "waiting/no-wait", "run-once"),
    ("lease-in-server-zone", "waiting/no-wait", "run-once"),
    ("lease-by-own-clock", "clocks/jump", "run-once"),
    ("shutdown-frees-keys", "shutdown/holder", "run-once"),
    ("stays-on-demoted-node", "database/failover-beside-a-run", "survives"),
    ("takeover-reads-then-writes", "stalls/takeover", "linearizable"),
    ("waits-on-a-mutex", "waiting/conflict-on-the-same-server", "deadline"),
    ("runs-when-retries-end", "store/outage-past-the-retries", "fail-closed"),
];

pub fn trials() -> Vec<Trial> {
    let installed = format!("{EXAMPLE}/.venv/installed");
    let programs = [&installed, "faketime"];
    let mut trials = Vec::from(BUGS.map(|(switch, scenario, rule)| {
        trial(&format!("outages::{switch}"), &programs, move |desk| {
            let report = conform(desk, 1, &[switch], "", &[scenario]);
            assert!(rules(&report).contains(&rule), "{:#}", report["results"]);
        })
    }));
    let tests: [(_, fn(&Desk)); _] = [
        ("the_same_subject_passes_without_the_bugs", the_same_subject_passes_without_the_bugs),
        ("a_profile_may_state_the_skew_that_it_needs", a_profile_may_state_the_skew_that_it_needs),
        ("skew_that_was_not_tested_is_reported", skew_that_was_not_tested_is_reported),
    ];
    trials.extend(tests.map(|(name, test)| trial(&format!("outages::{name}"), &programs, test)));
    trials
}

/// The report of `scenarios`, which must end the program with `status`. The shell in front dies of
/// SIGTERM at once, as many a wrapper does.
fn conform(desk: &Desk, status: i32, switches: &[&str], more: &str, scenarios: &[&str]) -> Value {
    let (modules, python) =
        (format!("PYTHONPATH={EXAMPLE}"), format!("{EXAMPLE}/.venv/bin/python"));
    let command = ["sh", "-c", r#""$@"; exit"#, "wrapper", "env", &modules, &python, SUBJECT];
    desk.profile(&[&command, switches].concat(), more);
    desk.json(status, &[&["conform", "--profile", "idemlab.toml"], scenarios, &POSTGRES])
}

fn the_same_subject_passes_without_the_bugs(desk: &Desk) {
    let scenarios = BUGS.map(|(_, scenario, _)| scenario);
    assert_eq!(verdicts(&conform(desk, 0, &[], "", &scenarios)), ["pass"; 7]);
}

fn a_profile_may_state_the_skew_that_it_needs(desk: &Desk) {
    let (stated, scenarios) =
        ("behaviour.max_clock_skew = '1s'", ["clocks/ahead", "clocks/slight"]);
    let report = conform(desk, 0, &["lease-by-own-clock"], stated, &scenarios);
    assert_eq!(verdicts(&report), ["not-applicable", "pass"]);
}

fn skew_that_was_not_tested_is_reported(desk: &Desk) {
    let conform = ["conform", "clocks/ahead", "requests/replay", "--profile", "idemlab.toml"];
    // Like a static binary, this server never loads the library.
    desk.profile(&["env", "-u", "LD_PRELOAD", IDEMLAB, "serve"], "");
    let printed = desk.run(0, &[&conform, &VALKEY_ALONE]);
    assert_says(
        &printed,
        &["libfaketime has no effect on this subject, so clock skew was not tested"],
    );

    desk.profile(&[IDEMLAB, "serve"], "");
    assert_eq!(verdicts(&desk.json(0, &[&conform, &VALKEY_ALONE])), ["pass", "pass"]);
    let without =
        desk.idemlab(&[&conform, &VALKEY_ALONE]).env("IDEMLAB_LIBFAKETIME", "absent").output();
    let printed = String::from_utf8(without.unwrap().stdout).unwrap();
    assert_says(&printed, &["libfaketime is not installed, so clock skew was not tested"]);
}
