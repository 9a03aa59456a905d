//! `isolation`: different scopes and keys never touch each other.
//!
//! A check is a request that was served after one with another identity had run.

use super::Log;
use crate::judge::Cause;
use crate::judge::case::protocol::Key;
use crate::judge::case::{Case, Exchange, Outcome};
use crate::judge::finding::Finding;
use crate::judge::key::{KeyHistory, Vacancy};
use crate::judge::time::Span;
use crate::terms::Rule;

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    let runner = |run: usize| &case.facts.requests[case.facts.runs[run].request];
    // Of any two runs that are apart, one is apart from each request.
    let runs = 0..case.facts.runs.len();
    let firsts = [runs.clone().next(), runs.clone().find(|&run| are_apart(runner(0), runner(run)))];
    for request in &case.facts.requests {
        let is_earlier = |&run: &usize| case.facts.runs[run].started < case.resolved(request);
        let is_served = request.run.is_some() || request.response().is_some();
        if is_served
            && firsts
                .into_iter()
                .flatten()
                .filter(is_earlier)
                .any(|run| are_apart(request, runner(run)))
        {
            log.count_for(case, request, None);
        }
        log.report(wrong_answer(case, request));
    }
    for key in keys {
        let unexplained = key.false_mismatches().filter(|(_, before)| before.is_none());
        log.report(unexplained.filter_map(|(request, _)| refused_for_another(case, key, request)));
        log.report(key.missed().filter_map(|vacancy| waited_for_another(case, key, vacancy)));
    }
}

fn are_apart(a: &Exchange<'_>, b: &Exchange<'_>) -> bool {
    a.id != b.id && (a.identity != b.identity || a.identity.is_none())
}

fn wrong_answer(case: &Case<'_>, request: &Exchange<'_>) -> Option<Finding> {
    let finding = |why: String| {
        let message = format!("{request} {}, though {why}", case.answer(request));
        Finding::new(Rule::Isolation, request, request.closed, message)
            .because(Cause::SharedIdentity)
            .corrupting()
    };
    let behaviour = case.behaviour(request.server);
    let is_refusal =
        |status| [behaviour.conflict_status, behaviour.mismatch_status].contains(&status);
    match request.outcome {
        Outcome::Replay(run) => {
            let run = &case.facts.runs[run];
            let source = &case.facts.requests[run.request];
            are_apart(request, source)
                .then(|| finding(difference(request, source)).with(source).with_event(run.started))
        }
        Outcome::Strange
            if request.key == Key::Absent && is_refusal(request.response()?.status) =>
        {
            Some(finding("it has no key".to_owned()))
        }
        _ => None,
    }
}

fn refused_for_another(
    case: &Case<'_>,
    key: &KeyHistory<'_>,
    request: &Exchange<'_>,
) -> Option<Finding> {
    let other =
        namesake(case, key, request.life()).filter(|it| it.fingerprint != request.fingerprint)?;
    let (answer, why) = (case.answer(request), difference(request, other));
    let message = format!("{request} {answer}, as if for {other}, though {why}");
    Some(
        Finding::new(Rule::Isolation, request, request.closed, message)
            .because(Cause::SharedIdentity)
            .with(other)
            .corrupting(),
    )
}

/// A request that waited, with nothing on its own key to wait for.
fn waited_for_another(
    case: &Case<'_>,
    key: &KeyHistory<'_>,
    vacancy: &Vacancy<'_>,
) -> Option<Finding> {
    let is_explained = key.before(vacancy).is_some()
        || key.has_met_rival(vacancy)
        || key.lost_own_claim(vacancy.request)
        || vacancy.is_hindered(case);
    let other = namesake(case, key, vacancy.during).filter(|_| !is_explained)?;
    let why = format!(
        "; it seems to have waited for {other}, but {}",
        difference(vacancy.request, other)
    );
    Some(key.finding(case, Rule::Isolation, vacancy, &why))
}

/// A request with a like key, or this key in another scope, that had run by the end of `window`.
fn namesake<'a>(
    case: &'a Case<'a>,
    key: &KeyHistory<'_>,
    window: Span,
) -> Option<&'a Exchange<'a>> {
    const MOST_CONSIDERED: usize = 64;
    let facts = &case.facts;
    let family = facts.families[key.requests.first()?.family?].iter();
    let others = family.filter(|&&it| it != key.identity).flat_map(|&it| &facts.identities[it]);
    let mut others = others.take(MOST_CONSIDERED).map(|&request| &facts.requests[request]);
    others.find(|other| case.run_of(other).is_some_and(|run| run.started.at <= window.to))
}

fn difference(a: &Exchange<'_>, b: &Exchange<'_>) -> String {
    match (a.key.text(), b.key.text()) {
        (None, _) => format!("`{}` has no key", a.name),
        (_, None) => format!("`{}` has no key", b.name),
        (one, other) if one != other => "their keys differ".to_owned(),
        _ if a.request.scope == b.request.scope => "their paths differ".to_owned(),
        _ => format!("their scopes differ (`{}` and `{}`)", a.request.scope, b.request.scope),
    }
}
