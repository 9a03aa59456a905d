//! Each part passes as it is, and fails with one bug.

use idemlab::testing::{Database, Failure, Simulation};
use own_code::Connector;
use own_code::service::{Orders, SAVE, SCHEMA};
use own_code::store::{CLAIM, LeaseKeyStore};

fn store_with(claim: String) -> Simulation {
    Simulation::engine().store(Database::Valkey, move |server| {
        let connector = Connector::new(move || server.connect(Database::Valkey));
        std::future::ready(Ok(LeaseKeyStore::new(connector, &claim)))
    })
}

#[test]
fn the_store_keeps_the_rules() {
    store_with(CLAIM.to_owned()).seeds(20).check();
}

#[test]
fn a_store_whose_takeover_ignores_the_fingerprint_fails() {
    let claim = CLAIM.replace("request ~= ARGV[1] or ", "");
    // With no scenarios, it takes a seed to find it.
    assert_short("mismatch", store_with(claim).scenarios(&[]).try_check().unwrap_err());
}

const PROFILE: &str = r#"
    [behaviour]
    in_flight = "reject"
    on_throw = "store"
    releases = []
    key_syntax = "opaque"
"#;

fn service_with(save: String) -> Simulation {
    let simulation = Simulation::service(Database::Postgres, move |server| {
        let (dialer, save) = (server.clone(), save.clone());
        async move {
            let orders = Orders {
                connector: Connector::new(move || dialer.connect(Database::Postgres)),
                config: server.url(Database::Postgres).parse()?,
                lease: server.lease(),
                ttl: server.ttl(),
                work: Box::new(move |headers| Box::pin(server.handle(headers))),
                save,
                idle: Default::default(),
            };
            Ok(orders.into_router())
        }
    });
    simulation.migrations(SCHEMA).profile(PROFILE)
}

#[test]
fn the_service_keeps_the_rules() {
    service_with(SAVE.to_owned()).seeds(10).check();
}

#[test]
fn a_service_that_saves_for_a_stale_attempt_fails() {
    let save = SAVE.replace(" AND attempt = $3::uuid", "");
    assert_short("fencing", service_with(save).scenarios(&["leases"]).try_check().unwrap_err());
}

fn assert_short(rule: &str, failure: Failure) {
    println!("{failure}");
    assert_eq!(failure.rule(), Some(rule));
    let steps = failure.scenario().unwrap().lines().filter(|line| line.starts_with("  {"));
    assert!((2..=15).contains(&steps.count()));
}
