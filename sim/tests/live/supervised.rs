//! Servers that leave their process group, as those in containers do. No trial may leave one behind.

use std::process::Stdio;

use libtest_mimic::Trial;
use nix::sys::signal::Signal;

use crate::clean_up::end;
use crate::desk::{Desk, IDEMLAB, VALKEY_ALONE, assert_says, rules, trial, until, verdicts};

const CONFORM: [&str; 5] =
    ["conform", "leases/dead-holder", "leases/paused-holder", "--profile", "idemlab.toml"];
/// The server is in a session of its own, and notes its id under its name.
const ESCAPES: &str =
    r#"echo $$ > "$1.pid"; echo "$IK_HANDLER_URL $VALKEY_URL" > urls; exec "$0" serve"#;

pub fn trials() -> Vec<Trial> {
    let tests: [(_, fn(&Desk)); _] = [
        ("commands_kill_and_pause_it", commands_kill_and_pause_it),
        ("commands_with_no_effect_give_no_verdict", commands_with_no_effect_give_no_verdict),
        ("signals_with_no_effect_give_no_verdict", signals_with_no_effect_give_no_verdict),
        ("it_does_not_outlive_a_harness_that_is_killed", it_does_not_outlive_the_harness),
    ];
    Vec::from(tests.map(|(name, test)| trial(&format!("supervised::{name}"), &["setsid"], test)))
}

/// `setsid` itself exits at once, or with `--wait` stays as a client of Docker does.
fn escape(desk: &Desk, wrapper: &[&str], more: &str) {
    desk.profile(&[wrapper, &["sh", "-c", ESCAPES, IDEMLAB, "$(IK_INSTANCE)"]].concat(), more);
}

fn control() -> String {
    let command = |key, signal| {
        // The delay is that of a client that has to ask a daemon.
        format!(r#"{key} = ['sh', '-c', 'sleep 0.1; kill -{signal} "$(cat "$IK_INSTANCE.pid")"']"#)
    };
    let commands = [command("kill", "KILL"), command("pause", "STOP"), command("resume", "CONT")];
    format!("[control]\n{}\n", commands.join("\n"))
}

fn commands_kill_and_pause_it(desk: &Desk) {
    let network = "[network]\nharness_host = 'localhost'\nserver_address = 'localhost'";
    escape(desk, &["setsid"], &(control() + network));
    assert_eq!(verdicts(&desk.json(0, &[&CONFORM, &VALKEY_ALONE])), ["pass", "pass"]);
    let urls = std::fs::read_to_string(desk.path("urls")).unwrap();
    assert_says(&urls, &["http://localhost:", "redis://localhost:"]);
}

fn commands_with_no_effect_give_no_verdict(desk: &Desk) {
    let idle = "[control]\nkill = ['sh', '-c', 'echo no such container >&2; false']\n\
                pause = ['true']\nresume = ['true']";
    escape(desk, &["setsid"], idle);
    assert_no_verdict(desk, &["no such container", "`pause` command succeeded, but"]);
}

fn signals_with_no_effect_give_no_verdict(desk: &Desk) {
    escape(desk, &["setsid", "--wait"], "");
    assert_no_verdict(desk, &["needs `kill` under [control]", "needs `pause` under [control]"]);
}

#[track_caller]
fn assert_no_verdict(desk: &Desk, reasons: &[&str]) {
    let report = desk.json(3, &[&CONFORM, &VALKEY_ALONE]);
    assert_eq!((verdicts(&report), rules(&report)), (vec!["inconclusive"; 2], vec![]));
    assert_says(&report["results"].to_string(), reasons);
}

fn it_does_not_outlive_the_harness(desk: &Desk) {
    escape(desk, &["setsid", "--wait"], &control());
    desk.write("long.toml", "steps = [{ wait = '10m' }]");
    let mut conform =
        desk.idemlab(&[&["conform", "long.toml", "--profile", "idemlab.toml"], &VALKEY_ALONE]);
    let harness = conform.stdout(Stdio::null()).spawn().unwrap();
    until("three servers start", || {
        let files = std::fs::read_dir(desk.path("")).unwrap().flatten();
        files.filter(|file| file.path().extension().is_some_and(|it| it == "pid")).count() == 3
    });
    assert_eq!(end(harness, Signal::SIGKILL), None);
    until("nothing is left", || desk.leftovers().is_empty());
}
