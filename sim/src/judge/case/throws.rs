//! Finds the replays of a throw that was stored, as under `on_throw = "store"`.
//!
//! The server made that response, so it names no run. It is known by its mark, or where replays have
//! none, by being an error that nothing else explains.

use super::{Case, Exchange, Outcome, is_marked};
use crate::profile::OnThrow;

/// Turns each error that is such a replay into one.
pub(super) fn classify(case: &mut Case<'_>) {
    for index in 0..case.facts.requests.len() {
        let request = &case.facts.requests[index];
        let (outcome, closed) = (replay_of_a_throw(case, request), request.closed);
        let Some(outcome) = outcome else { continue };
        case.facts.requests[index].outcome = outcome;
        if let Outcome::Replay(run) = outcome {
            case.facts.runs[run].note_replay(closed);
        }
    }
}

fn replay_of_a_throw(case: &Case<'_>, request: &Exchange<'_>) -> Option<Outcome> {
    let response = request.response().filter(|_| request.outcome == Outcome::Error)?;
    let behaviour = case.behaviour(request.server);
    let is_replay = match behaviour.replay_header.is_empty() {
        true => request.run.is_none() && case.failure(request.server, request.life()).is_none(),
        false => is_marked(response, behaviour),
    };
    let peers = case.facts.identities[request.identity.filter(|_| is_replay)?].iter();
    let mut stored = peers.map(|&peer| &case.facts.requests[peer]).filter_map(|peer| {
        let run = case.run_of(peer).filter(|run| run.response.is_none())?;
        let stores = case.behaviour(peer.server).on_throw == OnThrow::Store;
        peer.run.filter(|_| {
            stores && peer.id != request.id && run.ended.is_some_and(|it| it < request.closed)
        })
    });
    let first = stored.next()?;
    Some(if stored.next().is_none() { Outcome::Replay(first) } else { Outcome::SomeReplay })
}
