//! The tables that several formats show: the claim, and the matrix of scenarios.

use std::collections::BTreeMap;

use super::Report;
use super::results::{Entry, Listed};
use super::tally::Tally;
use super::text::{number, span};
use crate::judge::Verdict;
use crate::terms::Pair;

pub(super) const CLAIM: &str =
    "How long duplicates on another server waited past the first request's end";

/// Each column's heading, and whether it holds figures.
pub(super) const CLAIM_COLUMNS: [(&str, bool); 7] = [
    ("store+notifier", false),
    ("runs", true),
    ("broken rules", true),
    ("notifier", false),
    ("waits", true),
    ("p50", true),
    ("p99", true),
];

impl Report {
    /// A row for each state that a pair's notifier was in. Only the pair's first row names it.
    pub(super) fn claim_rows(&self) -> Vec<[String; 7]> {
        let played = self.tallies.pairs().filter(|(_, tally)| tally.runs > 0);
        played.flat_map(|(pair, tally)| rows_of(pair, tally)).collect()
    }
}

fn rows_of(pair: Pair, tally: &Tally) -> Vec<[String; 7]> {
    let mut rows = vec![<[String; 7]>::default(); tally.waits.len().max(1)];
    let broken = number(tally.rules_broken() as u64);
    rows[0][..3].clone_from_slice(&[pair.to_string(), number(tally.runs), broken]);
    rows[0][4] = number(0);
    for (row, (state, waits)) in rows.iter_mut().zip(&tally.waits) {
        let [p50, p99] = [50, 99].map(|percent| span(waits.percentile(percent)));
        row[3..].clone_from_slice(&[state.to_string(), number(waits.count()), p50, p99]);
    }
    rows
}

/// A named scenario, and its runs.
pub(super) struct Row<'a> {
    pub scenario: &'a str,
    /// The part of the name before its last slash.
    pub theme: &'a str,
    /// The rest.
    pub name: &'a str,
    pub about: &'a str,
    runs: &'a [Listed<'a>],
}

impl Row<'_> {
    /// The run on `pair`; the worst, if there were several.
    pub fn on(&self, pair: Pair) -> Option<&Listed<'_>> {
        self.runs.iter().filter(|run| run.entry.pair == pair).max_by_key(|run| run.entry.verdict)
    }
}

pub(super) fn matrix_rows<'a>(listed: &'a [Listed<'a>]) -> Vec<Row<'a>> {
    let named = &listed[..listed.partition_point(|run| !run.entry.generated)];
    let row = |runs: &'a [Listed<'a>]| {
        let Entry { scenario, about, .. } = runs[0].entry;
        let (theme, name) = scenario.rsplit_once('/').unwrap_or(("", scenario));
        Row { scenario, theme, name, about, runs }
    };
    let mut rows =
        Vec::from_iter(named.chunk_by(|a, b| a.entry.scenario == b.entry.scenario).map(row));
    rows.sort_by_key(|row| row.theme);
    rows
}

/// What a cell of the matrix says. It never leans on colour.
pub(super) fn cell_text(Listed { entry, suspects, .. }: &Listed) -> String {
    match (entry.verdict, entry.chief()) {
        (Verdict::Fail, Some(chief)) => format!("✗ {}", chief.rule),
        (Verdict::Known, Some(chief)) => format!("known: {}", chief.rule),
        (Verdict::Pass, _) if !suspects.is_empty() => "✓ pass on replay".to_owned(),
        (Verdict::Pass, _) => "✓ pass".to_owned(),
        (Verdict::NotApplicable, _) => "n/a".to_owned(),
        (verdict, _) => verdict.to_string(),
    }
}

/// The worst verdict of a pair's generated runs, and their counts.
pub(super) fn generated_text(tally: &Tally) -> Option<(Verdict, String)> {
    Some((*tally.generated.keys().next_back()?, verdict_counts(&tally.generated)))
}

/// `3 fail, 120 pass`, the worst first.
pub(super) fn verdict_counts(verdicts: &BTreeMap<Verdict, u64>) -> String {
    let counts = verdicts.iter().rev().map(|(verdict, &n)| format!("{} {verdict}", number(n)));
    Vec::from_iter(counts).join(", ")
}
