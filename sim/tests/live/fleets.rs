//! Fleets that start together, and that play one scenario after another.

use libtest_mimic::Trial;
use serde_json::Value;

use crate::desk::{Desk, IDEMLAB, VALKEY_ALONE, assert_says, rules, trial, verdicts};

const REPLAY: &str = r#"steps = [
  { send = "first", to = 1, key = "k" },
  { expect = "first", gets = "own" },
  { send = "retry", to = 2, key = "k" },
  { expect = "retry", replays = "first" },
]"#;

pub fn trials() -> Vec<Trial> {
    vec![
        trial("fleets::one_plays_many_scenarios_unless_forbidden", &[], one_plays_many),
        trial("fleets::copies_start_together", &[], copies_start_together),
        trial("fleets::copies_that_collide_start_in_turn", &[], copies_that_collide_start_in_turn),
        trial("fleets::what_only_a_used_one_shows_is_called_so", &["python3"], only_when_used),
    ]
}

/// Plays the same scenario under three names, one at a time.
fn conform(desk: &Desk, status: i32) -> Value {
    let names = ["a.toml", "b.toml", "c.toml"];
    names.iter().for_each(|name| desk.write(name, REPLAY));
    let flags = ["--profile", "idemlab.toml", "--jobs", "1"];
    desk.json(status, &[&["conform"], &names, &flags, &VALKEY_ALONE])
}

/// Runs `first` before each server, with `$n` as the number of servers so far, this one included.
fn reference(desk: &Desk, first: &str, more: &str) {
    let server = format!(r#"echo >> starts; n=$(wc -l < starts); {first}; exec "$0" serve"#);
    desk.write("starts", "");
    desk.profile(&["sh", "-c", &server, IDEMLAB], more);
}

/// Leaves out the server of the first check.
fn starts(desk: &Desk) -> usize {
    std::fs::read(desk.path("starts")).unwrap().len() - 1
}

fn one_plays_many(desk: &Desk) {
    for (choice, servers) in [("", 2), ("fleet.reuse = false", 6)] {
        reference(desk, "sleep 1", choice);
        assert_eq!(verdicts(&conform(desk, 0)), ["pass"; 3]);
        assert_eq!(starts(desk), servers);
    }
}

fn copies_start_together(desk: &Desk) {
    reference(desk, r#"while [ "$(wc -l < starts)" -eq 2 ]; do sleep 0.05; done; sleep 1"#, "");
    conform(desk, 0);
    assert_eq!(starts(desk), 2);
}

/// As when each runs a migration. Whichever of the first two comes second exits.
fn copies_that_collide_start_in_turn(desk: &Desk) {
    let migrate = r#"lock="lock-$IK_PREFIX"; mkdir "$lock" || exit; sleep 1; rmdir "$lock""#;
    reference(desk, migrate, "");
    assert_eq!(verdicts(&conform(desk, 0)), ["pass"; 3]);
    assert_eq!(starts(desk), 4);
}

fn only_when_used(desk: &Desk) {
    desk.write("tiring.py", include_str!("tiring.py"));
    desk.profile(&["python3", "tiring.py", IDEMLAB], "");
    let report = conform(desk, 1);
    assert_eq!(verdicts(&report), ["pass", "fail", "pass"]);
    assert!(rules(&report).contains(&"run-once"), "{report}");
    assert_eq!(report["counts"]["failures_only_on_used_fleets"], 1);
    let told = ["only on a used fleet, which had played a.toml", "conform a.toml b.toml --store"];
    assert_says(&report["results"][1].to_string(), &told);
}
