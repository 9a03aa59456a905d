//! `mismatch`: no request gets the response of a different one or takes its key over. A mismatch is
//! answered at once, and only when true.
//!
//! A check is a request that met the record of a different one.

use super::Log;
use crate::judge::Cause;
use crate::judge::case::{Case, Exchange, Outcome};
use crate::judge::finding::Finding;
use crate::judge::key::{KeyHistory, Vacancy};
use crate::judge::time::{Ms, instant, span};
use crate::profile::Fingerprint;
use crate::terms::Rule;

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    let status = |request: &Exchange<'_>| case.behaviour(request.server).mismatch_status;
    for key in keys {
        key.requests.iter().for_each(|request| count(case, key, request, log));
        let of_rivals = key.double_runs().filter(|twice| !twice.first.is_for(twice.second.request));
        log.report(of_rivals.map(|twice| {
            let (first, second) = (twice.first.request, twice.second.request);
            let (part, status) = (difference(first, second), status(second));
            twice.finding(
                case,
                Rule::Mismatch,
                &format!(": they differ in their {part}, so it had to get {status}"),
            )
        }));
        let of_rivals = key.replays(case).filter(|(request, source)| !source.is_for(request));
        log.report(of_rivals.map(|(request, source)| {
            let (answer, part) = (case.answer(request), difference(request, source.request));
            let message = format!(
                "{request} {answer}, though they differ in their {part}, so it had to get {}",
                status(request)
            );
            Finding::new(Rule::Mismatch, request, request.closed, message)
                .because(Cause::NoFingerprint)
                .with_claim(source)
        }));
        log.report(key.false_mismatches().map(|(request, _)| {
            let answer = case.answer(request);
            let why = match case.behaviour(request.server).fingerprint {
                Fingerprint::None => "its profile says that requests have no fingerprint",
                _ => "no different request can have had its key then",
            };
            let message =
                format!("{request} {answer}, though {why}{}", likely_reason(key, request));
            Finding::new(Rule::Mismatch, request, request.closed, message)
                .because(Cause::FalseMismatch)
                .wrong_record()
        }));
        log.report(key.vacancies.iter().filter_map(|vacancy| kept_waiting(case, key, vacancy)));
        let is_prompt =
            |vacancy: &&Vacancy<'_>| !case.behaviour(vacancy.request.server).mismatch_waits;
        log.report(key.missed().filter(|it| key.has_met_rival(it)).filter(is_prompt).map(
            |vacancy| {
                let why = format!(
                    "; a different request had the key, so it had to get {}",
                    status(vacancy.request)
                );
                key.finding(case, Rule::Mismatch, vacancy, &why)
            },
        ));
    }
}

fn count(case: &Case<'_>, key: &KeyHistory<'_>, request: &Exchange<'_>, log: &mut Log) {
    let resolved = case.resolved(request).at;
    let waivers = key.rivals(request, instant(resolved)).filter_map(|rival| {
        let stands = resolved < rival.key_end.from.min(rival.released()).min(rival.vanished());
        stands.then(|| rival.doubt.or(rival.data_loss.filter(|_| rival.wiped() <= resolved)))
    });
    if let Some(waiver) = waivers.min_by_key(Option::is_some) {
        log.count(waiver);
    }
}

/// What can have made the subject take `request` for a different one.
fn likely_reason(key: &KeyHistory<'_>, request: &Exchange<'_>) -> String {
    let earlier = key.requests.iter().filter(|it| it.sent < request.sent);
    let mut reasons = earlier.filter_map(|other| match other.request {
        sent if sent.breaks_off => Some(format!(
            "; the body of `{}` broke off, and a part of a body must not claim the key",
            other.name
        )),
        sent if sent.accept_encoding != request.request.accept_encoding => Some(format!(
            "; `{}` had another `Accept-Encoding`, which is no part of the fingerprint",
            other.name
        )),
        _ => None,
    });
    reasons.next().unwrap_or_default()
}

/// A request that arrived to find a different one's record, and was not told so at once.
fn kept_waiting(case: &Case<'_>, key: &KeyHistory<'_>, vacancy: &Vacancy<'_>) -> Option<Finding> {
    let (request, server) = (vacancy.request, vacancy.request.server);
    if !vacancy.is_on_arrival() || case.behaviour(server).mismatch_waits {
        return None;
    }
    let (sent, resolved) = (vacancy.during.from, case.resolved(request));
    let due = case.operation_end(server, sent);
    let is_late = resolved.at > due && case.down(server, span(sent, due)).is_none();
    if !is_late && request.outcome != Outcome::Conflict {
        return None;
    }
    let rival = key.rivals(request, instant(sent)).find(|claim| {
        claim.run.is_some() && claim.granted.to <= sent && claim.gone() > due.min(resolved.at)
    })?;
    let message = format!(
        "{request} {}, though `{}`, with another {}, had held the key since {}, so it had to get {} at once",
        case.fate(request),
        rival.request.name,
        difference(request, rival.request),
        Ms(rival.granted.to),
        case.behaviour(server).mismatch_status,
    );
    let finding = Finding::new(Rule::Mismatch, request, resolved, message)
        .because(Cause::MismatchWaits)
        .with_claim(rival);
    Some(match request.outcome {
        Outcome::Conflict => finding.wrong_record(),
        _ => finding.trusting_the_record().timed(),
    })
}

fn difference(a: &Exchange<'_>, b: &Exchange<'_>) -> &'static str {
    match (a.request, b.request) {
        (a, b) if a.body != b.body => "body",
        (a, b) if a.method() != b.method() => "method",
        _ => "path or query",
    }
}
