//! The step that checks an answer.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::history::Expectation;
use crate::terms::{duration, named};

/// Waits for a request's answer, and checks it. The rules apply whatever is expected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Expect {
    /// The request.
    #[serde(rename = "expect")]
    pub name: String,
    /// The request whose response it must get, without running.
    pub replays: Option<String>,
    /// Instead of `replays`: what else it must get.
    pub gets: Option<Outcome>,
    /// The status that it must get.
    pub status: Option<u16>,
    /// How many times the handler must have run under its key, once it is answered.
    pub runs: Option<usize>,
    /// Its answer must come no later than this after it was sent.
    #[serde(default, with = "duration::optional", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub within: Option<Duration>,
    /// Its answer must come no sooner than this after it was sent.
    #[serde(default, with = "duration::optional", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub after: Option<Duration>,
    /// Whether only the reference is held to this. Other subjects just have to answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reference_only: bool,
}

named! {
    /// How a request ends, when it is not a replay.
    pub enum Outcome {
        /// The response of its own run.
        Own = "own",
        /// The profile's conflict status.
        Conflict = "conflict",
        /// The profile's mismatch status.
        Mismatch = "mismatch",
        /// Status 400.
        BadKey = "bad-key",
        /// A 5xx that no handler gave.
        Error = "error",
        /// No response: the connection breaks.
        Nothing = "nothing",
    }
}

impl Expect {
    /// The part that fails a live run too, unless the step has none.
    pub fn expectation(&self) -> Option<Expectation> {
        let Self { status, runs, within, after, .. } = *self;
        Some(Expectation { status, runs, within, after }).filter(|it| *it != Expectation::default())
    }
}
