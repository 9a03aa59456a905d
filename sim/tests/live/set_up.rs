//! Each bad set-up gets status 2, and a message that says what to do.

use libtest_mimic::Trial;

use crate::desk::{BOTH, Desk, IDEMLAB, VALKEY_ALONE, assert_says, trial};

pub fn trials() -> Vec<Trial> {
    let flawed = |name: &str, flaw: &'static str, phrases: &'static [&'static str]| {
        trial(name, &["python3"], move |desk| {
            desk.write("flawed.py", include_str!("flawed.py"));
            assert_says(&refusal(desk, &["python3", "flawed.py", flaw], &[]), phrases);
        })
    };
    vec![
        trial("set_up::a_server_program_is_missing", &[], a_server_program_is_missing),
        trial("set_up::the_command_is_not_found", &[], the_command_is_not_found),
        trial("set_up::the_subject_exits", &[], the_subject_exits),
        trial("set_up::the_subject_never_listens", &[], the_subject_never_listens),
        trial("set_up::the_profiles_do_not_fit", &[], the_profiles_do_not_fit),
        flawed("set_up::no_handler", "no-handler", &["never called the handler", "IK_HANDLER_URL"]),
        flawed("set_up::no_request_id", "no-id", &["without the request's `x-request-id`"]),
        flawed("set_up::one_at_a_time", "one-at-a-time", &["a single request at a time", "64"]),
    ]
}

fn refusal(desk: &Desk, command: &[&str], flags: &[&str]) -> String {
    desk.profile(command, "");
    desk.run(2, &[&["conform", "--profile", "idemlab.toml"], &VALKEY_ALONE, flags])
}

fn a_server_program_is_missing(desk: &Desk) {
    let printed = desk.run(2, &[&["conform", "--postgres-bin", "nowhere"], &BOTH]);
    assert_says(&printed, &["nowhere is not a folder with the programs `postgres` and `initdb`"]);

    let mut command = desk.idemlab(&[&["conform"], &VALKEY_ALONE]);
    let output = command.env("PATH", "").env_remove("IDEMLAB_VALKEY_SERVER").output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_says(&String::from_utf8_lossy(&output.stderr), &["install the package `valkey-server`"]);
}

fn the_command_is_not_found(desk: &Desk) {
    assert_says(&refusal(desk, &["no-such-program"], &[]), &["`no-such-program` was not found"]);
    desk.write("server", "not executable");
    assert_says(&refusal(desk, &["./server"], &[]), &["`./server`", "Check `command`"]);
}

fn the_subject_exits(desk: &Desk) {
    let printed =
        refusal(desk, &["sh", "-c", "seq 5000 >&2; echo no such module >&2; exit 7"], &[]);
    assert_says(&printed, &["`mine` exited (exit status: 7)", "5000\nno such module"]);
    assert!(printed.lines().count() < 30, "{printed}");
}

fn the_subject_never_listens(desk: &Desk) {
    let command = ["sh", "-c", "echo Listening on port 3000; sleep 600"];
    let printed = refusal(desk, &command, &["--start-timeout", "3s"]);
    assert_says(
        &printed,
        &["did not print `listening <port>` within 3s", "Listening on port 3000"],
    );
}

fn the_profiles_do_not_fit(desk: &Desk) {
    desk.profile(&[IDEMLAB, "serve"], "layout = \"own\"\nstores = [\"postgres\"]");
    let conform = ["conform", "--profile", "idemlab.toml"];
    assert_says(&desk.run(2, &[&conform, &VALKEY_ALONE]), &["`mine` supports none"]);
    assert_says(&desk.run(2, &[&conform, &["--profile", "reference"]]), &["can share no keys"]);
}
