//! The jobs on which this code is compared with release 1, as a program that takes them on
//! standard input. It is built against each of the two, so it uses only what both have.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use http::{HeaderMap, HeaderValue, StatusCode};
use idemkeys::postgres::{self, PostgresStore};
use idemkeys::valkey::{self, ValkeyStore};
use idemkeys::{Ending, Fingerprint, IdempotencyKeys, Identity, Outcome, StoredResponse};
use idemlab::history::What;
use idemlab::report::Report;
use idemlab::scenario::Scenario;
use idemlab::search::{Target, pair_of_seed};
use idemlab::terms::Pair;
use serde::Deserialize;
use serde_json::{Value, json};

/// One line of input. Each is answered with one line of JSON, in which times are in seconds.
#[derive(Deserialize)]
enum Job {
    /// Claims and completes each key in turn, in the store at `url`. Gives the time of each.
    LoneCaller { url: String, identities: Vec<[u8; 32]> },
    /// Gives the text of a seed's scenario.
    Generate { seed: u64 },
    /// Simulates, judges and tallies a seed's scenario. Gives the time, the simulated time and the
    /// number of requests.
    Simulate { seed: u64, scenario: String },
    /// Runs as many hosts and ticks of turmoil, in which nothing happens. Gives the time.
    Idle { scenario: String, length: f64 },
}

pub fn main() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut libraries = HashMap::new();
    for line in std::io::stdin().lines() {
        let answer: Value = match serde_json::from_str(&line.unwrap()).unwrap() {
            Job::LoneCaller { url, identities } => {
                let keys: &mut IdempotencyKeys =
                    libraries.entry(url).or_insert_with_key(|url| runtime.block_on(library(url)));
                let caller = runtime.spawn(lone_caller(keys.clone(), identities));
                json!(runtime.block_on(caller).unwrap())
            }
            Job::Generate { seed } => {
                json!(Target::reference().generate(seed, pair_of(seed)).to_toml())
            }
            Job::Simulate { seed, scenario } => json!(simulate(seed, &scenario)),
            Job::Idle { scenario, length } => json!(idle(&scenario, length)),
        };
        println!("{answer}");
    }
}

async fn library(url: &str) -> IdempotencyKeys {
    let builder = if url.starts_with("postgres") {
        let address = postgres::Address::parse(url).unwrap();
        let store = PostgresStore::builder().connect(address).unwrap();
        store.create_table().await.unwrap();
        IdempotencyKeys::builder(store)
    } else {
        let address = valkey::Address::parse(url).unwrap();
        IdempotencyKeys::builder(ValkeyStore::builder().connect(address).unwrap())
    };
    builder.build().unwrap()
}

async fn lone_caller(keys: IdempotencyKeys, identities: Vec<[u8; 32]>) -> Vec<f64> {
    let json = (http::header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let body = r#"{"id":"ch_0001","amount":1200,"currency":"eur"}"#;
    let response =
        StoredResponse::new(StatusCode::CREATED, &HeaderMap::from_iter([json]), body).unwrap();
    let mut times = Vec::new();
    for identity in identities.into_iter().map(Identity::from_bytes) {
        let began = Instant::now();
        let outcome = keys.begin(identity, Fingerprint::from_bytes([7; 32])).await.unwrap();
        let Outcome::Run(attempt) = outcome else { panic!("a new key gave {outcome:?}") };
        assert_eq!(attempt.complete(response.clone()).await.unwrap(), Ending::Completed);
        times.push(began.elapsed().as_secs_f64());
    }
    times
}

fn pair_of(seed: u64) -> Pair {
    pair_of_seed(seed, &Vec::from_iter(Pair::all()))
}

/// It runs on one thread and never waits, so its time is CPU time.
fn simulate(seed: u64, text: &str) -> [f64; 3] {
    let scenario = Scenario::parse("seed", text).unwrap();
    let began = Instant::now();
    let run = Target::reference().run(&scenario, pair_of(seed), &[]).unwrap();
    let events = &run.history.events;
    let requests = events.iter().filter(|event| matches!(event.what, What::Sent { .. })).count();
    let length = events.last().unwrap().at;
    Report::new("sim").add(run);
    [began.elapsed().as_secs_f64(), length.as_secs_f64(), requests as f64]
}

fn idle(text: &str, length: f64) -> f64 {
    let scenario = Scenario::parse("seed", text).unwrap();
    let began = Instant::now();
    let mut sim = idemlab::simulated::network(&scenario);
    for server in 0..scenario.fleet_size() {
        sim.host(format!("server-{server}"), std::future::pending);
    }
    sim.client("harness", async move {
        tokio::time::sleep(Duration::from_secs_f64(length)).await;
        Ok(())
    });
    sim.run().unwrap();
    drop(sim);
    began.elapsed().as_secs_f64()
}
