//! What kind of answer a client got, and from which run.

use super::facts::{Exchange, Facts, Run};
use super::protocol::Key;
use crate::history::{Response, Setup};
use crate::profile::Behaviour;

/// Nameless responses are matched against this many of the latest requests with their key.
const NAMELESS_LOOKBACK: usize = 256;

/// What a client got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::judge) enum Outcome {
    /// The response of its own run.
    Own,
    /// The response of this other run.
    Replay(usize),
    /// A response with nothing to tell which of several runs gave it.
    SomeReplay,
    Conflict,
    Mismatch,
    /// A status that the profile gives to both a conflict and a mismatch.
    Refusal,
    BadKey,
    /// A refusal that a large or broken-off body makes lawful.
    BodyRefused,
    /// A 5xx that the subject made.
    Error,
    /// Anything else that the subject made.
    Strange,
    /// No response.
    Nothing,
}

impl Outcome {
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::Conflict | Self::Mismatch | Self::Refusal)
    }
}

/// Fills in each request's outcome, and each run's first replay.
pub(super) fn classify(facts: &mut Facts<'_>, setup: &Setup) {
    for index in 0..facts.requests.len() {
        let request = &facts.requests[index];
        let Some(response) = request.response() else { continue };
        let behaviour = &setup.server(request.server).behaviour;
        let outcome = match named_run(response).filter(|&run| run < facts.runs.len()) {
            Some(run) if facts.runs[run].request == index => {
                match is_replaced(facts.runs[run].response, response, behaviour) {
                    true => made(request, response, behaviour),
                    false => Outcome::Own,
                }
            }
            Some(run) => Outcome::Replay(run),
            None => nameless(facts, request, response)
                .unwrap_or_else(|| made(request, response, behaviour)),
        };
        if let Outcome::Replay(run) = outcome {
            facts.runs[run].note_replay(request.closed);
        }
        facts.requests[index].outcome = outcome;
    }
}

/// Whether `response` carries the profile's mark of a replay.
pub(in crate::judge) fn is_marked(response: &Response, behaviour: &Behaviour) -> bool {
    response.header(&behaviour.replay_header).any(|value| !value.eq_ignore_ascii_case(b"false"))
}

/// Whether the server put an error or a conflict in the place of `given`, and left its headers on:
/// 1. The handler sets its headers on the framework's response, and returns.
/// 2. The save fails, and the framework's error page sets the status and the body.
fn is_replaced(given: Option<&Response>, got: &Response, behaviour: &Behaviour) -> bool {
    let has_other_content = |given: &Response| {
        given.status != got.status || run_in_body(given).is_some() && run_in_body(got).is_none()
    };
    (got.status >= 500 || got.status == behaviour.conflict_status)
        && given.is_some_and(has_other_content)
}

/// The run in `x-run`, in the body or in `location`. A subject may have lost or mangled any two.
fn named_run(response: &Response) -> Option<usize> {
    let in_location = || response.header("location").find_map(|value| after(value, b"/orders/"));
    response
        .header("x-run")
        .find_map(|value| leading_number(value))
        .or_else(|| run_in_body(response))
        .or_else(in_location)
}

fn run_in_body(response: &Response) -> Option<usize> {
    after(&response.body, b"\"run\":").or_else(|| after(&response.body, b"\0run "))
}

fn after(bytes: &[u8], label: &[u8]) -> Option<usize> {
    let start = bytes.windows(label.len()).position(|window| window == label)?;
    leading_number(bytes[start + label.len()..].trim_ascii_start())
}

fn leading_number(bytes: &[u8]) -> Option<usize> {
    let digits = bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
    std::str::from_utf8(&bytes[..digits]).ok()?.parse().ok()
}

/// Matches a response that names no run with the runs that gave its status and body.
fn nameless(facts: &Facts<'_>, request: &Exchange<'_>, response: &Response) -> Option<Outcome> {
    let fits = |&run: &usize| {
        let Run { ended, response: given, .. } = &facts.runs[run];
        given.is_some_and(|given| given.status == response.status && given.body == response.body)
            && ended.is_some_and(|ended| ended < request.closed)
    };
    if request.run.is_some() {
        return request.run.filter(fits).map(|_| Outcome::Own);
    }
    let peers = &facts.identities[request.identity?];
    let earlier =
        &peers[..peers.partition_point(|&peer| facts.requests[peer].sent < request.closed)];
    let latest = earlier.iter().rev().take(NAMELESS_LOOKBACK);
    let mut runs = latest.filter_map(|&peer| facts.requests[peer].run).filter(fits);
    match (runs.next(), runs.next()) {
        _ if earlier.len() > NAMELESS_LOOKBACK && response.status < 400 => {
            Some(Outcome::SomeReplay)
        }
        (Some(only), None) => Some(Outcome::Replay(only)),
        (Some(_), Some(_)) => Some(Outcome::SomeReplay),
        (None, _) => None,
    }
}

fn made(request: &Exchange<'_>, response: &Response, behaviour: &Behaviour) -> Outcome {
    let status = response.status;
    let may_be_refused = request.run.is_none() && request.identity.is_some();
    match (status == behaviour.conflict_status, status == behaviour.mismatch_status) {
        _ if status == 400 && matches!(request.key, Key::Malformed(_)) => Outcome::BadKey,
        (true, true) if may_be_refused => Outcome::Refusal,
        (true, false) if may_be_refused => Outcome::Conflict,
        (false, true) if may_be_refused => Outcome::Mismatch,
        _ if status == 400 => Outcome::BadKey,
        _ if status >= 500 => Outcome::Error,
        _ => Outcome::Strange,
    }
}
