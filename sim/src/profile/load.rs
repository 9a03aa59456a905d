//! What a subject promises under load and in outages. All of it goes beyond the specification, so a
//! limit binds only a profile that states it.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::terms::duration;

/// The `[load]` table of a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LoadLimits {
    /// How many requests a server takes at once. A scenario that needs more is not applicable.
    pub max_requests: usize,
    /// The most connections that a server has to one database.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_connections: Option<u32>,
    /// How soon after a fault and its back-off a server carries its load again.
    #[serde(with = "duration::optional", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub resumes_within: Option<Duration>,
    /// How soon after the store is back a response that could not be saved is stored.
    #[serde(with = "duration::optional", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub saves_within: Option<Duration>,
    /// How soon after the store is back the key of a refused request is free.
    #[serde(with = "duration::optional", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub frees_within: Option<Duration>,
    /// The percentage of an overloaded store's capacity that goes to requests which are served.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_goodput: Option<u8>,
    /// How soon nine in ten of the requests that an overloaded store has no room for are refused.
    #[serde(with = "duration::optional", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub refuses_within: Option<Duration>,
    /// A server may refuse requests at once when more than this many have met a slow store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheds_above: Option<u32>,
    /// How long one key's locked or unreadable record may hold up a request with another key.
    #[serde(with = "duration::optional", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub isolates_keys_within: Option<Duration>,
    /// Whether its store leaves a demoted node at once, and its notifier leaves one at all.
    pub follows_failover: bool,
}

impl Default for LoadLimits {
    fn default() -> Self {
        Self {
            max_requests: Self::CONTRACT_REQUESTS,
            max_connections: None,
            resumes_within: None,
            saves_within: None,
            frees_within: None,
            min_goodput: None,
            refuses_within: None,
            sheds_above: None,
            isolates_keys_within: None,
            follows_failover: false,
        }
    }
}

impl LoadLimits {
    /// How many requests the subject contract asks a server to take at once.
    pub const CONTRACT_REQUESTS: usize = 64;

    /// What the reference is held to.
    pub const STRICT: Self = Self {
        max_requests: 20_000,
        // A pool of 16, and two for each of an old and a new notifier.
        max_connections: Some(20),
        resumes_within: Some(Duration::from_secs(4)),
        saves_within: Some(Duration::from_secs(5)),
        frees_within: Some(Duration::from_secs(5)),
        min_goodput: Some(80),
        refuses_within: Some(Duration::from_millis(500)),
        sheds_above: Some(16),
        isolates_keys_within: Some(Duration::from_millis(50)),
        follows_failover: true,
    };
}
