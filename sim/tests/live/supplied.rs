//! Databases that were already there, behind passwords, and the databases that `--keep` leaves.

use std::fs;

use idemlab::live::databases::{Database, Kind, Options};
use libtest_mimic::Trial;
use nix::sys::signal::Signal;
use tokio_postgres::NoTls;

use crate::clean_up::{end, start_a_long_run};
use crate::desk::{BOTH, Desk, IDEMLAB, assert_says, trial, verdicts};

const PASSWORD: &str = "s3cr@t/word";
const ENCODED: &str = "s3cr%40t%2Fword";
/// A profile that the reference does not live up to.
const UNTRUE: &str = "[behaviour]\nreplay_header = \"X-Cached\"";

pub fn trials() -> Vec<Trial> {
    vec![
        trial("supplied::they_are_left_as_found", &[], they_are_left_as_found),
        trial("supplied::passwords_are_never_shown", &[], passwords_are_never_shown),
        trial("supplied::keep_leaves_a_failure_alone", &[], keep_leaves_a_failure_alone),
    ]
}

struct Supplied {
    postgres: Database,
    valkey: Database,
}

impl Supplied {
    fn new() -> Self {
        let rules = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256";
        let supplied = Self {
            postgres: Options::new(Kind::Postgres).file("pg_hba.conf", rules).launch().unwrap(),
            valkey: Options::new(Kind::Valkey).setting("requirepass", PASSWORD).launch().unwrap(),
        };
        supplied.query(&format!("CREATE ROLE tester LOGIN CREATEDB PASSWORD '{PASSWORD}'"));
        redis::cmd("SET").arg("idemlab_theirs").arg(1).exec(&mut supplied.redis()).unwrap();
        supplied
    }

    fn flags(&self, password: &str) -> [String; 2] {
        [
            format!(
                "--postgres-url=postgres://tester:{password}@{}/postgres",
                self.postgres.address()
            ),
            format!("--valkey-url=redis://:{password}@{}/3", self.valkey.address()),
        ]
    }

    fn query(&self, sql: &str) -> Vec<String> {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let (client, connection) =
                tokio_postgres::connect(&self.postgres.url(), NoTls).await.unwrap();
            tokio::spawn(connection);
            client.query(sql, &[]).await.unwrap().iter().map(|row| row.get(0)).collect()
        })
    }

    fn redis(&self) -> redis::Connection {
        let url = format!("redis://:{ENCODED}@{}/3", self.valkey.address());
        redis::Client::open(url).unwrap().get_connection().unwrap()
    }

    /// Every database, table and key.
    fn contents(&self) -> Vec<String> {
        let sql = "SELECT datname::text FROM pg_database UNION SELECT relname::text FROM pg_class ORDER BY 1";
        [self.query(sql), redis::cmd("KEYS").arg("*").query(&mut self.redis()).unwrap()].concat()
    }
}

fn they_are_left_as_found(desk: &Desk) {
    let supplied = Supplied::new();
    let before = supplied.contents();
    let [postgres, valkey] = supplied.flags(ENCODED);
    let scenarios = ["conform", "database/restart", "layout/records", "--notifier", "valkey"];
    let report = desk.json(0, &[&scenarios, &[&postgres, &valkey]]);
    assert_eq!(verdicts(&report), ["not-applicable", "not-applicable", "pass", "pass"]);
    assert_eq!(supplied.contents(), before);

    let harness = start_a_long_run(desk, &[&postgres, &valkey]);
    assert_ne!(supplied.contents(), before);
    assert_eq!(end(harness, Signal::SIGINT), Some(130));
    assert_eq!(supplied.contents(), before);
}

fn passwords_are_never_shown(desk: &Desk) {
    let supplied = Supplied::new();
    let chatty = format!(r#"echo "at $DATABASE_URL $VALKEY_URL {PASSWORD}"; exec "$0" serve"#);
    desk.profile(&["sh", "-c", &chatty, IDEMLAB], UNTRUE);
    let conform = ["conform", "requests/replay", "--profile", "idemlab.toml", "--out", "out"];
    let [postgres, valkey] = supplied.flags(ENCODED);
    let mut shown = desk.run(1, &[&conform, &BOTH, &[&postgres, &valkey]]);
    for folder in ["out", "out/runs"] {
        let files = fs::read_dir(desk.path(folder)).unwrap().flatten();
        shown.extend(files.filter_map(|file| fs::read_to_string(file.path()).ok()));
    }
    let [wrong_postgres, wrong_valkey] = supplied.flags("s3cr-wrong");
    shown += &desk.run(2, &[&conform, &BOTH, &[&wrong_postgres, &valkey]]);
    shown += &desk.run(2, &[&conform, &BOTH, &[&postgres, &wrong_valkey]]);
    assert_says(
        &shown,
        &["tester:***@", "tester:PASSWORD@", "connect to Postgres", "connect to Valkey"],
    );
    assert!(!shown.contains("s3cr"));
}

fn keep_leaves_a_failure_alone(desk: &Desk) {
    desk.profile(&[IDEMLAB, "serve"], UNTRUE);
    let conform =
        ["conform", "requests/replay", "requests/no-key", "--profile", "idemlab.toml", "--keep"];
    let printed = desk.run(1, &[&conform, &BOTH]);
    let kept = desk.leftovers();
    assert_eq!(kept.len(), 2, "one Postgres and one Valkey: {kept:?}");
    for folder in kept {
        assert_says(&printed, &[folder.join("data").to_str().unwrap()]);
        fs::remove_dir_all(folder).unwrap();
    }
}
