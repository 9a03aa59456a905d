//! The harness's own work: simulating a seed, and judging a history.

use std::time::Duration;

use idemlab::history::{History, What};
use idemlab::report::Report;
use idemlab::search::{Target, generate_soak, pair_of_seed};
use idemlab::simulated;
use idemlab::terms::{Database, Notifier, Pair};

/// What one seed of the default sweep came to.
#[derive(Clone, Copy)]
pub struct Simulated {
    seed: u64,
    pub length: Duration,
    pub requests: usize,
}

fn pair_of(seed: u64) -> Pair {
    pair_of_seed(seed, &Vec::from_iter(Pair::all()))
}

/// Generates, simulates, judges and tallies `seed`.
pub fn sweep_one(seed: u64) -> Simulated {
    let (target, pair) = (Target::reference(), pair_of(seed));
    let run = target.run(&target.generate(seed, pair), pair, &[]).unwrap();
    let events = &run.history.events;
    let requests = events.iter().filter(|event| matches!(event.what, What::Sent { .. })).count();
    let length = events.last().unwrap().at;
    Report::new("sim").add(run);
    Simulated { seed, length, requests }
}

/// Prepares the floor of that seed: as many hosts and ticks of turmoil, in which nothing happens.
pub fn idle_twin(Simulated { seed, length, .. }: Simulated) -> impl Fn() {
    let scenario = Target::reference().generate(seed, pair_of(seed));
    move || {
        let mut sim = simulated::network(&scenario);
        for server in 0..scenario.fleet_size() {
            sim.host(format!("server-{server}"), std::future::pending);
        }
        sim.client("harness", async move {
            tokio::time::sleep(length).await;
            Ok(())
        });
        sim.run().unwrap();
    }
}

/// Two simulated soaks, the second ten times as long as the first.
pub fn short_and_long_history() -> [History; 2] {
    let pair = Pair { store: Database::Valkey, notifier: Notifier::Valkey };
    [60, 600].map(|seconds| {
        let mut scenario = generate_soak(0, pair, Duration::from_secs(seconds));
        scenario.tick = Some(Duration::from_millis(10));
        simulated::play(&scenario, pair, &Target::reference().implementation).unwrap()
    })
}
