//! Timing failures of live runs that were not reproduced. They fail nothing, but each is listed
//! with the history in which it first showed.

use serde::{Deserialize, Serialize};

use super::results::{Entry, Listed};
use super::text::{counted, plain};
use super::{Report, Run, trace_hash};

/// The key under `counts` for how many there were, listed or not.
const COUNT: &str = "timing_failures_not_reproduced";

pub(super) const NOT_REPRODUCED: &str = "These were late, but no replay alone confirmed it, so they \
    fail nothing. The cause may be a busy machine, or a rare bug.";

/// How often a scenario was played again after it broke a timing rule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replays {
    /// The replays in which that rule was not broken.
    pub count: u64,
    /// How many of them had no other run beside them.
    pub alone: u64,
    /// Whether the replays ended early, because something else failed.
    pub cut_short: bool,
}

impl std::fmt::Display for Replays {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { count, alone, cut_short } = *self;
        let replays = counted(count, "replay");
        match alone {
            _ if count == 0 => f.write_str("not replayed")?,
            _ if alone == count => write!(f, "not broken again in {replays} alone")?,
            0 => write!(f, "not broken again in {replays} beside other runs")?,
            _ => write!(f, "not broken again in {replays}, {alone} of them alone")?,
        }
        f.write_str(if cut_short { "; another failure came first" } else { "" })
    }
}

impl Report {
    /// Lists a timing failure that was not reproduced. `first` is the run that showed it, with only
    /// that rule's violations. It counts toward no verdict and no total.
    pub fn add_not_reproduced(&mut self, first: Run, replays: Replays) {
        self.count(COUNT, 1);
        let hash = trace_hash(&first.history);
        self.suspects.add(Entry { replays: Some(replays), ..Entry::of(first, hash) });
    }

    /// The listed runs, each with its own timing failures that were not reproduced.
    pub(super) fn listed(&self) -> Vec<Listed<'_>> {
        let (mut listed, suspects) = (self.results.listed(), self.suspects.listed());
        for run in &mut listed {
            // In a mixed fleet, only `about` tells the two orders of a scenario apart.
            let Entry { scenario, pair, about, .. } = run.entry;
            let is_its = |Listed { entry, .. }: &&Listed| {
                (&entry.scenario, &entry.pair, &entry.about) == (scenario, pair, about)
            };
            run.suspects = suspects.iter().filter(is_its).cloned().collect();
        }
        listed
    }
}

impl Listed<'_> {
    /// For a timing failure that was not reproduced: which rule and run, and what its replays showed.
    pub fn suspect_line(&self) -> String {
        let Entry { scenario, pair, replays, .. } = self.entry;
        let rule = self.entry.chief().map_or("", |chief| chief.rule.name());
        format!("{rule} in {} on {pair}: {}", plain(scenario), replays.unwrap_or_default())
    }

    /// What its first violation says.
    pub fn message(&self) -> &str {
        self.entry.chief().map_or("", |chief| &chief.message)
    }
}
