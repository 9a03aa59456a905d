//! Completing inside the caller's transaction.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use idemkeys::postgres::{Address, PostgresStore};
use idemkeys::{Claim, ErrorKind, IdempotencyKeys, Identity, Outcome, StoredResponse};
use libtest_mimic::Trial;
use tokio_postgres::{Client, IsolationLevel, NoTls};

use super::scalar;
use crate::support::backend::{Backend, PATIENT, Server};
use crate::support::relay::Relay;
use crate::support::*;

/// Makes this program a server for one request: its port, table, identity and step to stop at.
const CHILD: &str = "IDEMKEYS_TEST_CHILD";

pub fn trials() -> Vec<Trial> {
    trials![[Need::Postgres];
        the_work_happens_once_wherever_the_server_is_killed,
        the_announcement_follows_the_commit,
        a_holder_that_was_taken_over_rolls_back,
        a_commit_that_is_refused_frees_the_key,
    ]
}

struct Shop {
    server: Server,
    table: String,
    store: PostgresStore,
    client: Client,
}

impl Shop {
    async fn open() -> Self {
        let (server, table) = (Backend::Postgres.shared(), unique_name());
        let (store, client) = (server.postgres_store(&table).await, server.client().await);
        client
            .batch_execute(&format!("CREATE TABLE {table}_orders (identity text, worker text)"))
            .await
            .unwrap();
        Self { server, table, store, client }
    }

    async fn workers(&self, identity: Identity) -> Vec<String> {
        scalar(
            &self.client,
            &format!(
                "SELECT array(SELECT worker FROM {}_orders WHERE identity = '{identity}')",
                self.table
            ),
        )
        .await
    }
}

fn engine(store: &PostgresStore, lease: Duration) -> idemkeys::Builder {
    IdempotencyKeys::builder(store.clone()).lease(lease).wait(HANG).store_deadline(HANG)
}

fn order(table: &str, identity: Identity, worker: &str) -> String {
    format!("INSERT INTO {table}_orders VALUES ('{identity}', '{worker}')")
}

/// One request from start to answer.
async fn serve(
    store: &PostgresStore,
    client: &mut Client,
    table: &str,
    identity: Identity,
    worker: &str,
) -> StoredResponse {
    let keys = engine(store, HOUR).build().unwrap();
    match keys.begin(identity, REQUEST).await.unwrap() {
        Outcome::Run(attempt) => {
            let transaction = client.transaction().await.unwrap();
            transaction.batch_execute(&order(table, identity, worker)).await.unwrap();
            store.commit(attempt, transaction, &response(worker)).await.unwrap();
            response(worker)
        }
        Outcome::Replay(stored) => stored,
        other => panic!("{other:?}"),
    }
}

/// A step is a flight of bytes to or from Postgres. At the chosen one, which is not passed on, the
/// child says so and stands still.
pub fn serve_if_child() {
    let Ok(arguments) = std::env::var(CHILD) else { return };
    let [port, table, identity, step] = arguments.split(' ').collect::<Vec<_>>()[..] else {
        panic!("{arguments}")
    };
    let (url, relay) = (
        format!("postgres://postgres@127.0.0.1:{port}/postgres?sslmode=disable"),
        Relay::default(),
    );
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let store = PostgresStore::builder()
            .table(table)
            .connect(Address::parse(&url).unwrap().dialer(relay.clone()))
            .unwrap();
        store.create_table().await.unwrap();
        let stream = relay.open(format!("127.0.0.1:{port}").parse().unwrap()).await.unwrap();
        let (mut client, connection) = url
            .parse::<tokio_postgres::Config>()
            .unwrap()
            .connect_raw(stream, NoTls)
            .await
            .unwrap();
        tokio::spawn(connection);

        let steps_left = AtomicUsize::new(step.parse().unwrap());
        relay.watch(move |_| {
            if steps_left.fetch_sub(1, Ordering::SeqCst) == 0 {
                println!("stopped");
                std::thread::sleep(HANG);
                std::process::exit(1);
            }
        });
        serve(&store, &mut client, table, Identity::from_hex(identity).unwrap(), "child").await;
    });
    println!("answered");
    std::process::exit(0);
}

async fn the_work_happens_once_wherever_the_server_is_killed() {
    let shop = Shop::open().await;
    let (mut client, mut workers) = (shop.server.client().await, Vec::new());
    for step in 0.. {
        let identity = new_identity();
        let arguments = format!("{} {} {identity} {step}", shop.server.database.port(), shop.table);
        let mut child = Command::new(std::env::current_exe().unwrap())
            .env(CHILD, arguments)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let said = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
        let end_lease =
            format!("UPDATE {} SET lease_expires_at = now() WHERE token IS NOT NULL", shop.table);
        shop.client.batch_execute(&end_lease).await.unwrap();

        let answer = serve(&shop.store, &mut client, &shop.table, identity, "retry").await;
        let [worker] = &shop.workers(identity).await[..] else {
            panic!("step {step}: the work was not done exactly once")
        };
        assert_eq!(answer, response(worker), "step {step}");
        if said == "answered" {
            break;
        }
        workers.push(worker.clone());
    }
    // The claim, BEGIN, the work, the completion and COMMIT each have a request and a reply, and
    // only a kill at the last of those leaves the child's work standing.
    assert_eq!(workers.pop().as_deref(), Some("child"));
    assert!(workers.len() >= 9 && workers.iter().all(|worker| worker == "retry"), "{workers:?}");
}

async fn the_announcement_follows_the_commit() {
    let (shop, identity) = (Shop::open().await, new_identity());
    let (mut client, gate) = (shop.server.client().await, shop.server.database.port());
    let notifier = shop.server.notifier(&shop.table, PATIENT).await;
    let heard = Heard::on(&*notifier);
    let keys = engine(&shop.store, HOUR).notifier(notifier.clone()).build().unwrap();
    // A deferred trigger holds the commit for as long as the test holds a lock.
    let table = &shop.table;
    let hold_commits = format!(
        "CREATE FUNCTION {table}() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock({gate}); RETURN NULL; END'; \
         CREATE CONSTRAINT TRIGGER gate AFTER UPDATE ON {table} INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION {table}(); \
         SELECT pg_advisory_lock({gate})"
    );
    shop.client.batch_execute(&hold_commits).await.unwrap();

    let (attempt, transaction, done) =
        (run(&keys, identity).await, client.transaction().await.unwrap(), response("done"));
    let (committed, ()) = tokio::join!(shop.store.commit(attempt, transaction, &done), async {
        let held = format!(
            "SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND objid = {gate} AND NOT granted)"
        );
        until(async || scalar(&shop.client, &held).await).await;
        heard.hears(&*notifier).await;
        assert!(!heard.has(identity));
        assert_eq!(poll(&shop.store, identity).await, Claim::Running(REQUEST));
        shop.client.batch_execute("SELECT pg_advisory_unlock_all()").await.unwrap();
    });
    committed.unwrap();
    until(async || heard.has(identity)).await;
    assert_eq!(poll(&shop.store, identity).await, Claim::Completed(REQUEST, done));
}

async fn a_holder_that_was_taken_over_rolls_back() {
    let (shop, identity) = (Shop::open().await, new_identity());
    let (mut slow, mut quick) = (shop.server.client().await, shop.server.client().await);
    let keys = engine(&shop.store, Duration::from_millis(1)).build().unwrap();
    let (attempt, transaction) = (run(&keys, identity).await, slow.transaction().await.unwrap());
    transaction.batch_execute(&order(&shop.table, identity, "slow")).await.unwrap();

    serve(&shop.store, &mut quick, &shop.table, identity, "quick").await;
    let error = shop.store.commit(attempt, transaction, &response("slow")).await.unwrap_err();
    assert_eq!((error.kind(), keys.stats().lost_leases), (ErrorKind::LeaseLost, 1));
    // Had the transaction been left open, this would commit it.
    slow.batch_execute("COMMIT").await.unwrap();
    assert_eq!(shop.workers(identity).await, ["quick"]);
}

async fn a_commit_that_is_refused_frees_the_key() {
    let shop = Shop::open().await;
    let (mut client, keys) =
        (shop.server.client().await, engine(&shop.store, HOUR).build().unwrap());
    for cause in ["40001", "25P02"] {
        let identity = new_identity();
        let attempt = run(&keys, identity).await;
        let transaction = client
            .build_transaction()
            .isolation_level(IsolationLevel::RepeatableRead)
            .start()
            .await
            .unwrap();
        transaction.batch_execute(&order(&shop.table, identity, "first")).await.unwrap();
        match cause {
            "40001" => assert!(attempt.renew().await.unwrap()),
            _ => drop(transaction.batch_execute("SELECT 1/0").await.unwrap_err()),
        }
        let error = shop.store.commit(attempt, transaction, &response("first")).await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::CompleteFailed && format!("{error:#}").contains(cause),
            "{error:#}"
        );
        assert_eq!(poll(&shop.store, identity).await, Claim::Claimed);
        assert!(shop.workers(identity).await.is_empty());
    }
}
