//! The runs that a report lists: every named one, and the generated ones that did not pass.
//!
//! Runs of one kind (named or generated, verdict, first rule broken and its likeliest cause) share a quota. It is filled in
//! a total order and not by arrival, so any merge keeps the same runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::checks::CheckCounts;
use super::load::LoadFigures;
use super::twins::Twin;
use super::untested::RuledOutBy;
use super::{Replays, Run, text};
use crate::history::{History, What};
use crate::judge::{Cause, Verdict, Violation};
use crate::scenario::Scenario;
use crate::terms::{Pair, Rule, ServerId};

/// How many runs of one kind are listed, and how many of those keep their history.
#[derive(Clone, Copy)]
pub(super) struct Quota {
    pub listed: usize,
    pub with_history: usize,
}

pub(super) const NAMED: Quota = Quota { listed: 10_000, with_history: 2_000 };
pub(super) const GENERATED: Quota = Quota { listed: 50, with_history: 3 };
/// A timing failure that was not reproduced may never be seen again, so each keeps its history.
const GENERATED_SUSPECTS: Quota = Quota { listed: 50, with_history: 50 };
/// Twins come in threes.
const TWINS: Quota = Quota { listed: 150, with_history: 30 };
/// A run that passed may have a load of many thousand requests, and nobody reads all of that.
const MAX_STATEMENTS_OF_A_PASS: usize = 500;
const MAX_VIOLATIONS_OF_A_RULE: usize = 5;
const MAX_LOG_CHARS: usize = 8_000;
const MAX_SLUG_CHARS: usize = 80;

/// One listed run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub scenario: String,
    pub about: String,
    pub pair: Pair,
    pub generated: bool,
    pub verdict: Verdict,
    pub reason: Option<String>,
    pub violations: Vec<Violation>,
    pub rerun: Option<String>,
    pub shrunk: Option<String>,
    pub trace_hash: u64,
    pub evidence: Option<Attachments>,
    /// `None` if an idemlab that did not count checks saved it.
    pub checks: Option<CheckCounts>,
    /// The rules that its scenario is there to check.
    #[serde(default)]
    pub meant_to_check: Vec<Rule>,
    /// Set if it was not applicable.
    pub ruled_out_by: Option<RuledOutBy>,
    /// Set if it is the first run of a timing failure that was not reproduced.
    pub replays: Option<Replays>,
    /// Set if it applied a load.
    pub load: Option<LoadFigures>,
    /// `None` if it was not played, or an idemlab that did not group by cause saved it.
    pub size: Option<Size>,
    /// The lines of profiles that made it not applicable.
    #[serde(default)]
    pub profile_lines: Vec<String>,
    /// Whether it is the run of the scenario in `shrunk`, and not the one that was shrunk.
    #[serde(default)]
    pub is_shrunk: bool,
    /// Set if it differs from its twins.
    pub twin: Option<Twin>,
}

/// How much there is to read in a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Size {
    /// Its requests, and twice its faults.
    pub actors: usize,
    pub events: usize,
}

impl Size {
    fn of(history: &History) -> Self {
        let steps = history.events.iter().take_while(|event| event.what != What::Settling);
        let weights = steps.map(|event| match event.what {
            What::Sent { .. } => 1,
            What::FaultArmed { .. } => 2,
            _ => 0,
        });
        Self { actors: weights.sum(), events: history.events.len() }
    }
}

/// The bulky part of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Attachments {
    /// Saved as a file of its own, so `None` only while a report is being loaded.
    #[serde(skip)]
    pub history: Option<History>,
    pub logs: Vec<(ServerId, String)>,
}

impl Entry {
    pub fn of(run: Run, trace_hash: u64) -> Self {
        let Run { mut history, judgement, rerun, shrunk, logs, .. } = run;
        if judgement.violations.is_empty() {
            history.transcript.truncate(MAX_STATEMENTS_OF_A_PASS);
        }
        let logs = logs.iter().map(|(server, log)| (*server, text::tail(log, MAX_LOG_CHARS)));
        Self {
            scenario: history.setup.scenario.clone(),
            about: text::clip(&history.setup.about, text::MAX_SENTENCE),
            pair: history.setup.pair,
            generated: history.setup.generated,
            verdict: judgement.verdict,
            reason: judgement.reason.map(|reason| text::clip(&reason, text::MAX_SENTENCE)),
            violations: first_of_each_rule(judgement.violations),
            rerun: Some(rerun),
            shrunk,
            trace_hash,
            checks: Some(CheckCounts(judgement.checks)),
            meant_to_check: history.setup.checks.clone(),
            // It was played, so it is the subject's traffic that did not fit.
            ruled_out_by: (judgement.verdict == Verdict::NotApplicable)
                .then_some(RuledOutBy::Subject),
            replays: None,
            load: LoadFigures::of(&history),
            size: Some(Size::of(&history)),
            profile_lines: Vec::new(),
            is_shrunk: false,
            twin: None,
            evidence: Some(Attachments { history: Some(history), logs: logs.collect() }),
        }
    }

    pub fn skipped(scenario: &Scenario, pair: Pair, reason: &str) -> Self {
        Self {
            scenario: scenario.name.clone(),
            about: text::clip(&scenario.about, text::MAX_SENTENCE),
            pair,
            generated: false,
            verdict: Verdict::NotApplicable,
            reason: Some(text::clip(reason, text::MAX_SENTENCE)),
            violations: Vec::new(),
            rerun: None,
            shrunk: None,
            trace_hash: 0,
            evidence: None,
            checks: Some(CheckCounts::default()),
            meant_to_check: scenario.checks.clone(),
            ruled_out_by: Some(RuledOutBy::of_skipped(scenario, pair, reason)),
            replays: None,
            load: None,
            size: None,
            profile_lines: Vec::new(),
            is_shrunk: false,
            twin: None,
        }
    }

    pub fn history(&self) -> Option<&History> {
        self.evidence.as_ref()?.history.as_ref()
    }

    /// The violation that decides the verdict.
    pub fn chief(&self) -> Option<&Violation> {
        chief(&self.violations)
    }

    fn quota(&self) -> Quota {
        match (self.generated, self.replays) {
            _ if self.twin.is_some() => TWINS,
            (false, _) => NAMED,
            (true, None) => GENERATED,
            (true, Some(_)) => GENERATED_SUSPECTS,
        }
    }

    /// What its files are called, unless another entry has taken that name.
    fn stem(&self) -> String {
        let Self { scenario, pair, .. } = self;
        let first = self.replays.and(self.chief()).map(|chief| format!(".first-{}", chief.rule));
        let suffix = first.or(self.is_shrunk.then(|| ".shrunk".to_owned())).unwrap_or_default();
        format!("{}.{}-{}{suffix}", slug(scenario), pair.store, pair.notifier)
    }

    fn kind(&self) -> (bool, Verdict, Option<(Rule, Option<Cause>)>, bool) {
        let failure = self.chief().map(|chief| (chief.rule, chief.causes.first().copied()));
        (self.generated, self.verdict, failure, self.twin.is_some())
    }

    /// Length comes first among generated names, so that seed 9 is before seed 10. Twins stay
    /// together.
    fn order(&self) -> impl Ord {
        let length = if self.generated { self.scenario.len() } else { 0 };
        let rest = (self.verdict, self.trace_hash, &self.rerun, &self.reason, &self.shrunk);
        let seed_of_twins = self.twin.as_ref().map(|twin| twin.seed);
        (self.generated, seed_of_twins, length, &self.scenario, self.pair, rest)
    }

    /// A shrunk failure explains more, so it is the first to be kept.
    fn priority(&self) -> impl Ord {
        (self.kind(), self.shrunk.is_none(), self.order())
    }
}

/// The most telling violation that is not known, or else the most telling.
pub(super) fn chief(violations: &[Violation]) -> Option<&Violation> {
    violations.iter().min_by_key(|violation| violation.known.is_some())
}

fn first_of_each_rule(mut violations: Vec<Violation>) -> Vec<Violation> {
    let mut seen = BTreeMap::new();
    violations.retain_mut(|violation| {
        violation.message = text::clip(&violation.message, text::MAX_SENTENCE);
        let seen = seen.entry((violation.rule, violation.known.is_some())).or_insert(0);
        *seen += 1;
        *seen <= MAX_VIOLATIONS_OF_A_RULE
    });
    violations
}

/// The entries that are kept, sorted by priority.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Results(pub Vec<Entry>);

impl Results {
    pub fn add(&mut self, entry: Entry) {
        let (kind, quota) = (entry.kind(), entry.quota());
        let at = self.0.partition_point(|other| other.priority() <= entry.priority());
        self.0.insert(at, entry);
        let first = self.0.partition_point(|other| other.kind() < kind);
        let end = self.0.partition_point(|other| other.kind() <= kind);
        for rank in [at - first, quota.with_history] {
            if rank >= quota.with_history && first + rank < end {
                self.0[first + rank].evidence = None;
            }
        }
        if end - first > quota.listed {
            self.0.remove(end - 1);
        }
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|entry| self.add(entry));
    }

    /// Every entry in reading order, each with a name of its own for its files.
    pub fn listed(&self) -> Vec<Listed<'_>> {
        let mut entries = Vec::from_iter(self.0.iter().enumerate());
        entries.sort_by(|(_, a), (_, b)| a.order().cmp(&b.order()));
        let mut taken = BTreeSet::new();
        let name = |(index, entry): (usize, &'_ Entry)| {
            let first = entry.stem();
            let stem = if taken.contains(&first) { format!("{first}.{index}") } else { first };
            taken.insert(stem.clone());
            Listed {
                index,
                entry: &self.0[index],
                stem,
                suspects: Vec::new(),
                shrunk_run: None,
                folder: None,
            }
        };
        entries.into_iter().map(name).collect()
    }
}

/// Lower-case letters, digits and dashes: safe in a path, a URL and a shell, on any file system.
fn slug(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = Vec::from_iter(words).join("-").to_ascii_lowercase();
    slug.truncate(MAX_SLUG_CHARS);
    if slug.is_empty() { "scenario".to_owned() } else { slug }
}

/// An entry, and where its files are within the report's folder.
#[derive(Clone)]
pub(super) struct Listed<'a> {
    /// Its place in [`Results`].
    pub index: usize,
    pub entry: &'a Entry,
    pub stem: String,
    /// Its timing failures that were not reproduced.
    pub suspects: Vec<Listed<'a>>,
    /// The run of the scenario that it was shrunk to.
    pub shrunk_run: Option<Box<Listed<'a>>>,
    /// For a shrunk run, where the report is saved.
    pub folder: Option<&'a Path>,
}

impl Listed<'_> {
    pub fn history_file(&self) -> Option<String> {
        self.entry.evidence.as_ref().map(|_| format!("runs/{}.jsonl", self.stem))
    }

    pub fn timeline_file(&self) -> Option<String> {
        self.entry.evidence.as_ref().map(|_| format!("runs/{}.html", self.stem))
    }

    /// Named after its contents, because these files outlive the report that wrote them.
    pub fn shrunk_file(&self) -> Option<String> {
        let digest = sha1_smol::Sha1::from(self.entry.shrunk.as_ref()?).digest().to_string();
        Some(format!("shrunk/{}-{}.toml", slug(&self.entry.scenario), &digest[..8]))
    }
}
