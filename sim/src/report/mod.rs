//! Gathers judged runs, and tells of them: in the terminal, and as JSON, JUnit, HTML, Markdown and SVG.
//!
//! It sees only histories and judgements. A report is the same whatever the order in which runs
//! were added or reports merged, and its size has a bound however many runs it has seen.

mod advice;
mod baseline;
mod checks;
mod extent;
mod findings;
mod folder;
mod github;
mod grouping;
mod histogram;
mod html;
mod json;
mod junit;
mod load;
mod markdown;
mod plot;
mod profile_lines;
mod results;
mod second_runs;
mod shrunk;
mod statements;
mod steps;
mod story;
mod summary;
mod suspects;
mod svg;
mod tables;
mod tally;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod timeline;
mod twins;
mod untested;
mod waiting;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

pub use baseline::{Baseline, Failure};
use extent::Extent;
pub use extent::Shard;
pub(crate) use findings::FirstFailure;
pub use folder::{check_folder, save_files};
pub use github::github_command;
use results::{Entry, Results};
use second_runs::SecondRuns;
use serde::{Deserialize, Serialize};
pub use shrunk::SHRUNK_FILE;
pub use suspects::Replays;
use tally::{Remarks, Tallies, add_counts};
#[cfg(test)]
pub(crate) use tests::sample;
pub use timeline::timeline_svg;

use crate::history::History;
use crate::judge::{Judgement, Situation, Verdict};
use crate::profile::Profile;
use crate::scenario::Scenario;
use crate::terms::{Pair, ServerId};

/// The version of `report.json` and of the state that [`Report::load`] reads.
const FORMAT: u32 = 1;
/// This many seeds, over all shards, have to reach every rare situation.
const LONG_SWEEP: u64 = 2_000;
/// The figure that counts the seeds whose second run differed.
const UNREPEATABLE: &str = "seeds_unrepeatable";

/// One judged run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Run {
    /// What happened.
    pub history: History,
    /// What the judge made of it.
    pub judgement: Judgement,
    /// The command that runs it again.
    pub rerun: String,
    /// The TOML text of a minimal scenario that breaks the same rule.
    pub shrunk: Option<String>,
    /// A run of that scenario. Its command has [`SHRUNK_FILE`] in the place of the scenario's file.
    pub shrunk_run: Option<Box<Run>>,
    /// The end of each live server's output.
    pub logs: Vec<(ServerId, String)>,
}

impl Run {
    /// A run that was not shrunk and has no logs.
    pub fn new(history: History, judgement: Judgement, rerun: impl Into<String>) -> Self {
        Self {
            history,
            judgement,
            rerun: rerun.into(),
            shrunk: None,
            shrunk_run: None,
            logs: Vec::new(),
        }
    }
}

/// What one command found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    commands: BTreeSet<String>,
    subjects: Remarks,
    tallies: Tallies,
    results: Results,
    /// The first runs of timing failures that were not reproduced.
    #[serde(default)]
    suspects: Results,
    #[serde(default)]
    second_runs: SecondRuns,
    #[serde(default)]
    advice: advice::Advice,
    /// The runs of shrunk scenarios. They count toward no total.
    #[serde(default)]
    shrunk: Results,
    counts: BTreeMap<String, u64>,
    notes: Remarks,
    /// What the subjects' choices give up.
    #[serde(default)]
    trade_offs: Remarks,
    doubts: Remarks,
    failures: Remarks,
    extent: Extent,
    seeds_for_coverage: u64,
    #[serde(default)]
    gone_since_baseline: BTreeSet<Failure>,
    #[serde(default)]
    seed_failures: BTreeSet<Failure>,
}

impl Report {
    /// An empty report of `idemlab COMMAND`.
    pub fn new(command: &str) -> Self {
        Self { commands: BTreeSet::from([command.to_owned()]), ..Self::default() }
    }

    /// Adds a run. A generated one that passed is only counted.
    pub fn add(&mut self, run: Run) {
        let is_listed = !(run.history.setup.generated && run.judgement.verdict == Verdict::Pass);
        self.add_as(run, is_listed);
    }

    /// Adds a run, and lists it with its history even if it is a generated one that passed.
    pub fn add_as_evidence(&mut self, run: Run) {
        self.add_as(run, true);
    }

    fn add_as(&mut self, mut run: Run, is_listed: bool) {
        let hash = trace_hash(&run.history);
        self.count_run(&run, hash);
        self.take_shrunk_run(&mut run);
        if is_listed {
            self.results.add(Entry::of(run, hash));
        }
    }

    fn count_run(&mut self, run: &Run, trace_hash: u64) {
        self.tallies.add(run, trace_hash);
        self.second_runs.add(run);
        let setup = &run.history.setup;
        let broken = run.judgement.violations.iter().filter(|_| setup.generated);
        let failure = |rule| Failure { scenario: setup.scenario.clone(), pair: setup.pair, rule };
        self.add_seed_failures(broken.map(|violation| failure(violation.rule)));
        for server in &run.history.setup.servers {
            self.subjects.add(&server.subject);
        }
    }

    /// Lists a scenario that was not run, because it does not apply.
    pub fn skip(&mut self, scenario: &Scenario, pair: Pair, reason: String) {
        self.skip_for(&[], scenario, pair, reason);
    }

    /// The same, with the lines of the profiles in `fleet` that rule it out.
    pub fn skip_for(&mut self, fleet: &[Profile], scenario: &Scenario, pair: Pair, reason: String) {
        self.tallies.skip(pair);
        self.advice.add_skipped(scenario, pair, &reason);
        let profile_lines = profile_lines::of(fleet, scenario, pair, &reason);
        self.results.add(Entry { profile_lines, ..Entry::skipped(scenario, pair, &reason) });
    }

    /// Adds a line of context, such as a database's version. Equal lines are shown once.
    pub fn note(&mut self, note: String) {
        self.notes.add(&note);
    }

    /// Says what the choices in `profile` give up.
    pub fn add_trade_offs(&mut self, profile: &Profile) {
        for trade_off in profile.trade_offs() {
            self.trade_offs.add(&format!("{} has {trade_off}", profile.name));
        }
    }

    /// Notes that a sweep ran `seed`.
    pub fn add_seed(&mut self, seed: u64) {
        self.extent.add_seed(seed);
    }

    /// Notes that this is one share of the work.
    pub fn add_shard(&mut self, shard: Shard) {
        self.extent.shards.insert(shard);
    }

    /// A shard that both reports have, and that a merge would count twice.
    pub fn common_shard<'a>(&'a self, other: &'a Self) -> Option<&'a Shard> {
        self.extent.shards.intersection(&other.extent.shards).next()
    }

    /// Makes the whole inconclusive for as long as it has some of a sweep's shards, and not all.
    pub fn require_all_shards(&mut self) {
        self.extent.must_be_whole = true;
    }

    /// Adds `count` to the figure whose JSON key is `what`. Figures add up across shards.
    pub fn count(&mut self, what: &str, count: u64) {
        add_counts(&mut self.counts, [(what.to_owned(), count)]);
    }

    /// Adds a finding that makes the whole inconclusive.
    pub fn doubt(&mut self, doubt: String) {
        self.doubts.add(&doubt);
    }

    /// Adds a finding that fails the whole.
    pub fn fail(&mut self, failure: String) {
        self.failures.add(&failure);
    }

    /// Fails the whole, because a second run of `seed` differed from the first.
    pub fn fail_as_unrepeatable(&mut self, seed: u64, rerun: &str) {
        self.count(UNREPEATABLE, 1);
        self.fail(format!("seed {seed} gave another trace when it was rerun: {rerun}"));
    }

    /// How many seeds did.
    pub(crate) fn unrepeatable_seeds(&self) -> u64 {
        self.counts.get(UNREPEATABLE).copied().unwrap_or(0)
    }

    /// Whether every run was inconclusive or not applicable.
    pub(crate) fn has_decided_nothing(&self) -> bool {
        let mut verdicts = self.tallies.total().verdicts.into_keys();
        verdicts.all(|verdict| matches!(verdict, Verdict::NotApplicable | Verdict::Inconclusive))
    }

    /// Counts seeds that could reach any [`Situation`]. With enough of them, the whole is
    /// inconclusive for as long as one has not been reached.
    pub fn count_for_coverage(&mut self, seeds: u64) {
        self.seeds_for_coverage += seeds;
    }

    /// The history of a listed run that broke no rule, or only known ones.
    pub fn history_of_pass(&self, scenario: &str, pair: Pair) -> Option<&History> {
        let mut passes =
            self.results.0.iter().filter(|it| matches!(it.verdict, Verdict::Pass | Verdict::Known));
        passes.find(|it| (&*it.scenario, it.pair) == (scenario, pair))?.history()
    }

    /// The history and the verdict of each run that is listed with its history.
    pub fn histories(&self) -> impl Iterator<Item = (&History, Verdict)> {
        self.results.0.iter().filter_map(|entry| Some((entry.history()?, entry.verdict)))
    }

    /// The outcome of it all. With no run, it is not applicable.
    pub fn verdict(&self) -> Verdict {
        let of_runs = self.tallies.total().verdicts.into_keys();
        let doubted = (!self.all_doubts().is_empty()).then_some(Verdict::Inconclusive);
        let failed = (!self.failures.is_empty()).then_some(Verdict::Fail);
        of_runs.chain(doubted).chain(failed).max().unwrap_or(Verdict::NotApplicable)
    }

    /// Takes in another worker's or shard's report.
    pub fn merge(&mut self, other: Report) {
        self.commands.extend(other.commands);
        self.subjects.merge(other.subjects);
        self.tallies.merge(other.tallies);
        self.results.merge(other.results);
        self.suspects.merge(other.suspects);
        self.advice.merge(other.advice);
        self.second_runs.merge(other.second_runs);
        self.shrunk.merge(other.shrunk);
        add_counts(&mut self.counts, other.counts);
        self.notes.merge(other.notes);
        self.trade_offs.merge(other.trade_offs);
        self.doubts.merge(other.doubts);
        self.failures.merge(other.failures);
        self.extent.merge(other.extent);
        self.gone_since_baseline.extend(other.gone_since_baseline);
        self.add_seed_failures(other.seed_failures);
        self.seeds_for_coverage += other.seeds_for_coverage;
    }

    fn command(&self) -> String {
        Vec::from_iter(self.commands.iter().cloned()).join(" and ")
    }

    fn subject_line(&self) -> Option<String> {
        (!self.subjects.is_empty())
            .then(|| format!("Subject: {}", self.subjects.lines().join(", ")))
    }

    fn requires_coverage(&self) -> bool {
        self.seeds_for_coverage >= LONG_SWEEP
    }

    fn reached(&self, situation: Situation) -> u64 {
        self.tallies.situations.get(&situation).copied().unwrap_or(0)
    }

    fn unreached(&self) -> Vec<Situation> {
        Situation::ALL.iter().copied().filter(|&situation| self.reached(situation) == 0).collect()
    }

    /// The doubts that were added, and those about shards and coverage.
    fn all_doubts(&self) -> Vec<String> {
        let mut doubts = self.doubts.lines();
        doubts.extend(self.extent.doubt());
        let unreached = self.unreached();
        if self.requires_coverage() && !unreached.is_empty() {
            let names = Vec::from_iter(unreached.iter().map(|situation| situation.name()));
            doubts.push(format!("The sweep never reached: {}.", names.join(", ")));
        }
        doubts
    }

    /// The trade-offs, the notes and the figures.
    fn context(&self) -> Vec<String> {
        [self.trade_offs.lines(), self.notes_and_figures()].concat()
    }

    fn notes_and_figures(&self) -> Vec<String> {
        let line =
            |(what, &n): (&String, _)| format!("{}: {}", what.replace('_', " "), text::number(n));
        let figures = self.extent.seeds_line().into_iter().chain(self.counts.iter().map(line));
        let figures = Some(Vec::from_iter(figures).join("; ")).filter(|it| !it.is_empty());
        self.advice_lines().chain(self.notes.lines()).chain(figures).collect()
    }
}

/// A hash of a run's set-up and events. One build gives the same hash in every process.
pub fn trace_hash(history: &History) -> u64 {
    let mut hasher = DefaultHasher::new();
    serde_json::to_vec(&history.setup).expect("a set-up is plain data").hash(&mut hasher);
    history.events.hash(&mut hasher);
    hasher.finish()
}
