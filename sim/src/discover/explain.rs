//! Names the profile key that would explain a failure, by judging the same histories under other values.

use std::collections::{BTreeMap, BTreeSet};

use toml::{Table, Value};

use super::finding::with;
use crate::history::{History, What, WorldKind};
use crate::judge::{Verdict, judge};
use crate::profile::{Behaviour, Profile};
use crate::report::Report;
use crate::scenario::Scenario;
use crate::terms::Rule;

/// So that explaining takes a moment, however much has failed.
const MAX_RUNS: usize = 150;
const MAX_EVENTS: usize = 2_000;
const MAX_KEYS: usize = 3;

/// Each choice, the mildest first, and the rules whose scenarios it may explain by ruling them out.
const CHOICES: &[(&str, &[Rule])] = &[
    ("replay_header = ''", &[]),
    ("in_flight = 'reject'", &[Rule::HonestConflict]),
    ("in_flight = 'block'", &[]),
    ("mismatch_waits = true", &[]),
    ("waiter_takes_over = false", &[]),
    ("bodies = 'json'", &[Rule::TrueReplay]),
    ("releases = []", &[]),
    ("releases = ['5xx']", &[]),
    ("releases = ['429', '5xx']", &[]),
    ("keeps = ['2xx']", &[]),
    ("on_throw = 'hold'", &[]),
    ("on_throw = 'release'", &[]),
    ("on_throw = 'store'", &[]),
    ("scoped = false", &[Rule::Isolation]),
    ("path = 'identity'", &[]),
    ("path = 'ignored'", &[Rule::Mismatch]),
    ("key_syntax = 'opaque'", &[Rule::KeySyntax]),
    ("fingerprint = 'lease'", &[]),
    ("fingerprint = 'none'", &[]),
    ("ttl_from = 'completion'", &[]),
    ("clock_grain = '1s'", &[]),
    ("max_clock_skew = '2 min'", &[]),
    ("renews = true", &[]),
    ("freed_by = 'ttl'", &[]),
    ("freed_by = 'never'", &[]),
    ("freed_by = 'connection'", &[]),
    ("expires = false", &[]),
    ("max_poll = '100ms'", &[]),
    ("max_poll = '2s'", &[]),
    ("store_deadline = 'never'", &[Rule::Deadline]),
    ("store_back_off = '5s'", &[]),
    ("store_back_off = '30s'", &[]),
    ("relisten_within = 'never'", &[Rule::Recovery]),
];

/// One rule that was broken in one of the failed runs.
type Failure = (usize, Rule);

struct Runs<'a> {
    failed: Vec<&'a History>,
    passed: Vec<&'a History>,
    scenarios: &'a [Scenario],
    failures: BTreeSet<Failure>,
}

/// A sentence for each key of `profile` that would explain failures in `report`. A key does if the
/// judge then accepts nearly all that broke some rule, and rejects no run that passed.
pub fn explanations(report: &Report, profile: &Profile, scenarios: &[Scenario]) -> Vec<String> {
    let with_verdict = |wanted| {
        let runs = report
            .histories()
            .filter(|(it, verdict)| *verdict == wanted && it.events.len() <= MAX_EVENTS);
        let runs = Vec::from_iter(runs.map(|(history, _)| history));
        Vec::from_iter(runs.iter().copied().step_by(runs.len().div_ceil(MAX_RUNS).max(1)))
    };
    let (failed, passed) = (with_verdict(Verdict::Fail), with_verdict(Verdict::Pass));
    if failed.is_empty() {
        return Vec::new();
    }
    let failures = failed
        .iter()
        .enumerate()
        .flat_map(|(run, history)| broken(history).into_iter().map(move |rule| (run, rule)));
    let runs = Runs { failures: failures.collect(), failed, passed, scenarios };

    let fixed = CHOICES.iter().map(|&(choice, rules)| (choice.to_owned(), rules));
    let seen = seen_choices(&runs.failed).into_iter().map(|choice| (choice, &[][..]));
    let mut fitting = Vec::from_iter(seen.chain(fixed).filter_map(|(choice, rules)| {
        let (key, value) = choice.parse::<Table>().ok()?.into_iter().next()?;
        let other =
            with(profile, &key, &value).ok().filter(|it| it.behaviour != profile.behaviour)?;
        Some((runs.explained_by(&other, &key, &value, rules)?, key, value, other))
    }));
    fitting.sort_by_key(|(explained, ..)| std::cmp::Reverse(explained.len()));

    let (mut covered, mut named, mut sentences) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    for (explained, key, value, other) in fitting {
        if named.len() == MAX_KEYS
            || explained.intersection(&covered).count() * 2 > explained.len()
            || !named.insert(key.clone())
        {
            continue;
        }
        let rules = BTreeSet::from_iter(explained.iter().map(|(_, rule)| format!("`{rule}`")));
        let what = match explained == runs.failures {
            true => "these failures".to_owned(),
            false => format!("failures of {}", Vec::from_iter(rules).join(" and ")),
        };
        let cost = other
            .trade_offs()
            .into_iter()
            .find(|it| it.key == key)
            .map(|it| format!(" {}", it.gives_up));
        sentences.push(format!(
            "`{key} = {value}` under [behaviour] would explain {what}. Set it only if that is a choice.{}",
            cost.unwrap_or_default()
        ));
        covered.extend(explained);
    }
    sentences
}

impl Runs<'_> {
    fn explained_by(
        &self,
        other: &Profile,
        key: &str,
        value: &Value,
        rules_out: &[Rule],
    ) -> Option<BTreeSet<Failure>> {
        let rejudged = |history: &History| {
            let mut history = history.clone();
            for server in &mut history.setup.servers {
                // A scenario's settings change some keys, which must stay as they were played.
                let mut table =
                    Table::try_from(&server.behaviour).expect("a profile is plain data");
                table.retain(|it, _| {
                    !(matches!(key, "releases" | "keeps") && matches!(it, "releases" | "keeps"))
                });
                table.insert(key.to_owned(), value.clone());
                server.behaviour =
                    table.try_into().map_or(server.behaviour.clone(), Behaviour::with_implications);
            }
            broken(&history)
        };
        let mut explained = BTreeSet::new();
        for (run, history) in self.failed.iter().enumerate() {
            let before = Vec::from_iter(self.failures.iter().filter(|it| it.0 == run));
            let scenario = self.scenarios.iter().find(|it| it.name == history.setup.scenario);
            let obstacle = scenario.and_then(|it| {
                it.obstacle(std::slice::from_ref(other), history.setup.pair, WorldKind::Live)
            });
            let after = rejudged(history);
            let is_gone = |rule| !after.contains(&rule) && after.len() < before.len();
            explained.extend(
                before.iter().copied().filter(|it| {
                    is_gone(it.1) || (obstacle.is_some() && rules_out.contains(&it.1))
                }),
            );
        }
        let count =
            |failures: &BTreeSet<Failure>, rule| failures.iter().filter(|it| it.1 == rule).count();
        let clears_a_rule = explained
            .iter()
            .any(|&(_, rule)| count(&explained, rule) * 5 >= count(&self.failures, rule) * 4);
        (clears_a_rule && self.passed.iter().all(|history| rejudged(history).is_empty()))
            .then_some(explained)
    }
}

fn broken(history: &History) -> BTreeSet<Rule> {
    judge(history).violations.iter().filter(|it| it.known.is_none()).map(|it| it.rule).collect()
}

/// The choices whose values have to be read from the answers: statuses and headers.
fn seen_choices(histories: &[&History]) -> BTreeSet<String> {
    let mut choices = BTreeSet::new();
    for history in histories {
        let (mut ran, mut given, mut own) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        let mut others = BTreeMap::new();
        for event in &history.events {
            match &event.what {
                What::RunStarted { request, .. } => _ = ran.insert(*request),
                What::RunEnded { response: Some(it), .. } => {
                    given.extend(it.headers.iter().map(|(name, _)| name))
                }
                What::Answered { request, response } if ran.contains(request) => {
                    own.extend(&response.headers)
                }
                What::Answered { response, .. } => _ = others.insert(response.status, response),
                _ => {}
            }
        }
        for (status, response) in others {
            let names = || response.headers.iter().map(|(name, _)| name);
            if (400..500).contains(&status) {
                choices.extend(
                    ["conflict_status", "mismatch_status"].map(|key| format!("{key} = {status}")),
                );
            } else if status < 300 {
                let new = response
                    .headers
                    .iter()
                    .filter(|it| !own.contains(it) && !given.contains(&it.0));
                choices.extend(
                    new.map(|(name, _)| format!("replay_header = {}", Value::from(name.as_str()))),
                );
                let kept =
                    BTreeSet::from_iter(names().filter(|name| given.contains(name)).cloned());
                if kept.len() < given.len() {
                    choices.insert(format!(
                        "replayed_headers = {}",
                        Value::from(Vec::from_iter(kept))
                    ));
                }
            }
        }
    }
    choices
}
