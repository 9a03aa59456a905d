//! A machine that runs short is never taken for a subject that fails, and what ran is reported.

use std::process::Command;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::desk::{Desk, IDEMLAB, VALKEY_ALONE, assert_says, rules, trial, verdicts};

pub fn trials() -> Vec<Trial> {
    let mut ports = trial("limits::ports", &["unshare", "ip"], ports);
    let mut disk = trial("limits::disk", &["unshare"], disk);
    // Containers often forbid namespaces, and these limits can be set in no other way.
    if !Command::new("unshare").args(["-rnm", "true"]).output().is_ok_and(|it| it.status.success())
    {
        [ports, disk] = [ports, disk].map(|trial| trial.with_ignored_flag(true));
    }
    vec![
        trial("limits::jobs_fit_the_open_files", &[], jobs_fit_the_open_files),
        trial("limits::a_run_that_cannot_fit", &[], a_run_that_cannot_fit),
        trial("limits::file_size", &[], file_size),
        trial("limits::a_subject_cannot_command_ci", &[], a_subject_cannot_command_ci),
        ports,
        disk,
    ]
}

/// Runs `conform` from a shell that has first run `set_up`, and gives all that it printed.
fn conform(desk: &Desk, shell: &[&str], set_up: &str, status: i32, args: &[&str]) -> String {
    let mut command = Command::new(shell[0]);
    command.args(&shell[1..]).args(["-c", &format!(r#"{set_up} && exec "$0" "$@""#), IDEMLAB]);
    command.arg("conform").args(args).args(VALKEY_ALONE);
    let output =
        command.current_dir(desk.path("")).env("TMPDIR", desk.path("tmp")).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{printed}");
    printed
}

fn saved_report(desk: &Desk) -> Value {
    serde_json::from_slice(&std::fs::read(desk.path("reports/latest/report.json")).unwrap())
        .unwrap()
}

fn jobs_fit_the_open_files(desk: &Desk) {
    conform(desk, &["sh"], "ulimit -n 235", 0, &["mismatch", "--jobs", "32"]);
    assert_says(&conform(desk, &["sh"], "ulimit -n 64", 2, &["core"]), &["64", "ulimit -n"]);
}

fn a_run_that_cannot_fit(desk: &Desk) {
    desk.write("big.toml", "servers = 16\nsteps = [{ send = 'all', key = 'k', copies = 16 }]");
    let printed = conform(desk, &["sh"], "ulimit -n 128", 2, &["requests/replay", "big.toml"]);
    assert_says(&printed, &["too many open files", "128"]);
    assert_eq!(rules(&saved_report(desk)), [] as [&str; 0]);
    assert_eq!(verdicts(&saved_report(desk)), ["pass"]);
}

fn file_size(desk: &Desk) {
    assert_says(&conform(desk, &["sh"], "ulimit -f 100", 2, &["core"]), &["ulimit -f"]);
}

fn ports(desk: &Desk) {
    desk.write("crowd.toml", "steps = [{ send = 'all', copies = 64, takes = '500ms' }]");
    let few = "ip link set lo up && echo 40000 40039 >/proc/sys/net/ipv4/ip_local_port_range";
    let printed = conform(desk, &["unshare", "-rn", "sh"], few, 2, &["crowd.toml"]);
    assert_says(&printed, &["no local port is free"]);
}

fn disk(desk: &Desk) {
    let small = r#"mount -t tmpfs -o size=1m tmpfs "$TMPDIR""#;
    let printed = conform(desk, &["unshare", "-rm", "sh"], small, 2, &["core"]);
    assert_says(&printed, &["no space is left", "TMPDIR"]);
}

fn a_subject_cannot_command_ci(desk: &Desk) {
    desk.profile(&["printf", r"::error::a\n  ::stop-commands::b\nc\r::add-mask::d ##[error]"], "");
    let printed = conform(desk, &["sh"], ":", 2, &["core", "--profile", "idemlab.toml"]);
    assert_says(&printed, &["error::a", "stop-commands::b"]);
    let is_command = |line: &str| line.trim_start().starts_with("::") || line.contains("##[");
    assert!(!printed.split(['\n', '\r']).any(is_command), "{printed}");
}
