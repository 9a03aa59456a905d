//! How many lawful second runs there were, by cause.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Run;
use super::text::{counted, number, plain};
use crate::terms::SecondRunCause;

/// Each column's heading, and whether it holds figures.
pub(super) const SECOND_RUN_COLUMNS: [(&str, bool); 4] = [
    ("cause", false),
    ("second runs", true),
    ("overlapped the first", true),
    ("such as in", false),
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct SecondRuns(BTreeMap<SecondRunCause, Count>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Count {
    runs: u64,
    overlapped: u64,
    /// The scenario whose name sorts first, so that the order of adding does not matter.
    example: String,
}

impl SecondRuns {
    pub fn add(&mut self, Run { history, judgement, .. }: &Run) {
        for run in &judgement.second_runs {
            let example = history.setup.scenario.clone();
            self.count(run.cause, Count { runs: 1, overlapped: run.overlapped.into(), example });
        }
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(cause, count)| self.count(cause, count));
    }

    fn count(&mut self, cause: SecondRunCause, more: Count) {
        let none = || Count { runs: 0, overlapped: 0, example: more.example.clone() };
        let count = self.0.entry(cause).or_insert_with(none);
        count.runs += more.runs;
        count.overlapped += more.overlapped;
        if more.example < count.example {
            count.example = more.example;
        }
    }

    fn total(&self) -> u64 {
        self.0.values().map(|count| count.runs).sum()
    }

    /// The sentence above the table, or `None` if there was no second run.
    pub fn summary(&self) -> Option<String> {
        let runs = counted(self.total(), "lawful second run");
        let at_once = match self.0.contains_key(&SecondRunCause::LockLost) {
            true => ". Under lock-lost, two ran at once",
            false => "",
        };
        let summary = format!("{runs}: the handler did a request's work again{at_once}");
        (!self.0.is_empty()).then_some(summary)
    }

    pub fn rows(&self) -> Vec<[String; 4]> {
        let row = |(cause, it): (&SecondRunCause, &Count)| {
            [cause.to_string(), number(it.runs), number(it.overlapped), plain(&it.example)]
        };
        self.0.iter().map(row).collect()
    }

    pub fn json(&self) -> Value {
        let overlapped: u64 = self.0.values().map(|count| count.overlapped).sum();
        json!({ "total": self.total(), "overlapped": overlapped, "by_cause": self.0 })
    }
}
