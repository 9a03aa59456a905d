//! `idemlab service`, on the starter's demo service and on flawed copies of it, all on loopback.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use libtest_mimic::Trial;

use crate::desk::{Desk, assert_says, rules, trial, verdicts};

const SERVICE: [&str; 3] = ["service", "--profile", "idemlab.toml"];
const TOKEN: &str = "tok_9f/Qz+81xLmw";

/// Each bug, the check that shows it, and the rule that it breaks.
const BUGS: [(&str, &str, &str); 7] = [
    ("check-then-claim", "concurrent-duplicates", "run-once"),
    ("no-fingerprint", "mismatch", "mismatch"),
    ("no-scope", "scopes", "isolation"),
    ("raw-keys", "key-syntax", "key-syntax"),
    ("cuts-keys", "key-syntax", "isolation"),
    ("hang-up-frees-key", "hang-up", "run-once"),
    ("hang-up-loses-response", "hang-up", "keeps-response"),
];

pub fn trials() -> Vec<Trial> {
    let tests = [
        ("the_starter_passes_within_its_stated_requests", passes as fn(&Desk)),
        ("https_needs_a_trusted_certificate", https),
        ("a_redirect_is_not_followed", redirect),
        ("an_echoed_secret_is_in_no_output", secrets),
        ("a_changed_replay_fails_unless_the_field_is_ignored", changed_replay),
        ("a_count_that_others_move_convicts_nobody", busy_count),
        ("a_bad_profile_sends_nothing", bad_profiles),
    ];
    let tests = tests.map(|(name, test)| trial(&format!("service::{name}"), &["python3"], test));
    let bugs = BUGS.map(|(bug, check, rule)| {
        trial(&format!("service::{bug}_fails"), &["python3"], move |desk| {
            let _service = Service::start(desk, bug);
            edit(desk, "\"15s\"", "\"3s\"");
            assert_eq!(rules(&desk.json(1, &[&SERVICE, &[check]])), [rule]);
        })
    });
    tests.into_iter().chain(bugs).collect()
}

struct Service(Child);

impl Service {
    /// Writes the starter, starts its service with `flaw`, and points the profile at it.
    fn start(desk: &Desk, flaw: &str) -> Self {
        desk.run(0, &[&["init", "service"]]);
        desk.write("flawed.py", include_str!("flawed_service.py"));
        let mut command = Command::new("python3");
        command.args(["flawed.py", flaw]).current_dir(desk.path("")).stdout(Stdio::piped());
        let mut service = Self(command.spawn().unwrap());
        let port =
            BufReader::new(service.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        edit(desk, "127.0.0.1:8417", &format!("127.0.0.1:{port}"));
        service
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn edit(desk: &Desk, old: &str, new: &str) {
    let profile = fs::read_to_string(desk.path("idemlab.toml")).unwrap();
    assert!(profile.contains(old), "{old}");
    desk.write("idemlab.toml", &profile.replacen(old, new, 1));
}

fn received(desk: &Desk) -> Vec<String> {
    let log = fs::read_to_string(desk.path("requests.log")).unwrap_or_default();
    log.lines().map(String::from).collect()
}

fn passes(desk: &Desk) {
    let _service = Service::start(desk, "none");
    assert_says(
        &desk.run(0, &[&SERVICE, &["--dry-run"]]),
        &["At most 52 requests to POST", "8 at once"],
    );
    assert!(received(desk).is_empty());

    let report = desk.json(0, &[&SERVICE]);
    assert_eq!(verdicts(&report), ["pass"; 6]);
    assert_eq!(report["requests_sent"], received(desk).len());
    assert!(received(desk).iter().filter(|line| line.starts_with("POST /orders ")).count() <= 52);
    let summary = fs::read_to_string(desk.path("reports/latest/summary.md")).unwrap();
    assert_says(&summary, &["cannot show", "leases, takeovers and fencing"]);
}

fn https(desk: &Desk) {
    let issue = || rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let own = issue();
    desk.write("certificate.pem", &own.cert.pem());
    desk.write("key.pem", &own.signing_key.serialize_pem());
    desk.write("another.pem", &issue().cert.pem());
    let _service = Service::start(desk, "https");
    edit(desk, "http://", "https://");
    let trusting =
        |file| desk.idemlab(&[&SERVICE, &["replay"]]).env("SSL_CERT_FILE", file).output().unwrap();
    assert_says(
        &String::from_utf8_lossy(&trusting("another.pem").stderr),
        &["invalid peer certificate"],
    );
    assert!(received(desk).is_empty());
    assert_eq!(trusting("certificate.pem").status.code(), Some(0));
}

fn redirect(desk: &Desk) {
    let _service = Service::start(desk, "redirects");
    assert_says(&desk.run(2, &[&SERVICE]), &["307, a redirect, which is never followed"]);
    let posts = received(desk).into_iter().filter(|line| line.starts_with("POST"));
    assert_eq!(Vec::from_iter(posts), ["POST /orders HTTP/1.1 None"]);
}

fn secrets(desk: &Desk) {
    for (flaw, status) in [("echoes", 1), ("rejects", 2)] {
        let _service = Service::start(desk, flaw);
        edit(
            desk,
            "# authorization = \"Bearer ${API_TOKEN}",
            "authorization = \"Bearer ${IDEMLAB_TEST_TOKEN}",
        );
        assert_says(
            &desk.run(2, &[&SERVICE]),
            &["idemlab.toml:", "IDEMLAB_TEST_TOKEN, which is unset"],
        );
        let mut printed = Vec::new();
        for (more, status) in [("--dry-run", 0), ("--json", status), ("mismatch", status)] {
            let output = desk
                .idemlab(&[&SERVICE, &["replay", more]])
                .env("IDEMLAB_TEST_TOKEN", TOKEN)
                .output()
                .unwrap();
            assert_eq!(output.status.code(), Some(status), "{output:?}");
            printed.extend([output.stdout, output.stderr].concat());
        }
        for file in fs::read_dir(desk.path("reports/latest")).unwrap() {
            printed.extend(fs::read(file.unwrap().path()).unwrap());
        }
        let printed = String::from_utf8(printed).unwrap();
        // The plain, the URL-encoded, the base64 and the reversed spelling.
        for piece in ["tok_9f", "81xLmw", "dG9rXzlm", "wmLx18"] {
            assert!(!printed.contains(piece), "{piece} is in:\n{printed}");
        }
        assert!(received(desk).last().unwrap().ends_with(TOKEN));
        ["idemlab.toml", "demo.py"]
            .iter()
            .for_each(|file| fs::remove_file(desk.path(file)).unwrap());
    }
}

fn changed_replay(desk: &Desk) {
    let _service = Service::start(desk, "stamps");
    assert_says(&desk.run(1, &[&SERVICE, &["replay"]]), &["true-replay", "the field `/at`"]);
    edit(desk, "ignored_fields = []", "ignored_fields = [\"/at\"]");
    desk.run(0, &[&SERVICE, &["replay"]]);
}

fn busy_count(desk: &Desk) {
    let _service = Service::start(desk, "busy");
    assert_says(
        &desk.run(3, &[&SERVICE, &["replay"]]),
        &["the count moved while nothing was being sent"],
    );
}

fn bad_profiles(desk: &Desk) {
    let _service = Service::start(desk, "none");
    assert_says(
        &desk.run(2, &[&["conform", "--profile", "idemlab.toml"]]),
        &["idemlab service --profile"],
    );
    let sound = fs::read_to_string(desk.path("idemlab.toml")).unwrap();
    for (old, new, message) in [
        ("\"/orders?", "\"//127.0.0.1:1/orders?", "requests go nowhere else"),
        ("http://", "http://me:hunter2@", "must not hold credentials"),
        ("http://", "ftp://", "http:// or https://"),
        ("\"bob\"", "\"alice\"", "the same caller"),
        ("lamp", "book", "must differ"),
        ("x-account", "Idempotency-Key", "is set by the harness"),
    ] {
        desk.write("idemlab.toml", &sound.replacen(old, new, 1));
        let printed = desk.run(2, &[&SERVICE, &["--dry-run"]]);
        assert!(printed.contains(message) && !printed.contains("hunter2"), "{printed}");
    }
    assert!(received(desk).is_empty());
}
