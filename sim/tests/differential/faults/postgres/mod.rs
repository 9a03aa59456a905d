//! The faults that imitate a state of Postgres.

mod cases;

use idemlab::history::Fate;
use idemlab::live::databases::{Database, Kind, Options};
use idemlab::terms::{self, Fault, FaultKind};
use libtest_mimic::Trial;

use self::cases::*;
use super::{Proxy, Recorded};
use crate::link::Link;
use crate::postgres::client::{Client, Flight};
use crate::trial::{block_on, needing};

const NO_LOCK: &str = "55P03";
const FULL_QUEUE: &str = "54000";

pub fn trials() -> Vec<Trial> {
    fn trial(name: &str, test: impl AsyncFnOnce(&mut Bench) + Send + 'static) -> Trial {
        let run = || block_on(async { test(&mut Bench::new().await).await });
        needing(Kind::Postgres, &format!("faults::postgres::{name}"), run)
    }
    vec![
        trial("refuse_writes_is_a_read_only_server", read_only),
        trial("serialization_failure_is_a_lost_update", lost_update),
        trial("fail_publish_is_a_notifying_commit_that_fails", failing_commit),
        trial("hang_publish_holds_the_commit", hanging_commit),
        trial("listener_faults_are_a_terminated_backend_and_a_standby", listener),
    ]
}

struct Bench {
    database: Database,
    /// Prepares the data, reads it, and listens.
    observer: Client,
}

impl Bench {
    async fn new() -> Self {
        let database = Options::new(Kind::Postgres)
            .setting("autovacuum", "off")
            .setting("synchronous_standby_names", "absent")
            .setting("synchronous_commit", "local")
            .launch()
            .unwrap();
        let mut bench = Self { observer: direct(&database).await, database };
        bench.run(&format!("{SCHEMA}; {AFRESH}; LISTEN c")).await;
        bench
    }

    async fn run(&mut self, sql: &str) -> Vec<String> {
        let lines = self.observer.exchange(&Flight::query(sql)).await;
        assert!(!lines.iter().any(|line| line.starts_with("Error")), "{lines:?}");
        lines
    }

    async fn proxied(&self) -> (Proxy, Client) {
        let proxy = Proxy::new(terms::Database::Postgres, self.database.address());
        let client = Client::open(proxy.link()).await;
        (proxy, client)
    }

    /// What the client gets, then the data and the notifications.
    async fn play(&mut self, client: &mut Client, flights: &[Flight]) -> Vec<String> {
        self.run(AFRESH).await;
        let mut lines = Vec::new();
        for flight in flights {
            lines.extend(outcome(client.exchange(flight).await));
        }
        let mut after = self.run(CONTENTS).await;
        after.sort();
        [lines, after].concat()
    }

    /// Plays `case` under `fault`, and on a session that `setting` puts in the real state.
    async fn compare(&mut self, case: Case, fault: Option<FaultKind>, setting: &str) -> Recorded {
        let mut recorded = Vec::new();
        for style in STYLES {
            let (mut real, flights) = (direct(&self.database).await, flights(case, style));
            real.exchange(&Flight::query(setting)).await;
            let expected = self.play(&mut real, &flights).await;
            let expected =
                Vec::from_iter(expected.iter().map(|it| it.replace(NO_LOCK, FULL_QUEUE)));
            let (proxy, mut client) = self.proxied().await;
            // A commit that the proxy wrongly lets through must not wait for good.
            client.exchange(&Flight::query("SET lock_timeout = '5s'")).await;
            if let Some(fault) = fault {
                proxy.arm(fault);
            }
            assert_eq!(self.play(&mut client, &flights).await, expected, "{style:?} {case:?}");
            recorded.push(proxy.recorded());
        }
        recorded.dedup();
        assert_eq!(recorded.len(), 1, "the history depends on the style: {case:?} {recorded:?}");
        recorded.remove(0)
    }
}

async fn direct(database: &Database) -> Client {
    Client::open(Link::real(database).await).await
}

/// Of a round trip that fails, a driver gives only the error's code and the transaction's state.
fn outcome(lines: Vec<String>) -> Vec<String> {
    let Some(error) = lines.iter().find(|line| line.starts_with("Error")) else { return lines };
    let code = error.split(", message").next().unwrap().to_owned();
    vec![code, lines.last().unwrap().clone()]
}

fn has(lines: &[String], text: &str) -> bool {
    lines.iter().any(|line| line.contains(text))
}

async fn read_only(bench: &mut Bench) {
    let (fault, setting) = (FaultKind::RefuseWrites, "SET default_transaction_read_only = on");
    for (cases, hits) in [(WRITING, 1), (READING, 0)] {
        for &case in cases {
            assert_eq!(bench.compare(case, Some(fault), setting).await.hits, hits, "{case:?}");
        }
    }

    // A call that only reads uses up no turn, and leaves its transaction able to write.
    let (proxy, mut client) = bench.proxied().await;
    proxy.layer.arm(Fault { times: Some(1), ..Fault::new(fault) }, None);
    assert!(!has(&client.exchange(&act("look")).await, "Error"));
    assert!(has(&client.exchange(&act("write")).await, "25006"));
    let healed = proxy.arm(fault);
    client.exchange(&Flight::query("BEGIN; SELECT act('look')")).await;
    proxy.layer.heal(healed);
    assert!(!has(&client.exchange(&act("write")).await, "Error"));
}

async fn lost_update(bench: &mut Bench) {
    let begin = Flight::query("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT * FROM keys");
    for call in [Flight::query("UPDATE keys SET state = 'mine'"), act("write"), act("look")] {
        let (mut real, (proxy, mut client)) =
            (direct(&bench.database).await, bench.proxied().await);
        real.exchange(&begin).await;
        bench.run("UPDATE keys SET state = 'theirs'").await;
        client.exchange(&begin).await;
        proxy.arm(FaultKind::SerializationFailure);
        for flight in [call, Flight::query("SELECT 1"), Flight::query("COMMIT")] {
            let expected = real.exchange(&flight).await;
            let got = client.exchange(&flight).await;
            let error = |lines: &[String]| lines.iter().find(|it| it.starts_with("Error")).cloned();
            assert_eq!(error(&got), error(&expected));
            assert_eq!(outcome(got), outcome(expected));
        }
    }
}

/// Filling the queue takes 8 GB before Postgres 17. But a notifying commit takes a lock just before
/// it looks for room, and giving up on that lock fails it at the same point, with another code.
async fn failing_commit(bench: &mut Bench) {
    let silent = SILENT.iter().map(|&case| (case, Vec::new()));
    let cases =
        Vec::from_iter(ANNOUNCING.iter().map(|&(case, fate)| (case, vec![fate])).chain(silent));
    for (case, fates) in &cases {
        let announcements = fates.iter().map(|fate| fate.map(|_| Fate::Replied)).collect();
        let healthy = Recorded { hits: 0, announcements };
        assert_eq!(bench.compare(case, None, "").await, healthy, "{case:?}");
    }
    let _holder = hold_queue_lock(bench).await;
    for (case, announcements) in cases {
        let fault = Some(FaultKind::FailPublish);
        let recorded = bench.compare(case, fault, "SET lock_timeout = 20").await;
        assert_eq!(recorded, Recorded { hits: announcements.len(), announcements }, "{case:?}");
    }
}

/// Leaves a session stuck inside a notifying commit, where it waits for a standby that never comes.
async fn hold_queue_lock(bench: &mut Bench) -> Link {
    let mut holder = Link::real(&bench.database).await;
    let commit = Flight::query("SET synchronous_commit = on; CREATE TABLE stuck (); NOTIFY other");
    holder.send(&[Flight::startup().0, commit.0].concat()).await;
    let waiting = "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    while !has(&bench.run(waiting).await, "SELECT 1") {}
    holder
}

async fn hanging_commit(bench: &mut Bench) {
    let (proxy, mut client) = bench.proxied().await;
    let fault = proxy.arm(FaultKind::HangPublish);
    assert!(!has(&client.exchange(&act("write")).await, "Error"));
    let announce = act("announce");
    let meanwhile = async {
        proxy.hit().await;
        let during = bench.run(CONTENTS).await;
        assert!(has(&during, "write") && !has(&during, "Heard"), "{during:?}");
        proxy.layer.heal(fault);
    };
    tokio::join!(client.exchange(&announce), meanwhile);
    let after = bench.run(CONTENTS).await;
    assert!(has(&after, "announce") && has(&after, "Heard c p"), "{after:?}");
    assert_eq!(proxy.recorded(), Recorded { hits: 1, announcements: vec![Some(Fate::Replied)] });
}

async fn listener(bench: &mut Bench) {
    let listen = Flight::query("LISTEN other");
    let (mut real, (proxy, mut client)) = (direct(&bench.database).await, bench.proxied().await);
    real.exchange(&Flight::query("SET application_name = doomed; LISTEN other")).await;
    client.exchange(&listen).await;
    let doomed = "FROM pg_stat_activity WHERE application_name = 'doomed'";
    bench.run(&format!("SELECT pg_terminate_backend(pid) {doomed}")).await;
    proxy.arm(FaultKind::TerminateListener);
    assert_eq!(client.answer().await, real.answer().await);

    let (proxy, mut client) = bench.proxied().await;
    proxy.arm(FaultKind::RefuseSubscribe);
    let got = client.exchange(&listen).await;
    bench.database.stop().unwrap();
    std::fs::write(bench.database.data_folder().join("standby.signal"), "").unwrap();
    bench.database.start().unwrap();
    assert_eq!(got, direct(&bench.database).await.exchange(&listen).await);
}
