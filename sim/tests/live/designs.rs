//! Designs and bugs that only SQL can show, as switches in a variant of the Python example.

use libtest_mimic::Trial;
use serde_json::Value;

use crate::desk::{Desk, IDEMLAB, rules, trial, verdicts};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/subjects/python");
const SUBJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/live/switched.py");
const POSTGRES: [&str; 4] = ["--store", "postgres", "--notifier", "postgres"];

pub fn trials() -> Vec<Trial> {
    let tests: [(_, fn(&Desk)); _] = [
        ("notifying_inside_the_write_fails", notifying_inside_the_write_fails),
        ("a_comment_hides_no_announcement", a_comment_hides_no_announcement),
        ("a_server_may_need_its_store_to_start", a_server_may_need_its_store_to_start),
        ("not_starting_on_a_healthy_store_is_a_crash", not_starting_on_a_healthy_store_is_a_crash),
        ("only_reading_first_does_not_fail_closed", only_reading_first_does_not_fail_closed),
        ("a_pool_may_meet_a_stale_connection_late", a_pool_may_meet_a_stale_connection_late),
        ("a_deaf_poller_of_two_statements_fails", a_deaf_poller_of_two_statements_fails),
    ];
    let installed = format!("{EXAMPLE}/.venv/installed");
    Vec::from(tests.map(|(name, test)| trial(&format!("designs::{name}"), &[&installed], test)))
}

/// The report of one scenario, which must end the program with `status`.
fn conform(desk: &Desk, status: i32, switches: &[&str], behaviour: &str, scenario: &str) -> Value {
    let (modules, python) =
        (format!("PYTHONPATH={EXAMPLE}"), format!("{EXAMPLE}/.venv/bin/python"));
    let command = [&["env", &modules, &python, SUBJECT], switches].concat();
    desk.profile(&command, &format!("[behaviour]\n{behaviour}"));
    desk.json(status, &[&["conform", scenario, "--profile", "idemlab.toml"], &POSTGRES])
}

#[track_caller]
fn assert_breaks(report: &Value, rule: &str) {
    assert_eq!(verdicts(report), ["fail"], "{:#}", report["results"]);
    assert!(rules(report).contains(&rule), "{:#}", report["results"]);
}

fn notifying_inside_the_write_fails(desk: &Desk) {
    let report = conform(desk, 1, &["notifies-in-write"], "", "publisher/error");
    assert_breaks(&report, "stored-before-answer");
}

fn a_comment_hides_no_announcement(desk: &Desk) {
    let switches = ["comments", "announcement-fails-request"];
    assert_breaks(&conform(desk, 1, &switches, "", "publisher/error"), "unhindered");
    assert_eq!(verdicts(&conform(desk, 0, &["comments"], "", "publisher/error")), ["pass"]);
}

fn a_server_may_need_its_store_to_start(desk: &Desk) {
    let scenario = r#"
        about = "A server is restarted while its store is down"
        settings = { wait = "200ms" }
        steps = [
          { send = "first", to = 1, key = "k" },
          { expect = "first", gets = "own" },
          { fault = "stop-database" },
          { fault = "restart-server", on = 1 },
          { heal = "stop-database" },
          { heal = "restart-server" },
          { send = "retry", to = 1, key = "k" },
          { expect = "retry", replays = "first" },
        ]"#;
    desk.write("outage.toml", scenario);
    let report =
        conform(desk, 0, &["needs-store-to-start"], r#"store_deadline = "500ms""#, "outage.toml");
    assert_eq!(verdicts(&report), ["pass"]);
}

fn not_starting_on_a_healthy_store_is_a_crash(desk: &Desk) {
    let scenario = r#"
        about = "A server is restarted once its store is back"
        steps = [
          { send = "first", to = 1, key = "k" },
          { expect = "first", gets = "own" },
          { fault = "stop-database", lasts = "1s" },
          { fault = "restart-server", on = 1 },
        ]"#;
    desk.write("outage.toml", scenario);
    // Each place in the fleet has a URL of its own, and starts with it only once.
    let once = r#"mkdir "started-$(echo "$DATABASE_URL" | cksum)" && exec "$0" serve"#;
    desk.profile(&["sh", "-c", once, IDEMLAB], "");
    let report =
        desk.json(1, &[&["conform", "outage.toml", "--profile", "idemlab.toml"], &POSTGRES]);
    assert_breaks(&report, "survives");
}

fn only_reading_first_does_not_fail_closed(desk: &Desk) {
    let report = conform(desk, 1, &["only-reads-first"], "", "store/refuses-writes");
    assert_breaks(&report, "fail-closed");
}

fn a_pool_may_meet_a_stale_connection_late(desk: &Desk) {
    let scenario = r#"
        about = "A request meets a connection that a restart closed some seconds before"
        steps = [
          { send = "first", to = 1, key = "k" },
          { expect = "first", gets = "own" },
          { fault = "restart-database" },
          { wait = "4s" },
          { send = "late", to = 1, key = "l" },
          { expect = "late", gets = "error" },
          { send = "retry", to = 1, key = "k" },
          { expect = "retry", replays = "first" },
        ]"#;
    desk.write("stale.toml", scenario);
    assert_eq!(verdicts(&conform(desk, 0, &["stale-pool"], "", "stale.toml")), ["pass"]);
}

fn a_deaf_poller_of_two_statements_fails(desk: &Desk) {
    let report = conform(desk, 1, &["deaf-poller"], r#"max_poll = "200ms""#, "wakes/complete");
    assert_breaks(&report, "prompt-wake");
}
