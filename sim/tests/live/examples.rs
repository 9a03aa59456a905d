//! The example subjects, each in one fleet with the reference.

use libtest_mimic::Trial;

use crate::desk::{Desk, trial, verdicts};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/subjects");
/// Between them these cross every shared format: hashes, both records, and both payloads.
const SCENARIOS: [&str; 4] = ["core", "layout/records", "responses/binary", "mismatch/completed"];
const CROSSED_PAIRS: [[&str; 4]; 2] = [
    ["--store", "postgres", "--notifier", "valkey"],
    ["--store", "valkey", "--notifier", "postgres"],
];

pub fn trials() -> Vec<Trial> {
    // What `examples/subjects/setup` leaves once it has installed each one's packages.
    let installed = [("node", "node_modules"), ("python", ".venv/installed")];
    Vec::from(installed.map(|(language, mark)| {
        let (name, mark) =
            (format!("examples::{language}_shares_keys"), format!("{EXAMPLES}/{language}/{mark}"));
        trial(&name, &[&mark], move |desk| shares_keys(desk, language))
    }))
}

fn shares_keys(desk: &Desk, language: &str) {
    let profile = format!("{EXAMPLES}/{language}/idemlab.toml");
    let fleet = ["conform", "--profile", &profile, "--profile", "reference"];
    for pair in CROSSED_PAIRS {
        assert_eq!(verdicts(&desk.json(0, &[&fleet, &SCENARIOS, &pair])), ["pass"; 12]);
    }
}
