//! Bodies that are large, slow or broken off, and what they let a server do.

use super::facts::{Closing, Exchange, Facts};
use super::outcome::Outcome;
use crate::history::Response;
use crate::judge::time::{Time, micros};
use crate::terms::Size;

/// A store operation may take one more hop for each this many bytes past the contract's size.
const BYTES_PER_HOP: usize = 64 << 10;

fn is_large(body: &[u8]) -> bool {
    body.len() > Size::CONTRACT_BODY.0
}

impl Exchange<'_> {
    /// When its server can have had all of it. No wait starts, and nothing is due, before then.
    pub fn arrived(&self) -> Time {
        self.sent.at + self.request.uploads_for.map_or(0, micros)
    }
}

impl Facts<'_> {
    /// Whether `request` ran, and gave a response that a library need not store.
    pub fn gave_large_response(&self, request: &Exchange<'_>) -> bool {
        request.run.and_then(|run| self.runs[run].response).is_some_and(|it| is_large(&it.body))
    }

    /// The hops that carrying the run's largest body may add to any store operation.
    pub(super) fn hops_for_bodies(&self) -> Time {
        let requests = self.requests.iter().map(|request| request.request.body.len());
        let responses = self.runs.iter().filter_map(|run| Some(run.response?.body.len()));
        let largest = requests.chain(responses).max().unwrap_or(0);
        (largest.saturating_sub(Size::CONTRACT_BODY.0) / BYTES_PER_HOP) as Time
    }
}

/// Finds the requests that were lawfully refused for a body: their own, or their key's response.
pub(super) fn classify(facts: &mut Facts<'_>) {
    let large = facts.requests.iter().filter(|request| facts.gave_large_response(request));
    let large = Vec::from_iter(large.map(|request| request.id as usize));
    for index in 0..facts.requests.len() {
        let request = &facts.requests[index];
        let is_unfit = is_large(request.request.body.as_bytes()) || request.request.breaks_off;
        let repeats = |other: &Exchange<'_>| {
            let is_same =
                (other.identity, other.fingerprint) == (request.identity, request.fingerprint);
            let has_started = other.run.is_some_and(|run| facts.runs[run].started < request.closed);
            request.identity.is_some() && is_same && has_started
        };
        let has_reason = is_unfit && request.run.is_none()
            || large.iter().any(|&other| repeats(&facts.requests[other]));
        let is_refused = match request.closing {
            Closing::Answered(got) => got.status >= 400 && !is_a_handlers(facts, request, got),
            // A server may hang up in the middle of a body that it will not carry.
            Closing::Broken(_) => is_unfit || facts.gave_large_response(request),
            Closing::Disconnected | Closing::Outwaited => false,
        };
        if has_reason && is_refused {
            facts.requests[index].outcome = Outcome::BodyRefused;
        }
    }
}

/// A refusal may still carry the headers of the response whose place it takes.
fn is_a_handlers(facts: &Facts<'_>, request: &Exchange<'_>, got: &Response) -> bool {
    let run = match request.outcome {
        Outcome::Own => request.run,
        Outcome::Replay(run) => Some(run),
        _ => None,
    };
    run.and_then(|run| facts.runs[run].response).is_some_and(|given| given.status == got.status)
}
