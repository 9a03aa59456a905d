//! A probe's history, by the names of its requests.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::history::{Event, History, Response, What};
use crate::terms::ServerId;

/// What had become of one request when the probe's steps were over.
#[derive(Clone, Default)]
pub(super) struct Observation {
    pub sent: Duration,
    /// When its handler started, and when it ended.
    pub started: Option<Duration>,
    pub ended: Option<Duration>,
    /// What its handler gave.
    pub given: Option<Response>,
    pub answered: Option<Duration>,
    pub response: Option<Response>,
}

impl Observation {
    pub fn ran(&self) -> bool {
        self.started.is_some()
    }

    pub fn status(&self) -> Option<u16> {
        self.response.as_ref().map(|response| response.status)
    }

    /// Whether it succeeded without running.
    pub fn was_replayed(&self) -> bool {
        !self.ran() && matches!(self.status(), Some(200..300))
    }

    /// The status with which it was turned away. A 500 is an accident, and never a choice.
    pub fn refusal(&self) -> Option<u16> {
        self.status().filter(|&status| !self.ran() && status >= 300 && status != 500)
    }

    pub fn took(&self) -> Option<Duration> {
        Some(self.answered? - self.sent)
    }

    /// What became of it, as the end of a sentence.
    pub fn told(&self) -> String {
        match self.status() {
            _ if self.ran() => "ran".to_owned(),
            Some(status) => format!("got {status}"),
            None => "got no answer".to_owned(),
        }
    }
}

pub(super) struct Seen {
    pub events: Vec<Event>,
    observations: BTreeMap<String, Observation>,
}

impl Seen {
    pub fn new(History { events, .. }: History) -> Self {
        let (mut requests, mut runs) = (BTreeMap::new(), BTreeMap::new());
        for Event { at, what } in events.iter().take_while(|it| it.what != What::Settling) {
            let request = match what {
                What::Sent { request, name, .. } => {
                    requests.insert(
                        *request,
                        (name.clone(), Observation { sent: *at, ..Observation::default() }),
                    );
                    continue;
                }
                What::RunStarted { run, request } => Some(*runs.entry(*run).or_insert(*request)),
                What::RunEnded { run, .. } => runs.get(run).copied(),
                What::Answered { request, .. } => Some(*request),
                _ => None,
            };
            let Some((_, it)) = request.and_then(|id| requests.get_mut(&id)) else { continue };
            match what {
                What::RunEnded { response, .. } => {
                    (it.ended, it.given) = (Some(*at), response.as_deref().cloned())
                }
                What::Answered { response, .. } => {
                    (it.answered, it.response) = (Some(*at), Some((**response).clone()))
                }
                _ => it.started = Some(*at),
            }
        }
        Self { observations: requests.into_values().collect(), events }
    }

    /// A request that was never sent, because the steps got stuck, has neither run nor been answered.
    pub fn of(&self, name: &str) -> Observation {
        self.observations.get(name).cloned().unwrap_or_default()
    }

    pub fn was_sent(&self, name: &str) -> bool {
        self.observations.contains_key(name)
    }

    /// When each event that `is_it` accepts happened.
    pub fn times(&self, is_it: impl Fn(&What) -> bool) -> Vec<Duration> {
        self.events.iter().filter(|event| is_it(&event.what)).map(|event| event.at).collect()
    }

    pub fn has(&self, is_it: impl Fn(&What) -> bool) -> bool {
        self.events.iter().any(|event| is_it(&event.what))
    }

    pub fn has_crash(&self) -> bool {
        self.has(|what| matches!(what, What::Crashed { .. }))
    }

    /// When `server` sent each store call between two times.
    pub fn calls(&self, server: ServerId, from: Duration, to: Duration) -> Vec<Duration> {
        let mut times =
            self.times(|what| matches!(what, What::CallSent { server: by, .. } if *by == server));
        times.retain(|at| (from..=to).contains(at));
        times
    }
}

/// A measured time, for a comment.
pub(super) fn spell(time: Duration) -> String {
    match time.as_millis() {
        milliseconds @ ..1_000 => format!("{milliseconds} ms"),
        _ => format!("{:.1} s", time.as_secs_f64()),
    }
}
