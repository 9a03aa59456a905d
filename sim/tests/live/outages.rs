//! Bugs that need time zones, a wrong clock, a shutdown, a failover or a stall to show. Each is a
//! switch in a variant of the Python example, and meets built-in scenarios under the default profile.

use libtest_mimic::Trial;
use serde_json::Value;

use crate::desk::{Desk, IDEMLAB, VALKEY_ALONE, assert_says, rules, trial, verdicts};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/subjects/python");
const SUBJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/live/outages.py");
const POSTGRES: [&str; 4] = ["--store", "postgres", "--notifier", "none"];

/// Each switch, a scenario that catches it, and the rule that it breaks there.
const BUGS: [(&str, &str, &str); 9] = [
    ("lease-without-zone", "waiting/no-wait", "run-once"),
    ("lease-in-server-zone", "waiting/no-wait", "run-once"),
    ("lease-by-own-clock", "clocks/jump", "run-once"),
    ("shutdown-frees-keys", "shutdown/holder", "run-once"),
    ("stays-on-demoted-node", "database/failover-beside-a-run", "survives"),
    ("takeover-reads-then-writes", "stalls/takeover", "linearizable"),
    ("complete-reads-then-writes", "stalls/complete", "fencing"),
    ("waits-on-a-mutex", "waiting/conflict-on-the-same-server", "deadline"),
    ("runs-when-retries-end", "store/outage-past-the-retries", "fail-closed"),
];

pub fn trials() -> Vec<Trial> {
    let tests: [(_, fn(&Desk)); _] = [
        ("each_bug_is_caught", each_bug_is_caught),
        ("the_same_subject_passes_without_the_bugs", the_same_subject_passes_without_the_bugs),
        ("a_profile_may_state_the_skew_that_it_needs", a_profile_may_state_the_skew_that_it_needs),
        ("skew_that_was_not_tested_is_reported", skew_that_was_not_tested_is_reported),
        (
            "a_pool_may_ask_whether_its_node_was_demoted",
            a_pool_may_ask_whether_its_node_was_demoted,
        ),
        (
            "a_second_run_after_a_failed_renewal_is_counted",
            a_second_run_after_a_failed_renewal_is_counted,
        ),
    ];
    let installed = format!("{EXAMPLE}/.venv/installed");
    let programs = [&installed, "faketime"];
    Vec::from(tests.map(|(name, test)| trial(&format!("outages::{name}"), &programs, test)))
}

/// The report of `scenarios`, which must end the program with `status`. The shell in front dies of
/// SIGTERM at once, as many a wrapper does.
fn conform(desk: &Desk, status: i32, switches: &[&str], more: &str, scenarios: &[&str]) -> Value {
    let (modules, python) =
        (format!("PYTHONPATH={EXAMPLE}"), format!("{EXAMPLE}/.venv/bin/python"));
    let command = ["sh", "-c", r#""$@"; exit"#, "wrapper", "env", &modules, &python, SUBJECT];
    let name = [&["subject"], switches].concat().join("-");
    let (profile, command) = (format!("{name}.toml"), Value::from([&command, switches].concat()));
    desk.write(&profile, &format!("command = {command}\n{more}"));
    desk.json(status, &[&["conform", "--profile", &profile, "--out", &name], scenarios, &POSTGRES])
}

/// Side by side, since each mostly waits.
fn each_bug_is_caught(desk: &Desk) {
    std::thread::scope(|threads| {
        for (switch, scenario, rule) in BUGS {
            threads.spawn(move || {
                let report = conform(desk, 1, &[switch], "", &[scenario]);
                assert!(rules(&report).contains(&rule), "{switch}: {:#}", report["results"]);
            });
        }
    });
}

fn the_same_subject_passes_without_the_bugs(desk: &Desk) {
    let scenarios = BUGS.map(|(_, scenario, _)| scenario);
    assert_eq!(verdicts(&conform(desk, 0, &[], "", &scenarios)), ["pass"; 8]);
}

fn a_profile_may_state_the_skew_that_it_needs(desk: &Desk) {
    let (stated, scenarios) =
        ("behaviour.max_clock_skew = '1s'", ["clocks/ahead", "clocks/slight"]);
    let report = conform(desk, 0, &["lease-by-own-clock"], stated, &scenarios);
    assert_eq!(verdicts(&report), ["not-applicable", "pass"]);
}

fn a_pool_may_ask_whether_its_node_was_demoted(desk: &Desk) {
    for check in ["asks-if-standby", "asks-if-read-only"] {
        let (switches, scenario) =
            (["stays-on-demoted-node", check], "database/failover-beside-a-run");
        assert_eq!(verdicts(&conform(desk, 0, &switches, "", &[scenario])), ["pass"]);
    }
}

fn a_second_run_after_a_failed_renewal_is_counted(desk: &Desk) {
    let report =
        conform(desk, 0, &["renews-once"], "behaviour.renews = true", &["renewal/one-fails"]);
    assert_eq!(report["second_runs"]["by_cause"]["renewal-failed"]["overlapped"], 1, "{report:#}");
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
