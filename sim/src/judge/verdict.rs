//! What the judge says of a run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Cause, SecondRun, Situation};
use crate::history::RequestId;
use crate::terms::{Rule, named};

named! {
    /// The outcome of a run. Of several, the greatest is the outcome of them all.
    pub enum Verdict {
        /// The subject or the world lacks something that the scenario needs.
        NotApplicable = "not-applicable",
        /// Every rule held.
        Pass = "pass",
        /// Only rules that the profile lists under `[known]` were broken.
        Known = "known",
        /// No rule was broken, but the run did not show what it set out to.
        Inconclusive = "inconclusive",
        /// A rule was broken.
        Fail = "fail",
    }
}

/// All that the judge found in one history.
#[derive(Clone, Debug, PartialEq)]
pub struct Judgement {
    /// The outcome.
    pub verdict: Verdict,
    /// Why the verdict is inconclusive or not applicable.
    pub reason: Option<String>,
    /// What was broken, the most telling first.
    pub violations: Vec<Violation>,
    /// What each rule checked, and what it waived. A rule that had nothing to check is left out.
    pub checks: BTreeMap<Rule, Checks>,
    /// The second runs that broke no rule.
    pub second_runs: Vec<SecondRun>,
    /// How long duplicates on another server waited past the end of the run that they replayed.
    pub waits: Vec<(NotifierState, Duration)>,
    /// The rare situations that the run reached.
    pub situations: BTreeSet<Situation>,
}

/// How often one rule applied.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checks {
    /// The checks that could have failed, whether or not they did.
    pub made: u64,
    /// The checks that an allowance ruled out, by its cause, such as `stop-database`.
    pub waived: BTreeMap<String, u64>,
}

/// One thing that no lawful timing or order explains.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Violation {
    /// The rule that it breaks.
    pub rule: Rule,
    /// What could not be, in a sentence that stands by itself.
    pub message: String,
    /// The requests involved.
    pub requests: Vec<RequestId>,
    /// The few events that show it, as indices into the history. The last is where it went wrong.
    pub events: Vec<usize>,
    /// Whether only the protocol's additions to the public specification forbid it.
    pub beyond_specification: bool,
    /// Whether it rests on something being late, so that a live run must show it twice.
    pub rests_on_timing: bool,
    /// The reason that the profile gives, if it lists the rule under `[known]`.
    pub known: Option<String>,
    /// The bugs that could be behind it, the likeliest first.
    #[serde(default)]
    pub causes: Vec<Cause>,
    /// The store calls that are likely to be at fault, as the indices of their events.
    #[serde(default)]
    pub suspect_calls: Vec<usize>,
}

named! {
    /// How the notifier was doing when a waiter needed it.
    pub enum NotifierState {
        /// It was working.
        Healthy = "healthy",
        /// A fault had it.
        Faulty = "faulty",
        /// There was none.
        None = "none",
    }
}
