//! The simulated world: turmoil hosts that run the code that ships, against wire-level databases.
//!
//! Each server is a host. One more host is the harness, which holds the clients, the handler, the
//! fault layer and the databases, so that the whole history is taken on one clock.

mod choice;
mod fleet;
mod host;
mod panics;
pub mod postgres;
#[cfg(feature = "real-postgres")]
mod real_postgres;
mod socket;
mod switchboard;
pub mod valkey;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use self::choice::Postgres;
use self::fleet::Fleet;
use self::host::Host;
#[cfg(feature = "real-postgres")]
pub use self::real_postgres::{RealPostgres, RealPostgresError};
use crate::driver::{self, Stage};
use crate::history::{History, Precision, Setup};
use crate::profile::Layout;
use crate::scenario::Scenario;
use crate::subject::{Config, Implementation, InMemory, tables};
use crate::terms::Pair;

const HARNESS_HOST: &str = "harness";
const HTTP_PORT: u16 = 80;
const POSTGRES_PORT: u16 = 5432;
const VALKEY_PORT: u16 = 6379;
const SHARED_NAME: &str = "idempotency_keys";
const DEFAULT_TICK: Duration = Duration::from_millis(1);

/// The harness failed, so the run says nothing about its subject.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Breakdown(String);

impl Breakdown {
    /// The harness panicked, and the panic's message has been printed.
    pub fn panicked() -> Self {
        Self("the harness panicked, which is a bug in idemlab".to_owned())
    }
}

/// [`play_on`] the model of Postgres.
pub fn play(
    scenario: &Scenario,
    pair: Pair,
    implementation: &Implementation,
) -> Result<History, Breakdown> {
    play_on(&Postgres::Model, scenario, pair, implementation)
}

/// Plays `scenario` with every server running `implementation`. Equal arguments give equal
/// histories, in any process and on any thread.
pub fn play_on(
    postgres: &Postgres,
    scenario: &Scenario,
    pair: Pair,
    implementation: &Implementation,
) -> Result<History, Breakdown> {
    simulate(postgres, scenario, pair, implementation, true)
}

/// The same events, with no transcript, which is quicker.
pub fn play_without_transcript(
    postgres: &Postgres,
    scenario: &Scenario,
    pair: Pair,
    implementation: &Implementation,
) -> Result<History, Breakdown> {
    simulate(postgres, scenario, pair, implementation, false)
}

fn simulate(
    postgres: &Postgres,
    scenario: &Scenario,
    pair: Pair,
    implementation: &Implementation,
    transcribes: bool,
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
        work_table: tables::work_table(SHARED_NAME),
        options: scenario.settings,
    };
    let broke = |cause: String| {
        Breakdown(format!("the simulation of {} on {pair} broke down: {cause}", scenario.name))
    };
    let profile = &implementation.profile;
    let server = postgres.server(scenario, &config, profile.layout).map_err(broke)?;
    // tokio rounds a timer up to the next millisecond.
    let grain = longest_latency(scenario) + Duration::from_millis(1);
    let precision = Precision { hop: grain + server.commit_time() / 2, clock: grain };
    let setup = scenario.setup(std::slice::from_ref(profile), pair, postgres.world(), precision);
    let new_host =
        |id| Host::new(id, scenario.seed.unwrap_or(0), config.clone(), implementation.clone());
    let hosts: Vec<Arc<Host>> = (1..=scenario.fleet_size()).map(new_host).collect();

    // Without jitter the harness steps first in each tick, so it sees nothing ahead of its time.
    let history = Rc::new(RefCell::new(None));
    let harness = harness(
        scenario.clone(),
        setup,
        server.clone(),
        implementation.in_memory.clone(),
        hosts.clone(),
        transcribes,
        history.clone(),
    );
    sim.client(HARNESS_HOST, harness);
    for host in &hosts {
        let software = host.clone();
        sim.host(host.name(), move || software.clone().boot());
        if !scenario.jitter {
            sim.set_link_latency(HARNESS_HOST, host.name(), latency(scenario, host.id));
        }
    }

    loop {
        sim.step().map_err(|error| broke(error.to_string()))?;
        if let Some(message) = panics.blame(&hosts) {
            return Err(broke(format!("the harness panicked: {message}")));
        }
        if let Some(failure) = server.failure() {
            return Err(broke(failure));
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
    let mut builder = turmoil::Builder::new();
    builder
        .epoch(SystemTime::UNIX_EPOCH)
        .rng_seed(scenario.seed.unwrap_or(0))
        .tick_duration(scenario.tick.unwrap_or(DEFAULT_TICK))
        .min_message_latency(Duration::ZERO)
        .max_message_latency(Duration::ZERO)
        // The driver bounds every wait itself.
        .simulation_duration(Duration::MAX)
        // turmoil panics when a backlog or the ports run out.
        .tcp_capacity(1 << 16)
        .ephemeral_ports(10_000..=u16::MAX);
    if scenario.jitter {
        builder.enable_random_order().max_message_latency(longest_latency(scenario));
    }
    let sim = builder.build();
    // Latencies are exponential. At this rate about a third of them are over half the longest.
    sim.set_message_latency_curve(2.0);
    sim
}

/// This also bounds how early a server's timer can seem. A host that steps after another gets its
/// messages up to a tick ahead of their time, and with jitter that can happen both ways.
fn longest_latency(scenario: &Scenario) -> Duration {
    scenario.tick.unwrap_or(DEFAULT_TICK) * if scenario.jitter { 2 } else { 1 }
}

/// A seed puts some servers a tick further away. Latency is the same for every message of a link,
/// so that a notifier's traffic shifts no other message, and twin runs can be compared.
fn latency(scenario: &Scenario, server: u8) -> Duration {
    let is_far = scenario.seed.is_some_and(|seed| (seed >> server) % 4 == 3);
    scenario.tick.unwrap_or(DEFAULT_TICK) * u32::from(is_far)
}

async fn harness(
    scenario: Scenario,
    setup: Setup,
    postgres: choice::Server,
    in_memory: InMemory,
    hosts: Vec<Arc<Host>>,
    transcribes: bool,
    history: Rc<RefCell<Option<History>>>,
) -> turmoil::Result {
    let stage = Stage::new(setup.pair);
    if !transcribes {
        stage.faults.keep_no_transcript();
    }
    let has_own_layout = setup.server(1).layout == Layout::Own;
    if has_own_layout {
        stage.faults.search_for_keys();
    }
    // Keys that are searched for need a text that a statement would not hold by chance.
    let key_suffix = if has_own_layout { "s1m" } else { "s" };
    let valkey = valkey::Server::hosting(&in_memory);
    let fleet = Fleet::start(stage.clone(), hosts, postgres, valkey).await?;
    history.replace(Some(driver::play(&scenario, setup, &stage, fleet, key_suffix).await?));
    Ok(())
}
