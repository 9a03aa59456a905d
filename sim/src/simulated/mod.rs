//! The simulated world: turmoil hosts that run the code that ships, against wire-level databases.
//!
//! Each server is a host. One more host is the harness, which holds the clients, the handler, the
//! fault layer and the databases, so that the whole history is taken on one clock.

mod fleet;
mod host;
mod panics;
pub mod postgres;
mod socket;
mod switchboard;
pub mod valkey;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use self::fleet::Fleet;
use self::host::Host;
use crate::driver::{self, Stage};
use crate::history::{History, Precision, WorldKind};
use crate::scenario::Scenario;
use crate::subject::{Config, Implementation};
use crate::terms::Pair;

const HARNESS_HOST: &str = "harness";
const HTTP_PORT: u16 = 80;
const POSTGRES_PORT: u16 = 5432;
const VALKEY_PORT: u16 = 6379;
const SHARED_NAME: &str = "idempotency_keys";
const DEFAULT_TICK: Duration = Duration::from_millis(1);

/// The harness failed, so the run says nothing about its subject.
#[derive(Debug, thiserror::Error)]
#[error("the simulation of {scenario} on {pair} broke down: {cause}")]
pub struct Breakdown {
    scenario: String,
    pair: Pair,
    cause: String,
}

/// Plays `scenario` with every server running `implementation`. Equal arguments give equal
/// histories, in any process and on any thread.
pub fn play(
    scenario: &Scenario,
    pair: Pair,
    implementation: &Implementation,
) -> Result<History, Breakdown> {
    let panics = panics::Watch::start();
    let mut sim = network(scenario);
    let config = Config {
        pair,
        postgres_url: format!(
            "postgres://idemlab@{HARNESS_HOST}:{POSTGRES_PORT}/idemlab?sslmode=disable"
        ),
        valkey_url: format!("redis://{HARNESS_HOST}:{VALKEY_PORT}"),
        table: SHARED_NAME.to_owned(),
        prefix: SHARED_NAME.to_owned(),
        channel: SHARED_NAME.to_owned(),
        options: scenario.settings,
    };
    let new_host =
        |id| Host::new(id, scenario.seed.unwrap_or(0), config.clone(), implementation.clone());
    let hosts: Vec<Arc<Host>> = (1..=scenario.fleet_size()).map(new_host).collect();

    // The harness steps first in each tick, so it never sees an effect before its cause.
    let history = Rc::new(RefCell::new(None));
    let harness =
        harness(scenario.clone(), pair, implementation.clone(), hosts.clone(), history.clone());
    sim.client(HARNESS_HOST, harness);
    for host in &hosts {
        let software = host.clone();
        sim.host(host.name(), move || software.clone().boot());
        sim.set_link_latency(HARNESS_HOST, host.name(), latency(scenario, host.id));
    }

    let broke = |cause: String| Breakdown { scenario: scenario.name.clone(), pair, cause };
    loop {
        sim.step().map_err(|error| broke(error.to_string()))?;
        if let Some(message) = panics.blame(&hosts) {
            return Err(broke(format!("the harness panicked: {message}")));
        }
        if let Some(history) = history.take() {
            return Ok(history);
        }
        for host in hosts.iter().filter(|host| host.take_kill_order()) {
            sim.bounce(host.name());
        }
    }
}

/// A turmoil network with no hosts yet, set up as for `scenario`.
pub fn network(scenario: &Scenario) -> turmoil::Sim<'static> {
    turmoil::Builder::new()
        .epoch(SystemTime::UNIX_EPOCH)
        .rng_seed(scenario.seed.unwrap_or(0))
        .tick_duration(scenario.tick.unwrap_or(DEFAULT_TICK))
        .min_message_latency(Duration::ZERO)
        .max_message_latency(Duration::ZERO)
        // The driver bounds every wait itself.
        .simulation_duration(Duration::MAX)
        // turmoil panics when a backlog or the ports run out.
        .tcp_capacity(1 << 16)
        .ephemeral_ports(10_000..=u16::MAX)
        .build()
}

/// A seed puts some servers a tick further away. Latency is the same for every message of a link,
/// so that a notifier's traffic shifts no other message, and twin runs can be compared.
fn latency(scenario: &Scenario, server: u8) -> Duration {
    let is_far = scenario.seed.is_some_and(|seed| (seed >> server) % 4 == 3);
    scenario.tick.unwrap_or(DEFAULT_TICK) * u32::from(is_far)
}

async fn harness(
    scenario: Scenario,
    pair: Pair,
    implementation: Implementation,
    hosts: Vec<Arc<Host>>,
    history: Rc<RefCell<Option<History>>>,
) -> turmoil::Result {
    // A message takes a tick at most, and tokio rounds a timer up to the next millisecond.
    let grain = scenario.tick.unwrap_or(DEFAULT_TICK) + Duration::from_millis(1);
    let precision = Precision { hop: grain, clock: grain };
    let setup = scenario.setup(&[implementation.profile], pair, WorldKind::Simulated, precision);
    let stage = Stage::new(pair);
    let fleet = Fleet::start(stage.clone(), hosts).await?;
    history.replace(Some(driver::play(&scenario, setup, &stage, fleet, "s").await?));
    Ok(())
}
