//! `idemlab discover`, and the key that `conform` names. The whole of this check is `scripts/reports discover`.

use std::process::Stdio;

use libtest_mimic::Trial;

use super::{EXAMPLE, describe};
use crate::desk::{Desk, IDEMLAB, VALKEY_ALONE, assert_says, rules, trial};

const POSTGRES_ALONE: [&str; 4] = ["--store", "postgres", "--notifier", "none"];

pub fn trials() -> Vec<Trial> {
    let installed = format!("{EXAMPLE}/.venv/installed");
    vec![
        trial("discover::choices_are_recorded_and_bugs_are_not", &[&installed], choices_and_bugs),
        trial("discover::conform_names_the_key_that_explains_a_failure", &[], names_the_key),
        trial("discover::a_server_that_does_not_start_is_an_error", &[], no_server),
    ]
}

/// The probes mostly wait, so the subjects are probed side by side.
fn choices_and_bugs(desk: &Desk) {
    let rename = |name: &str| std::fs::rename(desk.path("idemlab.toml"), desk.path(name)).unwrap();
    let switches = ["no-fingerprint", "no-expiry", "waits-for-ever", "only-uuids"];
    describe(desk, &[], "set_if_absent.py", &switches, "");
    rename("in-house.toml");
    // What a given profile says wrongly is corrected, and what only its author can say is kept.
    let given = "[behaviour]\nconflict_status = 423\n[known]\nfencing = \"mine\"";
    desk.profile(&[IDEMLAB, "serve", "--mutant=rejects"], given);
    rename("rejects.toml");
    let subjects: [&[&str]; 3] = [
        &["--profile", "in-house.toml"],
        &["--profile", "rejects.toml"],
        &["--mutant", "complete-drops-expiry"],
    ];
    let start = |subject| {
        desk.idemlab(&[&["discover"], subject, &VALKEY_ALONE])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let [in_house, rejects, buggy] = subjects.map(start).map(|child| {
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap()
    });
    let conform = |profile: &str, status, scenarios: &[&str]| {
        desk.write("found.toml", profile);
        desk.json(status, &[&["conform", "--profile", "found.toml"], scenarios])
    };

    assert_says(&in_house, &["layout = \"own\"", "key_shape = \"uuid\"", "fingerprint = \"none\""]);
    assert_says(
        &in_house,
        &["in_flight = \"block\"", "expires = false", "Gives up: The store grows"],
    );
    assert!(in_house.parse::<toml::Table>().unwrap()["known"].as_table().unwrap().is_empty());
    conform(&in_house, 0, &["core", "mismatch/other-path"]);

    assert_says(
        &rejects,
        &["in_flight = \"reject\"", "conflict_status = 425", "mismatch_status = 409"],
    );
    assert_says(&rejects, &["had 423", "fencing = \"mine\""]);
    conform(&rejects, 0, &["waiting/conflict", "mismatch/completed"]);

    assert_says(&buggy, &["expires = true", "Could not tell: a dead holder's key expired"]);
    assert!(rules(&conform(&buggy, 1, &["expiry/new-request"])).contains(&"expiry"));
}

fn names_the_key(desk: &Desk) {
    let conform = |mutant: &str, scenarios: &[&str], pair: &[&str]| {
        desk.profile(&[IDEMLAB, "serve", "--mutant", mutant], "");
        desk.run(
            1,
            &[&["conform", "--profile", "idemlab.toml", "requests/replay"], scenarios, pair],
        )
    };
    assert_says(
        &conform("rejects", &["mismatch/completed"], &VALKEY_ALONE),
        &["`mismatch_status = 409`"],
    );
    assert_says(&conform("no-scope", &["requests/scopes"], &POSTGRES_ALONE), &["`scoped = false`"]);
    assert!(
        !conform("unfenced-complete", &["leases/stale-complete"], &VALKEY_ALONE)
            .contains("would explain")
    );
}

fn no_server(desk: &Desk) {
    desk.profile(&["sh", "-c", "echo no config >&2; exit 3"], "");
    let discover = ["discover", "--profile", "idemlab.toml"];
    assert_says(&desk.run(2, &[&discover, &VALKEY_ALONE]), &["before it printed", "no config"]);
    desk.write("idemlab.toml", "");
    assert_says(&desk.run(2, &[&discover]), &["is empty"]);
}
