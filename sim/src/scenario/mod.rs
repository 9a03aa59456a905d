//! A scenario: a short story of requests and faults, which either world can play.

mod catalogue;
mod check;
mod expect;
mod file;
mod forbidden;
mod length;
mod load;
mod needs;
mod remedy;
mod send;
mod step;
#[cfg(test)]
mod tests;
mod warnings;

use std::borrow::Cow;
use std::time::Duration;

pub use catalogue::{built_in, select};
pub use expect::{Expect, Outcome};
pub use forbidden::Forbidden;
pub use length::Length;
pub use load::Load;
pub use needs::{Need, releasing_status};
use schemars::JsonSchema;
pub use send::Send;
use serde::{Deserialize, Serialize};
pub use step::{Answer, Finish, Heal, Plain, Plant, Reported, Step};

use crate::history::{Precision, Server, Settings, Setup, WorldKind};
use crate::profile::Profile;
use crate::terms::{Database, FaultKind, Notifier, Pair, Rule, ServerId, duration, named};

/// A story of requests and faults. `Steps` differs only while a file is being read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Scenario")]
#[non_exhaustive]
pub struct Scenario<Steps = Vec<Step>> {
    /// Its path under `scenarios/`, its file, or its seed.
    #[serde(skip)]
    pub name: String,
    /// What it shows, in a sentence.
    #[serde(default)]
    pub about: String,
    /// The rules that it is there to check. A run that never checks one of them is inconclusive.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Rule>,
    /// What it needs of a subject, beyond what its steps imply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Need>,
    /// Fails a run on a second run that the rules allow: on any, or on one with a listed cause.
    #[serde(default)]
    pub forbid_second_runs: Forbidden,
    /// The one store that it runs on. Both if left out.
    pub store: Option<Database>,
    /// The one notifier that it runs with. All three if left out.
    pub notifier: Option<Notifier>,
    /// The size of the fleet. If left out, 2 or the highest that a step names.
    pub servers: Option<ServerId>,
    /// What the servers are configured with.
    #[serde(default)]
    pub settings: Options,
    /// How far away the databases are: every round trip to them takes this much longer.
    #[serde(default, with = "duration::optional", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub latency: Option<Duration>,
    /// Set on a scenario that was drawn from a seed. Its faults need not have any effect.
    pub seed: Option<u64>,
    /// The simulation's tick. 1 ms if left out.
    #[serde(default, with = "duration::optional", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub tick: Option<Duration>,
    /// In the simulation, hosts step in a random order, and each message takes up to two ticks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub jitter: bool,
    /// What happens, in order.
    pub steps: Steps,
}

/// What the servers are configured with.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Options {
    /// How long a claim holds a key.
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub lease: Duration,
    /// How long a duplicate waits.
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub wait: Duration,
    /// How long a key lives.
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub ttl: Duration,
    /// Switches the reference's renewal on. Another subject needs `renews` in its profile.
    pub renew: bool,
    /// How the reference makes its notifier.
    pub connections: Connections,
    /// Has the handler's work committed with its record. A subject needs `exactly_once` in its profile.
    pub exactly_once: bool,
}

named! {
    /// The two ways to make a notifier.
    pub enum Connections {
        /// From an address: it heals itself.
        Address = "address",
        /// On connections that the server gives it: it never dials. Reference only.
        Given = "given",
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            lease: Duration::from_secs(60),
            wait: Duration::from_secs(10),
            ttl: Duration::from_secs(24 * 60 * 60),
            renew: false,
            connections: Connections::Address,
            exactly_once: false,
        }
    }
}

impl Scenario {
    /// The size of the fleet.
    pub fn fleet_size(&self) -> ServerId {
        let named = self.steps.iter().filter_map(Step::server);
        self.servers.unwrap_or_else(|| named.fold(2, ServerId::max))
    }

    /// Whether it applies a sustained load.
    pub fn has_load(&self) -> bool {
        self.steps.iter().any(|step| step.as_load().is_some())
    }

    /// Whether it sets a fault of a kind that `is_meant` picks.
    pub fn sets(&self, is_meant: impl Fn(FaultKind) -> bool) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Fault(fault) if is_meant(fault.kind)))
    }

    /// The precision of a run in a world that by itself has `precision`.
    pub fn precision(&self, precision: Precision) -> Precision {
        Precision { hop: precision.hop + self.latency.unwrap_or_default() / 2, ..precision }
    }

    /// The steps that a `prove` step for `waiter` at `index` plays again: those since the first
    /// request with the waiter's key was sent.
    pub fn trial(&self, index: usize, waiter: &str) -> Option<&[Step]> {
        let earlier = &self.steps[..index];
        let key =
            earlier.iter().filter_map(Step::as_send).find(|it| it.name == waiter)?.key.as_ref()?;
        let has_key = |step: &Step| step.as_send().is_some_and(|it| it.key.as_ref() == Some(key));
        Some(&earlier[earlier.iter().position(has_key)?..])
    }

    /// The profiles of `fleet`, as they hold under the scenario's settings.
    fn as_configured<'a>(&self, fleet: &'a [Profile]) -> Cow<'a, [Profile]> {
        match self.settings.exactly_once {
            true => fleet.iter().map(Profile::in_transactions).collect(),
            false => fleet.into(),
        }
    }

    /// The circumstances of a run in which the servers take the profiles of `fleet` in turn.
    pub fn setup(
        &self,
        fleet: &[Profile],
        pair: Pair,
        world: WorldKind,
        precision: Precision,
    ) -> Setup {
        let Options { lease, wait, ttl, renew, connections, exactly_once } = self.settings;
        let server = |profile: &Profile| {
            let mut behaviour = profile.behaviour.clone();
            behaviour.exactly_once = exactly_once;
            if profile.renews_on_request {
                behaviour.renews = renew;
            }
            if profile.is_reference && connections == Connections::Given {
                behaviour.relisten_within = None;
            }
            Server {
                subject: profile.name.clone(),
                is_reference: profile.is_reference,
                layout: profile.layout,
                behaviour,
                load: profile.load,
                known: profile.known.in_run(&self.name, pair),
            }
        };
        Setup {
            scenario: self.name.clone(),
            about: self.about.clone(),
            checks: self.checks.clone(),
            forbidden_second_runs: self.forbid_second_runs.causes(),
            generated: self.seed.is_some(),
            world,
            pair,
            settings: Settings { lease, wait, ttl },
            precision: self.precision(precision),
            servers: self
                .as_configured(fleet)
                .iter()
                .cycle()
                .take(self.fleet_size().into())
                .map(server)
                .collect(),
        }
    }
}
