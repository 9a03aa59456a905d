//! Tests the claim directly: one workload with a healthy notifier, a faulty one and none.
//!
//! A notifier lawfully decides who wins a freed key, and whether a waiter near its deadline replays.
//! So only keys with one fingerprint and one run, completed well before any deadline, are compared.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Target, generate_calm};
use crate::history::{History, Octets, Request, Response, What};
use crate::judge::{Verdict, judge};
use crate::report::{Report, Run};
use crate::scenario::{Scenario, Step};
use crate::simulated::Breakdown;
use crate::terms::{Notifier, Pair};

/// The ending on its way to the store, a try that just missed it, the next try, and the answer.
/// Any of them may have to open a connection first.
const HOPS_BESIDE_THE_POLL: u32 = 16;

/// Three runs of one workload.
pub struct Twins {
    /// With a healthy notifier.
    pub healthy: Run,
    /// With a notifier that suffers faults.
    pub faulty: Run,
    /// With none.
    pub none: Run,
    /// What each of the three played.
    workloads: [Scenario; 3],
    seed: u64,
}

/// What the twins have in common, and what not.
#[derive(Debug, Default)]
pub struct Comparison {
    /// The keys in the workload.
    pub keys: u64,
    /// Those whose outcome no notifier may change.
    pub compared: u64,
    /// What differs, in sentences. Empty if the claim held.
    pub differences: Vec<String>,
    /// The names of the requests for the first key that differs.
    pub requests: Vec<String>,
}

impl Twins {
    /// Whether `target` has any notifier.
    pub fn apply_to(target: &Target) -> bool {
        target.implementation.profile.notifiers.iter().any(|&it| it != Notifier::None)
    }

    /// Runs the workload of `seed`. If `pair` has no notifier, the store serves as one if it can.
    pub fn run(target: &Target, seed: u64, pair: Pair) -> Result<Self, Breakdown> {
        let supported = &target.implementation.profile.notifiers;
        let choices = [pair.notifier, pair.store.into()].into_iter().chain(supported.clone());
        let mut choices = choices.filter(|it| *it != Notifier::None && supported.contains(it));
        let notifier = choices.next().unwrap_or(pair.store.into());
        let faulty = generate_calm(seed, target.fleet(), Pair { notifier, ..pair });
        let mut faultless = faulty.clone();
        faultless.steps.retain(|step| !matches!(step, Step::Fault(_)));
        let rerun = target.command("sim", &["--seed", &seed.to_string()], pair);
        let run = |name: &str, scenario: &Scenario, notifier: Notifier| {
            let mut history = target.play(scenario, Pair { notifier, ..pair })?;
            history.setup.scenario = format!("seed {seed}, {name} twin");
            let judgement = judge(&history);
            Ok(Run::new(history, judgement, rerun.clone()))
        };
        let mut twins = Self {
            healthy: run("healthy", &faultless, notifier)?,
            faulty: run("faulty", &faulty, notifier)?,
            none: run("polling", &faultless, Notifier::None)?,
            workloads: [faultless.clone(), faulty, faultless],
            seed,
        };
        let differ = !twins.compare().differences.is_empty();
        let runs = [&mut twins.healthy, &mut twins.faulty, &mut twins.none];
        for (run, workload) in runs.into_iter().zip(&twins.workloads) {
            if differ || run.judgement.verdict > Verdict::Pass {
                target.transcribe(workload, &mut run.history)?;
            }
        }
        Ok(twins)
    }

    /// Compares who ran, what each client got, and when the faulty twin's clients got it.
    pub fn compare(&self) -> Comparison {
        self.compare_all(&[
            ("with a healthy notifier", &self.healthy.history),
            ("with a faulty notifier", &self.faulty.history),
        ])
    }

    /// The same, with `faulty` in the place of the faulty twin. `how` says how it was played.
    pub fn compare_with(&self, how: &str, faulty: &History) -> Comparison {
        self.compare_all(&[(how, faulty)])
    }

    /// What the faulty twin played.
    pub fn faulty_workload(&self) -> &Scenario {
        &self.workloads[1]
    }

    /// Holds each of `twins` to the polling one. The last has the faulty notifier.
    fn compare_all(&self, twins: &[(&str, &History)]) -> Comparison {
        let none = keys(&self.none.history);
        let twins =
            Vec::from_iter(twins.iter().map(|&(how, history)| (how, history, keys(history))));
        let mut comparison = Comparison { keys: none.len() as u64, ..Comparison::default() };
        // The polling twin alone decides what qualifies: a second run elsewhere is a difference.
        for (key, baseline) in
            none.iter().filter(|(_, story)| story.is_comparable(&self.none.history))
        {
            comparison.compared += 1;
            for (how, _, stories) in &twins {
                comparison.differences.extend(
                    stories[key]
                        .difference_from(baseline)
                        .map(|difference| format!("{how}, {difference}")),
                );
            }
            let lateness =
                twins.last().and_then(|(_, history, faulty)| faulty[key].lateness(history));
            comparison.differences.extend(lateness);
            if comparison.requests.is_empty() && !comparison.differences.is_empty() {
                comparison
                    .requests
                    .extend(baseline.visits.iter().map(|visit| visit.name.to_owned()));
            }
        }
        comparison
    }

    /// Adds the comparison and the runs to a sweep's report, but for any run that broke a rule.
    /// Those are given back with their scenarios, to be shrunk.
    pub fn add_to(self, report: &mut Report) -> Vec<(Run, Scenario)> {
        let Comparison { keys, compared, differences, requests } = self.compare();
        let runs = [self.healthy, self.faulty, self.none];
        let rerun = &runs[0].rerun;
        report.count("twin_workloads", 1);
        report.count("twin_keys", keys);
        report.count("twin_keys_compared", compared);
        let has_failed = |run: &Run| run.judgement.verdict == Verdict::Fail;
        // A broken rule says the same thing better.
        if !runs.iter().any(has_failed) {
            if let Some(difference) = differences.first() {
                let failure = format!("twins differ: {difference}: {rerun}");
                report.add_differing_twins(self.seed, &failure, &requests, runs);
                return Vec::new();
            }
            if compared * 2 < keys {
                report.doubt(format!(
                    "only {compared} of {keys} twin keys could be compared: {rerun}"
                ));
            }
        }
        let (failed, others): (Vec<_>, Vec<_>) =
            runs.into_iter().zip(self.workloads).partition(|(run, _)| has_failed(run));
        others.into_iter().for_each(|(run, _)| report.add(run));
        failed
    }
}

/// What became of one key's requests.
#[derive(Default)]
struct Story<'a> {
    visits: Vec<Visit<'a>>,
    /// The request of each run, and how it ended.
    runs: Vec<(&'a str, Option<(Duration, &'a Response)>)>,
}

struct Visit<'a> {
    name: &'a str,
    request: &'a Request,
    sent: Duration,
    answer: Option<(Duration, &'a Response)>,
}

type Key<'a> = (&'a str, &'a [Octets]);

fn keys(history: &History) -> BTreeMap<Key<'_>, Story<'_>> {
    let mut stories: BTreeMap<Key<'_>, Story<'_>> = BTreeMap::new();
    let (mut visits, mut runs) = (Vec::new(), Vec::new());
    let mut is_settling = false;
    for event in &history.events {
        match &event.what {
            What::Settling => is_settling = true,
            What::Sent { .. } if is_settling => break,
            What::Sent { name, sent, .. } => {
                let key = (sent.scope.as_str(), sent.key_headers.as_slice());
                let story = stories.entry(key).or_default();
                visits.push((key, story.visits.len()));
                story.visits.push(Visit { name, request: sent, sent: event.at, answer: None });
            }
            What::Answered { request, response } => {
                let (key, index) = visits[*request as usize];
                stories.entry(key).or_default().visits[index].answer = Some((event.at, response));
            }
            What::RunStarted { request, .. } => {
                let (key, index) = visits[*request as usize];
                let story = stories.entry(key).or_default();
                runs.push((key, story.runs.len()));
                story.runs.push((story.visits[index].name, None));
            }
            What::RunEnded { run, response: Some(response) } => {
                let (key, index) = runs[*run as usize];
                stories.entry(key).or_default().runs[index].1 = Some((event.at, response));
            }
            _ => {}
        }
    }
    stories
}

impl Story<'_> {
    fn is_comparable(&self, history: &History) -> bool {
        let behaviour = &history.setup.server(1).behaviour;
        let [(_, Some((ended, response)))] = self.runs[..] else { return false };
        let is_in_time = |visit: &Visit<'_>| {
            ended + behaviour.max_poll <= visit.sent + history.setup.settings.wait
        };
        !behaviour.frees(response.status)
            && self
                .visits
                .iter()
                .all(|visit| visit.request == self.visits[0].request && is_in_time(visit))
    }

    fn difference_from(&self, baseline: &Self) -> Option<String> {
        let runners = |story: &Self| {
            story.runs.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" and ")
        };
        if runners(self) != runners(baseline) {
            return Some(format!(
                "[{}] ran, and with none, [{}]",
                runners(self),
                runners(baseline)
            ));
        }
        self.visits.iter().zip(&baseline.visits).find_map(|(here, there)| {
            let (got, gets) = (self.outcome(here), baseline.outcome(there));
            (got != gets).then(|| format!("{} got {got}, and with none, {gets}", here.name))
        })
    }

    /// Runs are numbered as they start, which differs between twins, so answers are told by source.
    fn outcome(&self, visit: &Visit<'_>) -> String {
        let Some((_, got)) = visit.answer else { return "no answer".to_owned() };
        let is_copy_of = |given: &Response| (given.status, &given.body) == (got.status, &got.body);
        match self
            .runs
            .iter()
            .find(|(_, ending)| ending.is_some_and(|(_, given)| is_copy_of(given)))
        {
            Some((source, _)) => format!("{source}'s response"),
            None => format!("status {}", got.status),
        }
    }

    fn lateness(&self, history: &History) -> Option<String> {
        let (ended, _) = self.runs.first()?.1?;
        let allowed = history.setup.server(1).behaviour.max_poll
            + history.setup.precision.hop * HOPS_BESIDE_THE_POLL;
        self.visits.iter().find_map(|visit| {
            let waited = visit.answer?.0.saturating_sub(ended.max(visit.sent));
            let told = || {
                format!(
                    "with a faulty notifier, {} waited {waited:?} past the run's end",
                    visit.name
                )
            };
            (waited > allowed).then(told)
        })
    }
}
