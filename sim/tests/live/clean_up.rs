//! Nothing outlives a run that is cut short, and signals reach a server through its wrapper.
//!
//! Every trial checks for leftovers at its end, so success and failure are covered elsewhere.

use std::process::{Child, Stdio};

use libtest_mimic::Trial;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::desk::{BOTH, Desk, IDEMLAB, VALKEY_ALONE, trial, until, verdicts};

pub fn trials() -> Vec<Trial> {
    vec![
        trial("clean_up::after_ctrl_c", &[], |desk| ends_in_order(desk, Signal::SIGINT, 130)),
        trial("clean_up::after_sigterm", &[], |desk| ends_in_order(desk, Signal::SIGTERM, 143)),
        trial("clean_up::after_sigkill", &[], after_sigkill),
        trial("clean_up::a_wrapped_server_is_killed_and_paused", &[], signals_pass_a_wrapper),
    ]
}

/// A shell that stays between the harness and the server, and notes each start.
fn wrap(desk: &Desk) {
    desk.profile(&["sh", "-c", r#"echo >> starts; "$0" serve; echo ended"#, IDEMLAB], "");
}

/// Starts a run that would take ten minutes, and returns once its fleet is up.
pub fn start_a_long_run(desk: &Desk, flags: &[&str]) -> Child {
    wrap(desk);
    desk.write("long.toml", r#"steps = [{ fault = "pause-server", on = 1 }, { wait = "10m" }]"#);
    let mut command =
        desk.idemlab(&[&["conform", "long.toml", "--profile", "idemlab.toml"], &BOTH, flags]);
    let harness = command.stdout(Stdio::null()).spawn().unwrap();
    // One for the first check, and two for the scenario.
    until("three servers start", || {
        std::fs::read(desk.path("starts")).is_ok_and(|starts| starts.len() == 3)
    });
    harness
}

pub fn end(mut harness: Child, signal: Signal) -> Option<i32> {
    kill(Pid::from_raw(harness.id() as i32), signal).unwrap();
    harness.wait().unwrap().code()
}

fn ends_in_order(desk: &Desk, signal: Signal, status: i32) {
    let harness = start_a_long_run(desk, &[]);
    assert!(desk.leftovers().len() >= 2, "the databases' folders, at least, are there to be seen");
    assert_eq!(end(harness, signal), Some(status));
    let report = std::fs::read_to_string(desk.path("reports/latest/report.json")).unwrap();
    assert!(report.contains("The run ended early: interrupted"), "{report}");
}

fn after_sigkill(desk: &Desk) {
    assert_eq!(end(start_a_long_run(desk, &[]), Signal::SIGKILL), None);
    until("nothing is left", || desk.leftovers().is_empty());
}

/// Had only the shell been signalled, the holders would have completed their requests.
fn signals_pass_a_wrapper(desk: &Desk) {
    wrap(desk);
    let conform =
        ["conform", "leases/dead-holder", "leases/paused-holder", "--profile", "idemlab.toml"];
    assert_eq!(verdicts(&desk.json(0, &[&conform, &VALKEY_ALONE])), ["pass", "pass"]);
}
