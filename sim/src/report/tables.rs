//! The table that states the claim, as the terminal, Markdown and HTML all show it.

use super::Report;
use super::tally::Tally;
use super::text::{number, span};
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
