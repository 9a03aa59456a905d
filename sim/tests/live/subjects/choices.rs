//! The choices that give something up: each passes if its profile states it, and fails if not.

use libtest_mimic::Trial;

use super::{INSTALLED, assert_breaks, assert_passes, conform, describe};
use crate::desk::{Desk, assert_says, rules, trial};

const PROFILE: &str = r#"
    stores = ["valkey"]
    notifiers = ["none"]
    layout = "own"
    [behaviour]
    ttl_from = "completion"
"#;

pub fn trials() -> Vec<Trial> {
    let tests: [(_, fn(&Desk)); _] = [
        ("stated_choices_pass", stated_choices_pass),
        ("unstated_choices_fail", unstated_choices_fail),
        ("no_claim_across_servers_is_called_that", no_claim_across_servers_is_called_that),
    ];
    Vec::from(tests.map(|(name, test)| trial(&format!("choices::{name}"), &[INSTALLED], test)))
}

fn stated_choices_pass(desk: &Desk) {
    let choices = [
        r#"fingerprint = "none""#,
        "expires = false",
        r#"in_flight = "block""#,
        r#"key_shape = "uuid""#,
    ];
    let switches = ["no-fingerprint", "no-expiry", "waits-for-ever", "only-uuids"];
    describe(desk, &[], "set_if_absent.py", &switches, &(PROFILE.to_owned() + &choices.join("\n")));
    let lawful = ["mismatch/other-path", "clients/holder-disconnects-keeps-key"];
    let ruled_out = ["mismatch/completed", "expiry/ttl", "waiting/conflict", "keys/quoted"];
    assert_passes(desk, &lawful, &ruled_out);
    let summary = desk.run(0, &[&["conform", "--profile", "idemlab.toml", "requests/replay"]]);
    assert_says(&summary, &choices);
    assert_says(&summary, &["The store grows without bound"]);
}

fn unstated_choices_fail(desk: &Desk) {
    describe(desk, &[], "set_if_absent.py", &["no-expiry", "waits-for-ever"], PROFILE);
    let scenarios = ["mismatch/ended-lease", "expiry/new-request", "leases/held-until-the-end"];
    let report = conform(desk, 1, &scenarios);
    for rule in ["mismatch", "expiry", "deadline"] {
        assert!(rules(&report).contains(&rule), "{rule}: {:#}", report["results"]);
    }
}

fn no_claim_across_servers_is_called_that(desk: &Desk) {
    let profile = "stores = [\"postgres\"]\nnotifiers = [\"none\"]";
    describe(desk, &[], "../switched.py", &["only-reads-first"], profile);
    assert_breaks(desk, "core/complete", "run-once", "no claim across servers");
}
