//! `isolation`: different scopes and keys never touch each other.

use crate::judge::case::protocol::Key;
use crate::judge::case::{Case, Exchange, Outcome};
use crate::judge::finding::Finding;
use crate::judge::ledger::Ledger;
use crate::terms::Rule;

pub(super) fn of_request(case: &Case<'_>, request: &Exchange<'_>) -> Option<Finding> {
    let finding = |why: String| {
        Finding::new(
            Rule::Isolation,
            request,
            request.closed,
            format!("{request} {}, though {why}", case.answer(request)),
        )
    };
    let behaviour = case.behaviour(request.server);
    let is_refusal =
        |status| [behaviour.conflict_status, behaviour.mismatch_status].contains(&status);
    match request.outcome {
        Outcome::Replay(run) => {
            let run = &case.facts.runs[run];
            let source = &case.facts.requests[run.request];
            (source.ledger != request.ledger || request.ledger.is_none())
                .then(|| finding(apart(request, source)).with(source).with_event(run.started))
        }
        Outcome::Strange
            if request.key == Key::Absent && is_refusal(request.response()?.status) =>
        {
            Some(finding("it has no key".to_owned()))
        }
        _ => None,
    }
}

pub(super) fn of_key(case: &Case<'_>, ledger: &Ledger<'_>, found: &mut Vec<Finding>) {
    found.extend(ledger.false_mismatches().filter(|(_, before)| before.is_none()).find_map(
        |(request, _)| {
            let other = ledger
                .namesake(case, request.life())
                .filter(|other| other.fingerprint != request.fingerprint)?;
            let message = format!(
                "{request} {}, as if for {other}, though {}",
                case.answer(request),
                apart(request, other)
            );
            Some(Finding::new(Rule::Isolation, request, request.closed, message).with(other))
        },
    ));
    found.extend(ledger.missed_under(case, Rule::Isolation, |opening| {
        let other = ledger.namesake(case, opening.during);
        other.map_or_else(String::new, |other| {
            format!("; it seems to have waited for {other}, but {}", apart(opening.request, other))
        })
    }));
}

fn apart(a: &Exchange<'_>, b: &Exchange<'_>) -> String {
    match (a.key.text(), b.key.text()) {
        (None, _) => format!("`{}` has no key", a.name),
        (_, None) => format!("`{}` has no key", b.name),
        (one, other) if one != other => "their keys differ".to_owned(),
        _ if a.request.scope == b.request.scope => "their paths differ".to_owned(),
        _ => format!("their scopes differ (`{}` and `{}`)", a.request.scope, b.request.scope),
    }
}
