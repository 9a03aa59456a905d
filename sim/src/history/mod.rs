//! Everything that the harness saw in one run. The judge needs nothing else.

mod event;
mod file;
mod message;
mod recorder;
mod transcript;

use std::collections::BTreeMap;
use std::time::Duration;

pub use event::{About, CallId, Event, Fate, FaultId, RequestId, RunId, What};
pub use file::FORMAT;
pub use message::{Expectation, Octets, Record, Request, Response};
pub use recorder::Recorder;
use serde::{Deserialize, Serialize};
pub use transcript::{Statement, Transcript};

use crate::profile::{Behaviour, Layout, LoadLimits};
use crate::terms::{Pair, Rule, SecondRunCause, ServerId, duration, named};

/// One run: what was set up, and what happened.
#[derive(Clone, Debug, PartialEq)]
pub struct History {
    /// What was set up.
    pub setup: Setup,
    /// What happened, in order.
    pub events: Vec<Event>,
    /// What the servers said to their databases at those events.
    pub transcript: Transcript,
}

named! {
    /// Where a run took place.
    pub enum WorldKind {
        /// In turmoil, on simulated time.
        Simulated = "simulated",
        /// The same, with a real Postgres in step with that time.
        SimulatedOnRealPostgres = "simulated-on-real-postgres",
        /// With real processes and databases.
        Live = "live",
    }
}

/// The circumstances of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    /// The scenario's name.
    pub scenario: String,
    /// What the scenario shows, in a sentence.
    pub about: String,
    /// The rules that the scenario is there to check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Rule>,
    /// The causes for which the scenario forbids a second run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub forbidden_second_runs: Vec<SecondRunCause>,
    /// Whether the scenario was drawn from a seed, so that its faults need not take effect.
    pub generated: bool,
    /// Where it ran.
    pub world: WorldKind,
    /// The store and the notifier.
    #[serde(flatten)]
    pub pair: Pair,
    /// What every server was configured with.
    pub settings: Settings,
    /// How exact the times in this history are.
    pub precision: Precision,
    /// Server 1, server 2, and so on. All were serving when the run began.
    pub servers: Vec<Server>,
}

impl Setup {
    /// The server with this id. The harness's own records follow the first server's choices.
    pub fn server(&self, id: ServerId) -> &Server {
        &self.servers[usize::from(id.saturating_sub(1))]
    }
}

/// The durations that a subject is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// How long a claim holds a key.
    #[serde(with = "duration")]
    pub lease: Duration,
    /// How long a duplicate waits.
    #[serde(with = "duration")]
    pub wait: Duration,
    /// How long a key lives.
    #[serde(with = "duration")]
    pub ttl: Duration,
}

/// The bounds that timing rules count with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Precision {
    /// The longest that one undisturbed message takes to or from a server, handling included.
    /// Clients, the handler and the fault layer all sit with the harness, one hop from each server.
    #[serde(with = "duration")]
    pub hop: Duration,
    /// How far a server's timer or the store's clock can be off from the history's clock.
    #[serde(with = "duration")]
    pub clock: Duration,
}

/// One server of the fleet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Server {
    /// The name in its profile.
    pub subject: String,
    /// Whether it has the reference's controls and reports. The judge does not ask.
    pub is_reference: bool,
    /// Whose format its records have.
    pub layout: Layout,
    /// Its lawful choices in this run.
    pub behaviour: Behaviour,
    /// What it promises under load and in outages.
    #[serde(default)]
    pub load: LoadLimits,
    /// The rules that it is known to break, each with the reason.
    pub known: BTreeMap<Rule, String>,
}
