//! The simulated Postgres answers as a real one does, message for message.

pub mod client;
mod lock;
mod requests;

use std::collections::BTreeSet;
use std::time::Duration;

use idemlab::live::databases::{Database, Kind, Options};
use idemlab::simulated::postgres::Server;
use libtest_mimic::Trial;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use self::client::{Client, Flight, NAME, bytea, int8, sql, text};
use crate::link::Link;
use crate::trial::{assert_all_seen, block_on, block_on_paused, needing, plain, seeds};

const REQUESTS_PER_SEED: usize = 300;

pub fn trials() -> Vec<Trial> {
    let real = |name, test: fn()| needing(Kind::Postgres, name, test);
    vec![
        real("postgres::seeded_requests_get_the_same_answers", || block_on(seeded_requests())),
        real("postgres::a_restart_looks_the_same", || block_on(restart())),
        real("postgres::a_statement_waits_for_a_lock_until_it_is_cancelled", || {
            block_on(lock::cancelled())
        }),
        plain("postgres::altered_sql_is_refused", || block_on(altered_sql())),
        plain("postgres::a_lease_and_a_key_end_on_the_dot", || block_on_paused(exact_ends())),
    ]
}

/// A session on each server.
struct Twins {
    real: Client,
    simulated: Client,
}

impl Twins {
    async fn open(database: &Database, server: &Server) -> Self {
        let real = Client::open(Link::real(database).await).await;
        Self { real, simulated: Client::open(Client::link_to(server)).await }
    }

    async fn agree_on(&mut self, flight: &Flight, place: &str) -> Vec<String> {
        let real = self.real.exchange(flight).await;
        assert_eq!(self.simulated.exchange(flight).await, real, "{place}: {flight:?}");
        real
    }

    /// After a round trip a session has heard all that was committed before, at no set point in it.
    async fn agree_on_notifications(&mut self, place: &str) {
        let heard = async |client: &mut Client| {
            let mut lines = client.exchange(&Flight::query("SELECT 1")).await;
            lines.retain(|line| line.starts_with("Heard"));
            lines
        };
        assert_eq!(heard(&mut self.simulated).await, heard(&mut self.real).await, "{place}");
    }
}

async fn seeded_requests() {
    let database = Options::new(Kind::Postgres).launch().unwrap();
    let mut answers = BTreeSet::new();
    for seed in seeds() {
        play_seed(&database, seed, &mut answers).await;
    }
    let rows = [r"Row \x01|NULL", "Row f|", "set-cookie", "Heard keys one", "Heard ccc"];
    let tags = ["UPDATE 0", "UPDATE 1", "DELETE 0", "DELETE 1", "CREATE TABLE", "EmptyQuery"];
    let codes = ["22021", "22023", "22P02", "22P05", "26000", "42P01", "42P05"];
    assert_all_seen(&answers, &[&rows[..], &tags, &codes].concat());
}

async fn play_seed(database: &Database, seed: u64, answers: &mut BTreeSet<String>) {
    let (server, mut random) = (Server::new(NAME), ChaCha8Rng::seed_from_u64(seed));
    let mut sessions = [Twins::open(database, &server).await, Twins::open(database, &server).await];
    let afresh = format!("DROP TABLE IF EXISTS {NAME}; {}", sql!("create_table"));
    sessions[0].real.exchange(&Flight::query(&afresh)).await;
    for step in 0..REQUESTS_PER_SEED {
        let (place, actor) = (format!("seed {seed}, step {step}"), random.random_range(0..2));
        for flight in requests::draw(&mut random) {
            answers.extend(sessions[actor].agree_on(&flight, &place).await);
        }
        sessions[1 - actor].agree_on_notifications(&place).await;
    }
}

fn claim(token: &str, fingerprint: &str) -> Flight {
    let parameters =
        [bytea("identity"), bytea(fingerprint), text(token), int8(600_000), int8(3_600_000)];
    Flight::unnamed(sql!("claim"), &parameters)
}

fn won(answer: &[String]) -> bool {
    answer.iter().any(|line| line.starts_with(r"Row \x01"))
}

async fn restart() {
    let (database, server) = (Options::new(Kind::Postgres).launch().unwrap(), Server::new(NAME));
    let mut before = Twins::open(&database, &server).await;
    before.agree_on(&Flight::query(sql!("create_table")), "before").await;
    assert!(won(&before.agree_on(&claim("first", "same"), "before").await));

    database.stop().unwrap();
    server.stop();
    assert_eq!(before.simulated.answer().await, before.real.answer().await);
    let mut refused = Client::link_to(&server);
    assert_eq!(refused.receive(idemlab::wire::postgres::BackendFrame::split).await, None);
    assert_eq!(server.connections(), 0);

    database.start().unwrap();
    server.start();
    let mut after = Twins::open(&database, &server).await;
    assert!(!won(&after.agree_on(&claim("second", "same"), "after").await));
}

async fn altered_sql() {
    let mut client = Client::open(Client::link_to(&Server::new(NAME))).await;
    let unfenced = sql!("release").replace("token = $2", "$2 = $2");
    let two_tables = sql!("delete_expired").replacen(NAME, "other", 1);
    for flight in [
        Flight::unnamed(&unfenced, &[bytea("identity"), text("token")]),
        Flight::unnamed(&two_tables, &[bytea(""), int8(1)]),
        Flight::unnamed(sql!("release"), &[text("identity"), text("token")]),
        Flight::query("BEGIN"),
    ] {
        let answer = client.exchange(&flight).await;
        assert!(answer[0].contains("the simulated Postgres refuses"), "{answer:?}");
        assert_eq!(answer[1..], ["ReadyForQuery(Idle)"]);
    }
}

async fn exact_ends() {
    let mut client = Client::open(Client::link_to(&Server::new(NAME))).await;
    assert!(won(&client.exchange(&claim("first", "same")).await));
    for (span_ms, rival) in
        [(600_000, claim("second", "same")), (3_600_000, claim("third", "other"))]
    {
        let start = tokio::time::Instant::now();
        for (after_ms, wins) in [(span_ms - 1, false), (span_ms, true)] {
            tokio::time::advance(Duration::from_millis(after_ms) - start.elapsed()).await;
            assert_eq!(won(&client.exchange(&rival).await), wins, "after {after_ms} ms");
        }
    }
}
