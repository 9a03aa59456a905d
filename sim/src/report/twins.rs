//! Twins that differ: runs of one workload that should have gone alike, though none broke a rule.

use serde::{Deserialize, Serialize};

use super::results::{Entry, Listed};
use super::{Report, Run, text, trace_hash};
use crate::history::{RequestId, What};

/// Why a run that passed is listed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Twin {
    pub seed: u64,
    /// The failure of the whole that it shows.
    pub difference: String,
    /// Its requests for the key that went differently.
    pub requests: Vec<RequestId>,
}

impl Report {
    /// Fails the whole, because the twins of `seed` differ for the requests with these `names`. Each of
    /// the `runs` is listed with a timeline of those requests.
    pub fn add_differing_twins(
        &mut self,
        seed: u64,
        difference: &str,
        names: &[String],
        runs: impl IntoIterator<Item = Run>,
    ) {
        self.failures.add(difference);
        for run in runs {
            let requests = run.history.events.iter().filter_map(|event| match &event.what {
                What::Sent { request, name, .. } if names.contains(name) => Some(*request),
                _ => None,
            });
            let difference = text::clip(difference, text::MAX_SENTENCE);
            let twin = Some(Twin { seed, difference, requests: requests.collect() });
            let hash = trace_hash(&run.history);
            self.count_run(&run, hash);
            self.results.add(Entry { twin, ..Entry::of(run, hash) });
        }
    }

    /// Each failure of the whole, with the twins that show it. Those with timelines come first.
    pub(super) fn failures_of_the_whole<'a>(
        &self,
        listed: &'a [Listed<'a>],
    ) -> Vec<(String, Vec<&'a Listed<'a>>)> {
        let twins =
            Vec::from_iter(listed.iter().filter_map(|it| Some((it.entry.twin.as_ref()?, it))));
        let mut lines = Vec::from_iter(twins.iter().map(|(twin, _)| twin.difference.clone()));
        lines.dedup();
        let others =
            Vec::from_iter(self.failures.lines().into_iter().filter(|it| !lines.contains(it)));
        let with_twins = |line: String| {
            let own = twins.iter().filter(|(twin, _)| twin.difference == line);
            let own = own.map(|&(_, run)| run).collect();
            (line, own)
        };
        lines.into_iter().chain(others).map(with_twins).collect()
    }
}
