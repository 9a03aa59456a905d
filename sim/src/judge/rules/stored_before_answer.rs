//! `stored-before-answer`: a response that a client got, and that is to be kept, was already stored.

use crate::judge::case::{Case, Exchange, Outcome};
use crate::judge::finding::Finding;
use crate::judge::ledger::Ledger;
use crate::judge::time::{Ms, span};
use crate::terms::{HARNESS, Rule};

/// The wire shows it directly: no call came back between the handler's end and the answer.
pub(super) fn of_request(case: &Case<'_>, request: &Exchange<'_>) -> Option<Finding> {
    let (server, run) = (request.server, case.run_of(request)?);
    let (ended, response) = (run.ended?, run.response?);
    let behaviour = case.behaviour(server);
    let is_to_be_kept = request.ledger.is_some()
        && request.outcome == Outcome::Own
        && !behaviour.frees(response.status);
    // A holder that a renewal has told of a lost lease has nothing left to store.
    let is_early = case.sees_calls
        && server != HARNESS
        && is_to_be_kept
        && !case.had_reply(request, ended, request.closed)
        && !case.may_have_failed(server, span(ended.at, request.closed.at))
        && request.closed.at
            < case.trip_start(server, run.started.at, request.sent.at) + case.lease - case.drift;
    is_early.then(|| {
        let message = format!(
            "{request} {}, before the store had confirmed anything since its handler ended at {}: \
             had the server died then, a retry would have run again",
            case.answer(request),
            Ms(ended.at),
        );
        Finding::new(Rule::StoredBeforeAnswer, request, request.closed, message).with_event(ended)
    })
}

pub(super) fn of_key(case: &Case<'_>, ledger: &Ledger<'_>, found: &mut Vec<Finding>) {
    let rule = Rule::StoredBeforeAnswer;
    found.extend(ledger.clash_under(case, rule, |first, _| {
        format!(
            ": its client had the response, which did not survive the death of server {}",
            first.request.server
        )
    }));
    found.extend(ledger.missed_under(case, rule, |_| ", when its own client had it".to_owned()));
}
