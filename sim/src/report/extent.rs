//! How much of a sweep a report covers: which seeds, and which shards.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::text::number;

/// The most missing shards that a report names.
const MOST_NAMED: usize = 10;

/// One share of a `sim` command's work.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shard {
    /// Equal for the shards of one command, and only for those.
    pub work: String,
    /// How many shares there are.
    pub of: u64,
    /// Which this is, counted from 1.
    pub number: u64,
}

impl std::fmt::Display for Shard {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.number, self.of)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SeedRange {
    count: u64,
    first: u64,
    last: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Extent {
    pub seeds: Option<SeedRange>,
    pub shards: BTreeSet<Shard>,
    /// A shard may pass by itself. A merge has to have all the others too.
    pub must_be_whole: bool,
}

impl Extent {
    pub fn add_seed(&mut self, seed: u64) {
        self.add_seeds(SeedRange { count: 1, first: seed, last: seed });
    }

    /// Whether `seed` is certain to have run. A shard's range has gaps.
    pub fn has_seed(&self, seed: u64) -> bool {
        self.seeds.is_some_and(|SeedRange { count, first, last }| {
            count > last - first && (first..=last).contains(&seed)
        })
    }

    pub fn merge(&mut self, other: Self) {
        other.seeds.into_iter().for_each(|seeds| self.add_seeds(seeds));
        self.shards.extend(other.shards);
        self.must_be_whole |= other.must_be_whole;
    }

    fn add_seeds(&mut self, more: SeedRange) {
        self.seeds = Some(self.seeds.map_or(more, |seeds| SeedRange {
            count: seeds.count.saturating_add(more.count),
            first: seeds.first.min(more.first),
            last: seeds.last.max(more.last),
        }));
    }

    pub fn seeds_line(&self) -> Option<String> {
        let SeedRange { count, first, last } = self.seeds?;
        Some(format!("seeds: {}, from {first} to {last}", number(count)))
    }

    pub fn doubt(&self) -> Option<String> {
        let sweeps = BTreeSet::from_iter(self.shards.iter().map(|shard| (&shard.work, shard.of)));
        let due = sweeps.into_iter().flat_map(|(work, of)| {
            (1..=of).map(move |number| Shard { work: work.clone(), of, number })
        });
        let mut missing = due.filter(|shard| !self.shards.contains(shard));
        let named = Vec::from_iter(missing.by_ref().take(MOST_NAMED).map(|it| it.to_string()));
        let more = missing.next().map_or("", |_| " and more");
        (self.must_be_whole && !named.is_empty())
            .then(|| format!("The merge lacks shard {}{more}.", named.join(", ")))
    }
}
