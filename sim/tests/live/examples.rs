//! The example subjects, each in one fleet with the reference.

use std::fs;
use std::path::Path;

use libtest_mimic::Trial;

use crate::desk::{Desk, IDEMLAB, trial, verdicts};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/subjects");
/// Between them these cross every shared format: hashes, both records, and both payloads.
const SCENARIOS: [&str; 5] =
    ["core", "layout/records", "responses/binary", "responses/chunked", "mismatch/completed"];
const CROSSED_PAIRS: [[&str; 4]; 2] = [
    ["--store", "postgres", "--notifier", "valkey"],
    ["--store", "valkey", "--notifier", "postgres"],
];

pub fn trials() -> Vec<Trial> {
    // What `examples/subjects/setup` leaves once it has installed or built each one.
    let installed = [("node", "node_modules"), ("python", ".venv/installed"), ("go", "subject")];
    let mut trials = Vec::from(installed.map(|(language, mark)| {
        let (name, mark) =
            (format!("examples::{language}_shares_keys"), format!("{EXAMPLES}/{language}/{mark}"));
        trial(&name, &[&mark], move |desk| {
            shares_keys(desk, &format!("{EXAMPLES}/{language}/idemlab.toml"))
        })
    }));
    // `cargo test` builds the Rust one beside the program.
    let built = Path::new(IDEMLAB).with_file_name("subject");
    trials.push(trial(
        "examples::rust_shares_keys",
        &[&built.clone().to_string_lossy()],
        move |desk| {
            desk.run(0, &[&["init", "rust"]]);
            fs::create_dir_all(desk.path("target/debug")).unwrap();
            std::os::unix::fs::symlink(built, desk.path("target/debug/subject")).unwrap();
            shares_keys(desk, "idemlab.toml");
        },
    ));
    trials
}

fn shares_keys(desk: &Desk, profile: &str) {
    let fleet = ["conform", "--profile", profile, "--profile", "reference"];
    for pair in CROSSED_PAIRS {
        assert_eq!(verdicts(&desk.json(0, &[&fleet, &SCENARIOS, &pair])), ["pass"; 14]);
    }
}
