//! Looks for broken rules in the simulation: over named scenarios, seeds, and fault placements.

mod against_model;
mod explore;
mod generator;
mod healed;
mod hunt;
mod placements;
mod places;
mod pool;
mod shrink;
mod sweep;
mod twins;

pub use explore::{Exploration, Placeable};
pub use generator::{generate, generate_calm, generate_soak};
pub use healed::{AfterHealing, healed_faults};
pub use hunt::Hunt;
pub use placements::Placements;
pub use pool::Pool;
pub use shrink::{Shrunk, shrink};
pub use sweep::{Seeds, Sweep, pair_of_seed};
pub use twins::{Comparison, Twins};

use std::sync::Arc;

use crate::history::{History, WorldKind};
use crate::judge::{Verdict, judge};
use crate::mutants::Mutant;
use crate::report::{Report, Run, SHRUNK_FILE};
use crate::scenario::Scenario;
use crate::simulated::{Breakdown, Postgres, play_on, play_without_transcript};
use crate::subject::Implementation;
use crate::terms::Pair;

/// An implementation under test, and how a command line asks for it.
#[derive(Clone)]
pub struct Target {
    /// What every server runs.
    pub implementation: Implementation,
    /// Which mutant it is, unless it is the reference.
    pub mutant: Option<Mutant>,
    /// For a test's own code, which no `idemlab` command can run: the command for a selector.
    test_command: Option<Arc<TestCommand>>,
    /// Which Postgres it runs on.
    pub postgres: Postgres,
}

type TestCommand = dyn Fn(&[&str]) -> String + Send + Sync;

impl Target {
    /// The reference.
    pub fn reference() -> Self {
        Self {
            implementation: crate::subject::reference(),
            mutant: None,
            test_command: None,
            postgres: Postgres::Model,
        }
    }

    /// A mutant.
    pub fn mutant(mutant: Mutant) -> Self {
        Self { implementation: mutant.implementation(), mutant: Some(mutant), ..Self::reference() }
    }

    /// A test's own code. `command` gives the line that runs the test on what a selector picks.
    pub fn of_test(
        implementation: Implementation,
        command: impl Fn(&[&str]) -> String + Send + Sync + 'static,
    ) -> Self {
        Self { implementation, test_command: Some(Arc::new(command)), ..Self::reference() }
    }

    /// The same, on `postgres`.
    pub fn on(self, postgres: Postgres) -> Self {
        Self { postgres, ..self }
    }

    /// The same, on a real Postgres if it is a mutant whose bug shows on no other.
    pub fn on_what_it_needs(self) -> Result<Self, Breakdown> {
        match self.mutant.is_some_and(Mutant::needs_real_postgres) {
            true => Ok(self.on(Postgres::real()?)),
            false => Ok(self),
        }
    }

    /// Simulates `scenario`. Most generated ones pass and are never read, so they get no transcript.
    pub fn play(&self, scenario: &Scenario, pair: Pair) -> Result<History, Breakdown> {
        match self.leaves_out_transcript(scenario) {
            true => play_without_transcript(&self.postgres, scenario, pair, &self.implementation),
            false => play_on(&self.postgres, scenario, pair, &self.implementation),
        }
    }

    /// A test's own code may not repeat itself, and so may never give a second chance.
    fn leaves_out_transcript(&self, scenario: &Scenario) -> bool {
        scenario.seed.is_some() && self.test_command.is_none()
    }

    /// Gives a history of `scenario` its transcript, by playing it again if need be.
    fn transcribe(&self, scenario: &Scenario, history: &mut History) -> Result<(), Breakdown> {
        if self.leaves_out_transcript(scenario) {
            let again =
                play_on(&self.postgres, scenario, history.setup.pair, &self.implementation)?;
            if again.events == history.events {
                history.transcript = again.transcript;
            }
        }
        Ok(())
    }

    /// Simulates `scenario`, and judges it. `selector` is the words that pick it on a command line.
    pub fn run(
        &self,
        scenario: &Scenario,
        pair: Pair,
        selector: &[&str],
    ) -> Result<Run, Breakdown> {
        let mut history = self.play(scenario, pair)?;
        let judgement = judge(&history);
        if judgement.verdict > Verdict::Pass {
            self.transcribe(scenario, &mut history)?;
        }
        Ok(Run::new(history, judgement, self.command("sim", selector, pair)))
    }

    /// Gives `run` the scenario that it was shrunk to, and a run of that.
    pub fn attach_shrunk(&self, run: &mut Run, shrunk: &Scenario) -> Result<(), Breakdown> {
        let (setup, text) = (&run.history.setup, shrunk.to_toml());
        // As its command will, it plays what the file holds.
        let saved = Scenario::parse(&format!("{}, shrunk", setup.scenario), &text);
        let shrunk_run = self.run(saved.as_ref().unwrap_or(shrunk), setup.pair, &[SHRUNK_FILE])?;
        (run.shrunk, run.shrunk_run) = (Some(text), Some(Box::new(shrunk_run)));
        Ok(())
    }

    /// Runs each of `scenarios` on each of `pairs` where it applies.
    pub fn run_named(
        &self,
        scenarios: &[Scenario],
        pairs: &[Pair],
        pool: &Pool<'_>,
    ) -> Result<Report, Breakdown> {
        self.run_named_then(scenarios, pairs, pool, |run| run)
    }

    /// The same, with each run passing through `revise` on its way into the report.
    pub(crate) fn run_named_then(
        &self,
        scenarios: &[Scenario],
        pairs: &[Pair],
        pool: &Pool<'_>,
        revise: impl Fn(Run) -> Run + Sync,
    ) -> Result<Report, Breakdown> {
        let cases =
            scenarios.iter().flat_map(|scenario| pairs.iter().map(move |&pair| (scenario, pair)));
        pool.work_through("sim", cases, |(scenario, pair), report| {
            match self.obstacle(scenario, pair) {
                Some(reason) => report.skip_for(self.fleet(), scenario, pair, reason),
                None => report.add(revise(self.run(scenario, pair, &[&scenario.name])?)),
            }
            Ok(())
        })
    }

    /// Why `scenario` cannot be simulated on `pair`, if it cannot.
    pub fn obstacle(&self, scenario: &Scenario, pair: Pair) -> Option<String> {
        scenario.obstacle(self.fleet(), pair, self.world())
    }

    /// The scenario of `seed`.
    pub fn generate(&self, seed: u64, pair: Pair) -> Scenario {
        generate(seed, self.fleet(), pair, self.world())
    }

    fn world(&self) -> WorldKind {
        self.postgres.world()
    }

    fn fleet(&self) -> &[crate::profile::Profile] {
        std::slice::from_ref(&self.implementation.profile)
    }

    fn command(&self, verb: &str, selector: &[&str], pair: Pair) -> String {
        if let Some(command) = &self.test_command {
            return command(selector);
        }
        let pair = ["--store", pair.store.name(), "--notifier", pair.notifier.name()];
        let mutant = self.mutant.iter().flat_map(|mutant| ["--mutant", mutant.name()]);
        let real = (self.world() != WorldKind::Simulated).then_some("--real-postgres");
        crate::terms::shell_words(
            ["idemlab", verb]
                .into_iter()
                .chain(selector.iter().copied())
                .chain(pair)
                .chain(mutant)
                .chain(real),
        )
    }
}
