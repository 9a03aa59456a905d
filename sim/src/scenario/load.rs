//! The step that applies a sustained load.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::terms::{ServerId, duration};

/// Starts clients at a steady rate, whatever the answers do. Each has a key of its own. The later
/// steps go on meanwhile, and `answered` waits until all the clients are done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Load {
    /// What later steps call it.
    #[serde(rename = "load")]
    pub name: String,
    /// New clients a second.
    pub rate: u32,
    /// For how long they come.
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub lasts: Duration,
    /// The server. If left out, clients and their retries go to each in turn.
    pub to: Option<ServerId>,
    /// Uses the keys of this earlier load again, in their order.
    pub keys_of: Option<String>,
    /// How long each handler takes. No time if left out.
    #[serde(default, with = "duration::optional", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub takes: Option<Duration>,
    /// How often a client that was not served sends its request again. Never if left out.
    pub retries: Option<u32>,
    /// The pause before a retry. 1 s if left out.
    #[serde(default, with = "duration::optional", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub retry_after: Option<Duration>,
    /// A client hangs up on a request after this long. 10 s if left out.
    #[serde(default, with = "duration::optional", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub hangs_up: Option<Duration>,
}

impl Load {
    /// How many clients it starts.
    pub fn clients(&self) -> usize {
        self.clients_in(self.lasts)
    }

    fn clients_in(&self, length: Duration) -> usize {
        let clients = (length.as_micros() * u128::from(self.rate)).div_ceil(1_000_000);
        clients.try_into().unwrap_or(usize::MAX)
    }

    /// The most requests that one client sends.
    pub fn tries(&self) -> usize {
        1 + self.retries.unwrap_or(0) as usize
    }

    /// The pause before a retry.
    pub fn pause(&self) -> Duration {
        self.retry_after.unwrap_or(Duration::from_secs(1))
    }

    /// How long a client waits for an answer.
    pub fn patience(&self) -> Duration {
        self.hangs_up.unwrap_or(Duration::from_secs(10))
    }

    /// The most requests that it can have open at once, on all servers together.
    pub fn most_open(&self) -> usize {
        self.clients().min(self.clients_in(self.patience()).saturating_mul(self.tries()))
    }
}
