//! The steps of a scenario. Each is a small table, known by its verb.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Expect, Load, Send};
use crate::terms::{Fault, FaultKind, ServerId, duration, named};

/// One step. Only `wait` and the steps that wait for an event take time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[non_exhaustive]
pub enum Step {
    /// Sends a request.
    Send(Box<Send>),
    /// Sends requests at a steady rate for a time.
    Load(Box<Load>),
    /// Lets a request's handler go.
    Finish(Finish),
    /// Waits for a request's answer, and checks it.
    Expect(Expect),
    /// Sets a fault.
    Fault(Fault),
    /// Ends the faults of one kind.
    Heal(Heal),
    /// Waits for the reference to call `on_error`.
    Reported(Reported),
    /// Writes a completed record straight into the store, as another implementation would.
    Plant(Plant),
    /// A step with nothing but its verb.
    Plain(Plain),
}

/// The steps that have nothing but their verb.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Plain {
    /// Lets this much time pass.
    Wait(
        #[serde(with = "duration")]
        #[schemars(with = "String")]
        Duration,
    ),
    /// Waits until this request's handler has started. The handler is held until `finish`.
    Running(String),
    /// Waits until the store has answered this request's next try.
    Tried(String),
    /// Waits until this request has ended, in whatever way, or until this load's clients are done.
    Answered(String),
    /// Makes this request's client hang up.
    Disconnect(String),
    /// Waits until the latest fault of this kind has acted.
    Hit(FaultKind),
    /// Waits until this server is listening, for as long as its profile allows.
    Listening(ServerId),
    /// Sends this server requests with fresh keys until it serves one, for as long as its profile
    /// lets it back off.
    Serving(ServerId),
    /// Waits out all the time that this server's profile gives it to get over the faults and loads
    /// that have ended.
    Recovered(ServerId),
    /// Shows that a notification, and not a poll, ended this request's wait: plays the steps since
    /// its key was first sent again and again, and holds the notification back in half of them.
    Prove(String),
    /// Reads this request's record straight from the store, for the `layout` rule.
    Inspect(String),
}

/// Lets a request's handler go, now or as soon as it starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Finish {
    /// The request.
    #[serde(rename = "finish")]
    pub name: String,
    /// The handler's status. That of the `send` step if left out.
    pub status: Option<u16>,
    /// What the handler answers. That of the `send` step if left out.
    pub answer: Option<Answer>,
}

named! {
    /// What a handler answers.
    pub enum Answer {
        /// A small JSON object that names the run.
        Json = "json",
        /// The same, with whichever status frees the key under the subject's profile.
        Release = "release",
        /// Nothing: the handler throws.
        Throw = "throw",
        /// Every byte value, which is valid in no text encoding.
        Binary = "binary",
        /// No body.
        Empty = "empty",
        /// 200 KiB of JSON, with letters from beyond ASCII.
        Large = "large",
        /// JSON with `\u0000`, numbers that no double holds, and letters from beyond ASCII.
        OddJson = "odd-json",
        /// JSON, with two `set-cookie` headers and two of another name.
        RepeatedHeaders = "repeated-headers",
        /// JSON, with an empty header and one that has bytes above 0x7F. Reference only.
        OddHeaders = "odd-headers",
    }
}

impl Answer {
    /// Its size, where that is large enough to count towards a scenario's total.
    pub(super) fn rough_size(self) -> usize {
        if self == Self::Large { 200 << 10 } else { 0 }
    }
}

/// Ends the faults of one kind, and waits until they have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Heal {
    /// Their kind.
    #[serde(rename = "heal")]
    pub kind: FaultKind,
    /// Only those that were set on this server.
    pub on: Option<ServerId>,
}

/// Waits for the reference to call `on_error`. Other subjects skip the step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Reported {
    /// The kind of error.
    #[serde(rename = "reported")]
    pub kind: String,
    /// The server.
    pub on: ServerId,
}

/// Writes a completed record straight into the store. Live, and for the shared layout only.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Plant {
    /// What later steps call the request that it stands for.
    #[serde(rename = "plant")]
    pub name: String,
    /// The key.
    pub key: String,
    /// The path and query. `/orders` if left out.
    pub path: Option<String>,
    /// The stored response. JSON if left out.
    pub answer: Option<Answer>,
}

impl Plant {
    /// The request that would have left this record.
    pub fn as_send(&self) -> Send {
        let Self { name, key, path, answer } = self.clone();
        Send { name, key: Some(key), path, answer, ..Send::default() }
    }
}

impl Step {
    /// A step that lets `length` pass.
    pub fn wait(length: Duration) -> Self {
        Self::Plain(Plain::Wait(length))
    }

    /// The step, if it sends a request.
    pub fn as_send(&self) -> Option<&Send> {
        match self {
            Self::Send(send) => Some(send),
            _ => None,
        }
    }

    /// The step, if it applies a load.
    pub fn as_load(&self) -> Option<&Load> {
        match self {
            Self::Load(load) => Some(load),
            _ => None,
        }
    }

    /// The request or the load that this step brings in.
    pub fn introduces(&self) -> Option<&str> {
        match self {
            Self::Send(send) => Some(&send.name),
            Self::Load(load) => Some(&load.name),
            Self::Plant(plant) => Some(&plant.name),
            _ => None,
        }
    }

    /// The earlier requests and loads that this step names.
    pub fn mentions(&self) -> impl Iterator<Item = &str> {
        use Plain::*;
        let names = match self {
            Self::Finish(finish) => [Some(&finish.name), None],
            Self::Expect(expect) => [Some(&expect.name), expect.replays.as_ref()],
            Self::Load(load) => [load.keys_of.as_ref(), None],
            Self::Fault(fault) => [fault.key_of.as_ref(), None],
            Self::Plain(
                Running(name) | Tried(name) | Answered(name) | Disconnect(name) | Inspect(name)
                | Prove(name),
            ) => [Some(name), None],
            _ => [None, None],
        };
        names.into_iter().flatten().map(String::as_str)
    }

    /// The server that this step names.
    pub fn server(&self) -> Option<ServerId> {
        match self {
            Self::Send(send) => send.to,
            Self::Load(load) => load.to,
            Self::Fault(Fault { on, .. }) | Self::Heal(Heal { on, .. }) => *on,
            Self::Reported(Reported { on, .. })
            | Self::Plain(Plain::Listening(on) | Plain::Serving(on) | Plain::Recovered(on)) => {
                Some(*on)
            }
            _ => None,
        }
    }

    /// The handler's answer that this step chooses.
    pub fn answer(&self) -> Option<Answer> {
        match self {
            Self::Send(send) => send.answer,
            Self::Finish(Finish { answer, .. }) | Self::Plant(Plant { answer, .. }) => *answer,
            _ => None,
        }
    }
}
