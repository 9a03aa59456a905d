//! Waiting times, rounded to two significant digits: 90 buckets for each power of ten.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::tally::add_counts;

/// How many waits there were of each rounded length, in microseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Histogram(BTreeMap<u64, u64>);

impl Histogram {
    pub fn add(&mut self, wait: Duration) {
        let micros = u64::try_from(wait.as_micros()).unwrap_or(u64::MAX);
        let unit = 10_u64.pow(micros.max(10).ilog10() - 1);
        add_counts(&mut self.0, [(micros.saturating_add(unit / 2) / unit * unit, 1)]);
    }

    pub fn merge(&mut self, other: &Self) {
        add_counts(&mut self.0, other.0.clone());
    }

    pub fn count(&self) -> u64 {
        self.0.values().sum()
    }

    /// Each length and its count, shortest first.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        self.0.iter().map(|(&micros, &count)| (Duration::from_micros(micros), count))
    }

    /// The shortest wait that `percent` of the waits do not exceed.
    pub fn percentile(&self, percent: u64) -> Duration {
        let rank = (self.count() * percent).div_ceil(100);
        let mut seen = 0;
        let found = self.buckets().find(|(_, count)| {
            seen += count;
            seen >= rank
        });
        found.map_or(Duration::ZERO, |(wait, _)| wait)
    }
}
