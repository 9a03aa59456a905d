//! A slice of `idemlab conform`, on the example subject with its own profile.

#[path = "../../../examples/sqlx_subject/main.rs"]
mod subject;

use std::path::Path;
use std::process::{Command, ExitCode};

use libtest_mimic::Trial;
use serde_json::Value;

use crate::support::*;

const PROFILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/sqlx_subject/idemlab.toml");
const SCENARIOS: [&str; 8] = [
    "core/complete",
    "core/release",
    "core/takeover",
    "layout/records",
    "wakes/complete",
    "database/restart",
    "exactly-once/commit",
    "exactly-once/commit-reply-lost",
];

pub fn trials() -> Vec<Trial> {
    trials![[Need::Postgres]; the_subject_passes]
}

/// Cargo builds neither program for this test, so this one is both, by the name it is started under.
pub fn serve_if_child() {
    let program = std::env::args_os().next().unwrap_or_default();
    let is_success = match Path::new(&program).file_name().and_then(|name| name.to_str()) {
        Some("idemlab") => idemlab::cli::main() == ExitCode::SUCCESS,
        Some("sqlx_subject") => subject::main().inspect_err(|error| eprintln!("{error}")).is_ok(),
        _ => return,
    };
    std::process::exit((!is_success).into());
}

async fn the_subject_passes() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["idemlab", "sqlx_subject"] {
        let program = std::env::current_exe().unwrap();
        std::os::unix::fs::symlink(program, folder.path().join(name)).unwrap();
    }
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    let output = Command::new(folder.path().join("idemlab"))
        .args(["conform", "--json", "--profile", PROFILE, "--notifier", "postgres"])
        .args(SCENARIOS)
        .env("PATH", path)
        .current_dir(&folder)
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    let report: Value = serde_json::from_slice(&output.stdout).expect(&errors);
    let results = report["results"].as_array().unwrap();
    let verdicts: Vec<_> = results.iter().map(|run| &run["verdict"]).collect();
    assert_eq!(verdicts, ["pass"; SCENARIOS.len()], "{:#}", report["results"]);
    assert!(output.status.success(), "{errors}");
}
