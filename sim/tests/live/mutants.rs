//! What the simulation finds and shrinks fails again on real databases.

use libtest_mimic::Trial;

use crate::desk::{Desk, VALKEY_ALONE, rules, trial};

pub fn trials() -> Vec<Trial> {
    let shrunk = |mutant: &'static str| {
        trial(&format!("mutants::{mutant}_fails_again"), &[], move |desk| fails_again(desk, mutant))
    };
    let mut trials = Vec::from(
        ["unfenced-complete", "fails-open", "no-polling", "failed-run-commits"].map(shrunk),
    );
    trials.push(trial("mutants::another_hash_breaks_the_layout", &[], another_hash));
    trials.push(trial("mutants::batches_deadlock_only_out_of_order", &[], batches));
    trials
}

fn batches(desk: &Desk) {
    let pair = ["--store", "postgres", "--notifier", "none"];
    desk.json(0, &[&["conform", "batches"], &pair]);
    let deadlocks = ["conform", "batches/crossed-order", "--mutant", "batch-deadlocks"];
    // A server's threads take requests that come together in any order, so the orders may not cross.
    let play = |_| desk.idemlab(&[&deadlocks, &pair, &["--json"]]).output().unwrap();
    let failed = (0..10).map(play).find(|output| !output.status.success()).expect("no deadlock");
    assert_eq!(rules(&serde_json::from_slice(&failed.stdout).unwrap())[0], "survives");
}

/// Only a live run reads the store.
fn another_hash(desk: &Desk) {
    let conform = ["conform", "layout/records", "--mutant", "path-ignored"];
    assert!(rules(&desk.json(1, &[&conform, &VALKEY_ALONE])).contains(&"layout"));
}

fn fails_again(desk: &Desk, mutant: &str) {
    let hunt = desk.json(0, &[&["mutants", mutant, "--out", "found"]]);
    let rule = hunt["mutants"][0]["rule"].as_str().unwrap();
    let file = format!("found/mutants/{mutant}.toml");
    let report = desk.json(1, &[&["conform", &file, "--mutant", mutant]]);
    assert!(rules(&report).contains(&rule), "{rule}: {report}");
    desk.json(0, &[&["conform", &file]]);
}
