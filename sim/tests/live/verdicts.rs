//! The verdicts of live runs: those of the simulation, and those that a profile changes.

use std::collections::BTreeMap;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::desk::{BOTH, Desk, IDEMLAB, VALKEY_ALONE, assert_says, rules, trial, verdicts};

pub fn trials() -> Vec<Trial> {
    vec![
        trial("verdicts::both_worlds_agree", &[], both_worlds_agree),
        trial("verdicts::known_must_stay_true", &[], known_must_stay_true),
        trial("verdicts::only_polling_is_convicted", &[], only_polling_is_convicted),
        trial("verdicts::a_server_that_exits_is_a_finding", &[], a_server_that_exits_is_a_finding),
        trial("verdicts::generated_scenarios_run", &[], generated_scenarios_run),
    ]
}

fn both_worlds_agree(desk: &Desk) {
    let pairs: &[&str] = if std::env::var_os("IDEMLAB_ALL_PAIRS").is_some() { &[] } else { &BOTH };
    let [simulated, live] = ["sim", "conform"].map(|command| {
        let report = desk.json(0, &[&[command, "*"], pairs]);
        let results = report["results"].as_array().unwrap().iter();
        let named =
            |result: &Value| ["scenario", "store", "notifier"].map(|key| result[key].to_string());
        let played = results.filter(|result| result["verdict"] != "not-applicable");
        BTreeMap::from_iter(played.map(|result| (named(result), result["verdict"].clone())))
    });
    let in_both = Vec::from_iter(live.keys().filter(|run| simulated.contains_key(*run)));
    assert!(in_both.len() > 100, "only {} scenarios ran in both worlds", in_both.len());
    for run in in_both {
        assert_eq!(live[run], simulated[run], "{run:?}");
    }
}

fn known_must_stay_true(desk: &Desk) {
    let profile = r#"
        stores = ["valkey"]
        notifiers = ["none"]
        behaviour = { replay_header = "X-Cached" }
        [known]
        true-replay = "replays are not marked"
        fencing = "long since mended"
        "requests/no-key" = "this too"
        "requests/replay" = { true-replay = "replays are not marked" }
    "#;
    desk.profile(&[IDEMLAB, "serve"], profile);
    let conform = ["conform", "--profile", "idemlab.toml"];
    let filtered = desk.json(0, &[&conform, &["requests/replay"]]);
    assert_eq!(verdicts(&filtered), ["known"]);

    let whole = desk.run(1, &[&conform]);
    assert_says(&whole, &["`fencing` held everywhere", "replays are not marked"]);
    assert_says(&whole, &["`requests/no-key` passed everywhere"]);
    assert_eq!(whole.matches("take it out of [known]").count(), 2, "{whole}");
}

fn only_polling_is_convicted(desk: &Desk) {
    desk.profile(&["env", "IK_NOTIFIER=none", IDEMLAB, "serve"], "");
    let report =
        desk.json(1, &[&["conform", "wakes/complete", "--profile", "idemlab.toml"], &BOTH]);
    // Each wake that it misses is a violation.
    let mut broken = rules(&report);
    broken.dedup();
    assert_eq!(broken, ["prompt-wake"]);
}

fn a_server_that_exits_is_a_finding(desk: &Desk) {
    // The wrapper gives up as soon as its server reports an error.
    let fragile = r#""$0" serve | while read -r line; do
        echo "$line"; case $line in *reported*) echo out of luck; kill $$;; esac
    done"#;
    desk.profile(&["sh", "-c", fragile, IDEMLAB], "");
    let conform =
        ["conform", "store/refuses-writes", "requests/replay", "--profile", "idemlab.toml"];
    let report = desk.json(1, &[&conform, &VALKEY_ALONE, &["--jobs", "1"]]);
    assert_eq!(verdicts(&report), ["pass", "fail"]);
    assert!(rules(&report).contains(&"survives"), "{report}");
}

fn generated_scenarios_run(desk: &Desk) {
    let report = desk.json(0, &[&["conform", "--seed", "0", "--seeds", "6"]]);
    assert_eq!((&report["verdict"], &report["runs"]), (&"pass".into(), &6.into()));
}
