//! The example payments service, as processes on a database of their own.

#[path = "../../../examples/payments/main.rs"]
mod example;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use libtest_mimic::Trial;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio_postgres::Client;

use super::proxy::{Proxy, mentions};
use crate::postgres::scalar;
use crate::support::backend::{Backend, Server};
use crate::support::*;

/// Makes this program the example.
const CHILD: &str = "IDEMKEYS_TEST_PAYMENTS";

pub fn trials() -> Vec<Trial> {
    trials![[Need::Postgres];
        a_payment_is_in_the_ledger_once_wherever_the_server_is_killed,
        more_payments_at_once_than_connections_do_not_stall,
        it_authenticates_and_tells_sellers_apart,
        a_shutdown_finishes_the_payment_under_way,
    ]
}

pub fn serve_if_child() {
    if std::env::var_os(CHILD).is_some() {
        example::main().unwrap();
        std::process::exit(0);
    }
}

struct Service {
    process: Child,
    address: String,
}

impl Service {
    fn start(url: &str) -> Self {
        let mut process = Command::new(std::env::current_exe().unwrap())
            .envs([(CHILD, "1"), ("DATABASE_URL", url), ("ADDRESS", "127.0.0.1:0")])
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let said = tokio::task::block_in_place(|| lines.next()).expect("it should start").unwrap();
        Self { process, address: said.strip_prefix("listening on ").unwrap().to_owned() }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Gives the status and the body, or `None` if there was no answer.
async fn post(
    address: &str,
    token: &str,
    seller: u32,
    key: usize,
    body: &str,
) -> Option<(u16, String)> {
    let request = format!(
        "POST /sellers/{seller}/payments HTTP/1.1\r\nauthorization: Bearer {token}\r\n\
         idempotency-key: {key}\r\ncontent-type: application/json\r\nconnection: close\r\n\
         content-length: {}\r\n\r\n{body}",
        body.len()
    );
    let (mut socket, mut reply) = (TcpStream::connect(address).await.ok()?, String::new());
    socket.write_all(request.as_bytes()).await.ok()?;
    socket.read_to_string(&mut reply).await.ok()?;
    Some((reply.get(9..12)?.parse().ok()?, reply.split_once("\r\n\r\n")?.1.to_owned()))
}

/// Pays as many cents as the key's number. Like a good client, it retries where it is asked to.
async fn pay(address: &str, cents: usize) -> Option<String> {
    loop {
        match post(address, "secret", 1, cents, &format!(r#"{{"cents":{cents}}}"#)).await? {
            (201, receipt) => return Some(receipt),
            (409 | 503, _) => tokio::time::sleep(std::time::Duration::from_secs(1)).await,
            other => panic!("{other:?}"),
        }
    }
}

struct Bank {
    server: Server,
    database: String,
    service: Service,
    client: Client,
}

impl Bank {
    async fn open() -> Self {
        let (shared, database) = (Backend::Postgres.shared(), unique_name());
        shared.client().await.batch_execute(&format!("CREATE DATABASE {database}")).await.unwrap();
        let server =
            shared.at(format!("postgres://postgres@{}/{database}", shared.database.address()));
        let (service, client) = (Service::start(&server.url), server.client().await);
        client
            .batch_execute("INSERT INTO accounts VALUES ('ada', sha256('secret'))")
            .await
            .unwrap();
        Self { server, database, service, client }
    }

    /// The receipts that the ledger stands for, by amount.
    async fn ledger(&self) -> Vec<String> {
        let receipt = r#"format('{"cents":%s,"id":%s,"seller":"%s"}', cents, id, seller)"#;
        scalar(&self.client, &format!("SELECT array(SELECT {receipt} FROM ledger ORDER BY cents)"))
            .await
    }

    async fn until_blocked(&self, count: i64) {
        let blocked = "SELECT count(*) FROM pg_stat_activity \
                       WHERE datname = current_database() AND wait_event_type = 'Lock'";
        until(async || scalar::<i64>(&self.client, blocked).await == count).await;
    }
}

/// Lets `steps` flights of a transaction pass, and none from there on.
#[derive(Default)]
struct Trap {
    steps: Option<usize>,
    connection: Option<usize>,
    flights: Vec<Vec<u8>>,
}

async fn a_payment_is_in_the_ledger_once_wherever_the_server_is_killed() {
    let (bank, mut receipts, mut stood) = (Bank::open().await, Vec::new(), Vec::new());
    for step in 0.. {
        let (trap, sprung) = (Arc::new(Mutex::new(Trap::default())), Arc::new(Notify::new()));
        let (shared, spring) = (Arc::clone(&trap), Arc::clone(&sprung));
        let proxy = Proxy::start(bank.server.database.address(), move |number, flight| {
            let mut trap = shared.lock().unwrap();
            let Some(steps) = trap.steps else { return true };
            if mentions(flight, "BEGIN") {
                trap.connection.get_or_insert(number);
            }
            if trap.connection != Some(number) {
                return true;
            }
            trap.flights.push(flight.to_vec());
            if trap.flights.len() > steps {
                spring.notify_one();
            }
            trap.flights.len() <= steps
        });
        let doomed = Service::start(&proxy.await.url(&bank.database));
        trap.lock().unwrap().steps = Some(step);

        let (cents, address) = (step + 1, doomed.address.clone());
        let first = tokio::spawn(async move { pay(&address, cents).await });
        sprung.notified().await;
        // Two clients retry on another server, from before the kill until they have an answer.
        let retries = join_all([(); 2].map(|()| pay(&bank.service.address, cents)));
        let (retries, first) = tokio::join!(retries, async {
            drop(doomed);
            let is_over = format!("SELECT count(*) = {cents} FROM ledger");
            let committed: bool = scalar(&bank.client, &is_over).await;
            stood.push(committed);
            // In place of waiting a minute for the dead server's lease.
            let end_lease =
                "UPDATE idempotency_keys SET lease_expires_at = now() WHERE token IS NOT NULL";
            bank.client.batch_execute(end_lease).await.unwrap();
            first.await.unwrap()
        });
        receipts.push(retries[0].clone().unwrap());
        assert!(
            retries[0] == retries[1] && (first.is_none() || first == retries[0]),
            "step {step}"
        );
        assert_eq!(bank.ledger().await, receipts, "step {step}");

        // The last step is the first flight after the `COMMIT` and its reply.
        let flights = &trap.lock().unwrap().flights;
        if flights[..step].iter().filter(|flight| mentions(flight, "COMMIT")).count() == 2 {
            break;
        }
    }
    // `BEGIN`, two statements that are prepared and then run, and `COMMIT` make twelve flights.
    let lost = stood.iter().filter(|stood| !**stood).count();
    assert!(lost >= 11 && stood[lost..] == [true, true], "{stood:?}");
}

async fn more_payments_at_once_than_connections_do_not_stall() {
    let bank = Bank::open().await;
    let locker = bank.server.client().await;
    locker.batch_execute("BEGIN; LOCK TABLE ledger").await.unwrap();
    // Each payment is sent twice. The lock is held until handlers have all ten connections.
    let payments = join_all((2..202).map(|twice| pay(&bank.service.address, twice / 2)));
    let (mut receipts, ()) = tokio::join!(payments, async {
        bank.until_blocked(10).await;
        locker.batch_execute("COMMIT").await.unwrap();
    });
    receipts.dedup();
    let receipts: Option<Vec<_>> = receipts.into_iter().collect();
    assert_eq!(receipts.filter(|receipts| receipts.len() == 100), Some(bank.ledger().await));
}

async fn it_authenticates_and_tells_sellers_apart() {
    let migration = include_str!("../../../examples/payments/migrations/2_idempotency_keys.sql");
    for text in [migration, include_str!("../../../docs/backends.md")] {
        assert!(text.contains(idemkeys::sql::CREATE_TABLE));
    }
    let bank = Bank::open().await;
    for (token, seller, body, status) in [
        ("guess", 1, r#"{"cents":5}"#, 401),
        ("secret", 1, "{", 400),
        ("secret", 1, r#"{"cents":0}"#, 422),
        ("secret", 1, r#"{"cents":5,"note":"a"}"#, 201),
        ("secret", 1, r#"{"note":"a","cents":5}"#, 201),
        ("secret", 2, r#"{"cents":5,"note":"a"}"#, 422),
    ] {
        assert_eq!(
            post(&bank.service.address, token, seller, 1, body).await.unwrap().0,
            status,
            "{body}"
        );
    }
    assert_eq!(bank.ledger().await.len(), 1);
}

async fn a_shutdown_finishes_the_payment_under_way() {
    let mut bank = Bank::open().await;
    let locker = bank.server.client().await;
    locker.batch_execute("BEGIN; LOCK TABLE ledger").await.unwrap();
    // The client leaves, so only the library knows that there is still work to wait for.
    tokio::select! {
        _ = pay(&bank.service.address, 1) => panic!("the ledger is locked"),
        () = bank.until_blocked(1) => {}
    }
    let terminate = format!("kill -TERM {}", bank.service.process.id());
    assert!(Command::new("sh").args(["-c", &terminate]).status().unwrap().success());
    until(async || TcpStream::connect(&bank.service.address).await.is_err()).await;
    locker.batch_execute("COMMIT").await.unwrap();
    assert!(tokio::task::block_in_place(|| bank.service.process.wait()).unwrap().success());
    assert_eq!(bank.ledger().await.len(), 1);
}
