//! `true-replay`: a replay is the stored run's status, headers and body, marked as a replay.
//!
//! A check is a replay. Only the headers that the handler set are compared. A framework may have reworked them on their
//! way out, so a replay may match either the handler's or the first client's.

use super::Log;
use crate::history::Response;
use crate::judge::Cause;
use crate::judge::case::{Case, Exchange, Outcome, is_marked};
use crate::judge::finding::Finding;
use crate::judge::json::{self, Numbers};
use crate::judge::key::{Claim, KeyHistory};
use crate::profile::{Behaviour, Bodies, OnThrow};
use crate::terms::Rule;

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    for request in &case.facts.requests {
        if matches!(request.outcome, Outcome::Replay(_) | Outcome::SomeReplay) {
            log.count(None);
        }
        log.report(wrong_answer(case, request));
    }
    log.report(keys.iter().flat_map(|key| key.replays(case)).filter_map(|(request, source)| {
        let (cause, flaw) = flaw(case, request, source)?;
        let message = format!("{request} {}, but {flaw}", case.answer(request));
        Some(
            Finding::new(Rule::TrueReplay, request, request.closed, message)
                .because(cause)
                .with_claim(source)
                .of_form(),
        )
    }));
}

/// The answers that are nobody's replay: a run's own, and those that no handler gave.
fn wrong_answer(case: &Case<'_>, request: &Exchange<'_>) -> Option<Finding> {
    let (got, behaviour) = (request.response()?, case.behaviour(request.server));
    let given =
        case.run_of(request).filter(|_| request.rerun.is_none()).and_then(|run| run.response);
    let (cause, flaw) = match request.outcome {
        Outcome::Own if is_marked(got, behaviour) => {
            (Cause::WrongMark, "the response of its own run, marked as a replay".to_owned())
        }
        Outcome::Own => {
            let flaw = content_flaw(given?, got, behaviour, Numbers::AsDoubles)?;
            (Cause::WrongContent, format!("the response of its own run, but {flaw}"))
        }
        Outcome::SomeReplay if is_unmarked(got, behaviour) => {
            (Cause::WrongMark, format!("a replay without `{}`", behaviour.replay_header))
        }
        Outcome::Strange | Outcome::Error if is_marked(got, behaviour) || got.status < 400 => {
            let flaw =
                format!("a response with a body of {} bytes that no handler gave", got.body.len());
            (Cause::PartialResponse, flaw)
        }
        _ => return None,
    };
    let message = format!("{request} {}: {flaw}", case.answer(request));
    let finding = Finding::new(Rule::TrueReplay, request, request.closed, message).because(cause);
    Some(if request.outcome == Outcome::Own { finding.of_form() } else { finding.corrupting() })
}

fn flaw(case: &Case<'_>, request: &Exchange<'_>, source: &Claim<'_>) -> Option<(Cause, String)> {
    let got = request.response()?;
    let (reader, writer) = (case.behaviour(request.server), case.behaviour(source.request.server));
    let Some(given) = source.run?.response else {
        return flaw_of_a_throw(case, source, got).map(|flaw| (Cause::WrongContent, flaw));
    };
    let first = source.request.response().filter(|_| source.request.outcome == Outcome::Own);
    let is_kept = |name: &&str| reader.replays_header(name) && writer.replays_header(name);
    let mut names = given.headers.iter().map(|(name, _)| name.as_str()).filter(is_kept);
    let behaviour = if writer.bodies == Bodies::Json { writer } else { reader };
    // The application may round a number before the library sees it, but then for every client.
    let differs_from = |original, numbers| content_flaw(original, got, behaviour, numbers);
    differs_from(given, Numbers::AsDoubles)
        .or_else(|| differs_from(given, Numbers::Exact).and(differs_from(first?, Numbers::Exact)))
        .map(|flaw| (Cause::WrongContent, flaw))
        .or_else(|| {
            names
                .find_map(|name| Some((Cause::WrongHeaders, header_flaw(name, given, first, got)?)))
        })
        .or_else(|| {
            is_unmarked(got, reader).then(|| {
                (Cause::WrongMark, format!("it is not marked with `{}`", reader.replay_header))
            })
        })
}

/// A stored throw is the error that its own client got, unless a setback may have changed that.
fn flaw_of_a_throw(case: &Case<'_>, source: &Claim<'_>, got: &Response) -> Option<String> {
    let (thrower, behaviour) = (source.request, case.behaviour(source.request.server));
    if behaviour.on_throw != OnThrow::Store || source.ending.is_none() {
        return Some("that run gave none".to_owned());
    }
    let is_calm = case.failure(thrower.server, thrower.life()).is_none();
    let first = thrower.response().filter(|_| is_calm && thrower.outcome == Outcome::Error)?;
    content_flaw(first, got, behaviour, Numbers::Exact)
}

fn is_unmarked(got: &Response, behaviour: &Behaviour) -> bool {
    !behaviour.replay_header.is_empty() && !is_marked(got, behaviour)
}

fn content_flaw(
    given: &Response,
    got: &Response,
    behaviour: &Behaviour,
    numbers: Numbers,
) -> Option<String> {
    if given.status != got.status {
        return Some(format!(
            "its status is {} where the handler gave {}",
            got.status, given.status
        ));
    }
    if given.body == got.body
        || behaviour.bodies == Bodies::Json && json::is_equal(&given.body, &got.body, numbers)
    {
        return None;
    }
    if let Some(encoding) = got.header("content-encoding").next() {
        return Some(format!(
            "its body is encoded as `{}`, which this client did not ask for or could not decode",
            encoding.escape_ascii()
        ));
    }
    let same = given.body.iter().zip(got.body.iter()).take_while(|(a, b)| a == b).count();
    Some(format!(
        "its body has {} bytes where the handler gave {}, and differs from byte {same} on",
        got.body.len(),
        given.body.len()
    ))
}

fn header_flaw(
    name: &str,
    given: &Response,
    first: Option<&Response>,
    got: &Response,
) -> Option<String> {
    if got.header(name).eq(given.header(name)) {
        return None;
    }
    let (have, wanted) = (values(got, name), values(first.unwrap_or(given), name));
    // With no first answer to go by, allow for the charset that frameworks like to add.
    let has_charset =
        |(have, wanted): (&Vec<u8>, &Vec<u8>)| have.starts_with(&[wanted, &b";"[..]].concat());
    let is_reworked = first.is_none()
        && name == "content-type"
        && have.first().zip(wanted.first()).is_some_and(has_charset);
    (have != wanted && have != values(given, name) && !is_reworked).then(|| {
        format!("its `{name}` is {} where the original's was {}", shown(&have), shown(&wanted))
    })
}

/// A header's values, joined if HTTP lets them be.
fn values(response: &Response, name: &str) -> Vec<Vec<u8>> {
    let each = response.header(name);
    if name == "set-cookie" {
        return each.map(|value| value.to_vec()).collect();
    }
    let parts: Vec<&[u8]> =
        each.flat_map(|value| value.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii).collect();
    Vec::from_iter((!parts.is_empty()).then(|| parts.join(&b", "[..])))
}

fn shown(values: &[Vec<u8>]) -> String {
    let values: Vec<String> =
        values.iter().map(|value| format!("`{}`", value.escape_ascii())).collect();
    if values.is_empty() { "missing".to_owned() } else { values.join(" and ") }
}
