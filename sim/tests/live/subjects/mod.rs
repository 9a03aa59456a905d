//! Subjects that are not shaped like the reference. Each passes what is lawful for it, and fails with
//! a bug of its own kind.

mod choices;
mod discover;
mod external;
mod locks;
mod mariadb;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::desk::{Desk, rules, verdicts};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/subjects/python");
const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/live/subjects");
/// What `examples/subjects/setup` leaves once it has installed these subjects' packages.
const INSTALLED: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/subjects/python/.venv/installed-for-tests");

pub fn trials() -> Vec<Trial> {
    [locks::trials(), choices::trials(), discover::trials(), external::trials()]
        .into_iter()
        .flatten()
        .collect()
}

/// Writes the profile of a subject in this folder, which is started with `variables`.
fn describe(desk: &Desk, variables: &[String], file: &str, switches: &[&str], profile: &str) {
    let (modules, python) =
        (format!("PYTHONPATH={EXAMPLE}"), format!("{EXAMPLE}/.venv/bin/python"));
    let (variables, file) = (variables.iter().map(String::as_str), format!("{FOLDER}/{file}"));
    let words = ["env", &modules].into_iter().chain(variables).chain([&*python, &file]);
    desk.profile(&Vec::from_iter(words.chain(switches.iter().copied())), profile);
}

/// The report of `scenarios`, which must end the program with `status`.
fn conform(desk: &Desk, status: i32, scenarios: &[&str]) -> Value {
    desk.json(status, &[&["conform", "--profile", "idemlab.toml"], scenarios])
}

/// Plays `lawful`, which must pass, and `ruled_out`, which must not apply.
#[track_caller]
fn assert_passes(desk: &Desk, lawful: &[&str], ruled_out: &[&str]) -> Value {
    let report = conform(desk, 0, &[lawful, ruled_out].concat());
    for result in report["results"].as_array().unwrap() {
        let is_lawful = lawful.iter().any(|name| result["scenario"] == *name);
        assert_eq!(
            result["verdict"],
            if is_lawful { "pass" } else { "not-applicable" },
            "{result:#}"
        );
    }
    assert_eq!(verdicts(&report).len(), lawful.len() + ruled_out.len());
    report
}

#[track_caller]
fn assert_breaks(desk: &Desk, scenario: &str, rule: &str, words: &str) {
    let report = conform(desk, 1, &[scenario]);
    let results = &report["results"];
    assert!(rules(&report).contains(&rule) && results.to_string().contains(words), "{results:#}");
}
