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
    trials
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
