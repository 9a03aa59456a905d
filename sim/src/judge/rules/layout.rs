//! `layout`: stored records and notification payloads have the shared format.
//!
//! It sees only what the harness read from the store and heard on the channel, so only live runs.
//! A check is a record that the harness read, or planted for the subject to read.

use std::collections::BTreeSet;

use super::Log;
use crate::history::{Octets, Record, Response};
use crate::judge::Cause;
use crate::judge::NotifierState;
use crate::judge::allowance::Kind;
use crate::judge::case::{Case, Exchange, protocol};
use crate::judge::finding::Finding;
use crate::judge::key::{Claim, KeyHistory};
use crate::judge::time::{MILLISECOND, Moment, Ms, Span, Time, span, within};
use crate::profile::{Bodies, Layout};
use crate::terms::{HARNESS, Rule};

const NEVER_STORED: [&str; 5] =
    ["content-length", "transfer-encoding", "connection", "keep-alive", "idempotent-replayed"];

/// A flaw, as the end of a sentence about the record.
type Checked = Result<(), String>;

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    if case.setup.servers.iter().any(|server| server.layout == Layout::Own) {
        return;
    }
    let planted = case.facts.requests.iter().filter(|request| request.server == HARNESS);
    (0..case.facts.inspections.len() + planted.count()).for_each(|_| log.count(None));
    log.report(case.facts.inspections.iter().filter_map(|&(at, request, record)| {
        let request = &case.facts.requests[request];
        let key = &keys[request.identity?];
        // The harness read it a little before it said so.
        let read = span(case.operation_start(HARNESS, at.at, 0), at.at);
        let flaw = match record.filter(|record| record.ttl_left_ms.is_none_or(|left| left > 0)) {
            Some(record) => check_record(case, key, record, read).err()?,
            None => missing(key, request, at)?,
        };
        let message = format!("the record for {request}, read at {}, {flaw}", Ms(at.at));
        Some(
            Finding::new(Rule::Layout, request, at, message)
                .because(Cause::WrongLayout)
                .trusting_the_record(),
        )
    }));
    log.report(malformed_payload(case).or_else(|| unheard(case, keys)));
}

fn missing(key: &KeyHistory<'_>, request: &Exchange<'_>, at: Moment) -> Option<String> {
    key.present(span(at.at, at.at))
        .find(|claim| claim.run.is_some() && claim.granted.to <= at.at && claim.gone() > at.at)?;
    Some(format!("is missing or has ended: it must be under the identity {}", identity(request)?))
}

fn identity(request: &Exchange<'_>) -> Option<String> {
    Some(protocol::identity(&request.request.scope, request.key.text()?))
}

fn require(holds: bool, flaw: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(flaw()) }
}

/// The record must be that of one of the claims that can have been there.
fn check_record(case: &Case<'_>, key: &KeyHistory<'_>, record: &Record, read: Span) -> Checked {
    let mut told = None;
    for claim in key.present(read) {
        let Err(flaw) = check_against(case, claim, record, read) else { return Ok(()) };
        if told.is_none() || claim.run.is_some() {
            told = Some(flaw);
        }
    }
    Err(told.unwrap_or_else(|| "is still there, though it was released or has ended".to_owned()))
}

fn check_against(case: &Case<'_>, claim: &Claim<'_>, record: &Record, read: Span) -> Checked {
    let wanted = protocol::fingerprint(claim.request.request);
    let has = record.fingerprint.as_deref().unwrap_or("none");
    require(has == wanted, || {
        format!("has the fingerprint {has}, where the request's is {wanted}")
    })?;
    record
        .ttl_left_ms
        .map_or(Ok(()), |left| ends_within(left, read, claim.key_end, "its key", case.ttl))?;
    let Some(status) = &record.status else {
        let token = record.token.as_deref().unwrap_or_default();
        require(is_hex(token, 32), || {
            format!("is running with the token `{token}`, which is not 32 lower-case hex digits")
        })?;
        require(record.headers.is_none() && record.body.is_none(), || {
            "has headers or a body, but no status".to_owned()
        })?;
        let is_overdue =
            claim.effective_ending().is_some_and(|ending| ending.window.to < read.from);
        require(!is_overdue, || "is still running after its request has ended".to_owned())?;
        let left = record.lease_left_ms.ok_or("is running, but has no lease")?;
        return ends_within(left, read, claim.lease_end, "its lease", case.lease);
    };
    require(record.token.is_none() && record.lease_left_ms.is_none(), || {
        "is completed, but still has a token or a lease".to_owned()
    })?;
    // A throw that was stored is the server's own response, of which the handler knows nothing.
    if claim.ending.is_some_and(|it| it.stores) && claim.run.is_some_and(|it| it.response.is_none())
    {
        return Ok(());
    }
    let given = claim
        .run
        .and_then(|run| run.response)
        .ok_or("has a status, though its handler has given none")?;
    require(*status == given.status.to_string(), || {
        format!("has the status `{status}`, where the handler gave {}", given.status)
    })?;
    let behaviour = case.behaviour(claim.request.server);
    let body = record.body.as_ref().ok_or("is completed, but has no body")?;
    let json = |body: &Octets| serde_json::from_slice::<serde_json::Value>(body).ok();
    let is_same = *body == given.body
        || behaviour.bodies == Bodies::Json
            && json(body).is_some_and(|it| Some(it) == json(&given.body));
    require(is_same, || {
        format!("has a body of {} bytes that is not the handler's {}", body.len(), given.body.len())
    })?;
    check_headers(record.headers.as_deref().unwrap_or_default(), given, |name| {
        behaviour.replays_header(name)
    })
}

fn ends_within(left_ms: i64, read: Span, lawful: Span, what: &str, length: Time) -> Checked {
    let left = left_ms.clamp(-1 << 40, 1 << 40) * MILLISECOND;
    require(
        span(read.from + left - MILLISECOND, read.to + left + MILLISECOND).meets(lawful),
        || {
            format!(
                "has {} left of {what}, which does not fit a length of {} and an end from {} to {}",
                Ms(left),
                Ms(length),
                Ms(lawful.from),
                Ms(lawful.to)
            )
        },
    )
}

fn check_headers(text: &str, given: &Response, is_kept: impl Fn(&str) -> bool) -> Checked {
    let stored: Vec<(String, Octets)> = serde_json::from_str(text)
        .map_err(|error| format!("has headers that are not a JSON array of [name, value] pairs, a character to a byte: {error}"))?;
    for (name, _) in &stored {
        require(!name.bytes().any(|byte| byte.is_ascii_uppercase()), || {
            format!("has the header name `{name}`, which is not in lower case")
        })?;
        require(!NEVER_STORED.contains(&name.as_str()), || {
            format!("has the header `{name}`, which is never stored")
        })?;
    }
    let joined = |headers: &[(String, Octets)], name: &str| {
        let values: Vec<&[u8]> =
            headers.iter().filter(|(has, _)| has == name).map(|(_, value)| &value[..]).collect();
        (!values.is_empty())
            .then(|| values.join(if name == "set-cookie" { &b"\n"[..] } else { b", " }))
    };
    given.headers.iter().filter(|(name, _)| is_kept(name)).try_for_each(|(name, _)| {
        let (has, wanted) =
            (joined(&stored, name), joined(&given.headers, name).unwrap_or_default());
        // A framework may add a charset before the library sees the response.
        let fits = has
            .is_some_and(|has| has == wanted || name == "content-type" && has.starts_with(&wanted));
        require(fits, || format!("lacks the handler's `{name}: {}`", wanted.escape_ascii()))
    })
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn malformed_payload(case: &Case<'_>) -> Option<Finding> {
    let &(at, payload) = case.facts.overheard.iter().find(|(_, payload)| !is_hex(payload, 64))?;
    let shown: String = payload.chars().take(100).collect();
    let message = format!(
        "the payload `{shown}`, heard at {}, is not an identity in 64 lower-case hex digits",
        Ms(at.at)
    );
    Some(Finding::of_server(Rule::Layout, 1, at, message).because(Cause::WrongLayout))
}

/// An ending that was followed by a payload, but never by its identity. A payload alone proves
/// nothing, since a listener's probe is a random identity.
fn unheard(case: &Case<'_>, keys: &[KeyHistory<'_>]) -> Option<Finding> {
    let overheard = &case.facts.overheard;
    let payloads: BTreeSet<&str> = overheard.iter().map(|&(_, payload)| payload).collect();
    let identities = || case.facts.requests.iter().filter_map(identity);
    if payloads.is_empty() || identities().any(|identity| payloads.contains(identity.as_str())) {
        return None;
    }
    keys.iter().flat_map(KeyHistory::runs).find_map(|claim| {
        let (request, ending) = (claim.request, claim.effective_ending()?);
        let window = span(ending.began.at, case.operation_end(request.server, ending.window.to));
        let &(at, payload) = within(overheard, window, |(at, _)| at.at).first()?;
        let is_owed = window.to < case.end.at
            && case.allowed(request.server).find(Kind::SETBACKS, window).is_none()
            && case.notifier(request, request, window) == NotifierState::Healthy;
        let message = format!(
            "when {request} ended, the channel carried `{payload}` and never its identity {}",
            identity(request)?
        );
        is_owed.then(|| {
            Finding::new(Rule::Layout, request, at, message)
                .because(Cause::WrongLayout)
                .with_claim(claim)
                .timed()
        })
    })
}
