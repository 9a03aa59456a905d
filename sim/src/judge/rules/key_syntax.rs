//! `key-syntax`: well-formed keys are read, and malformed ones get 400.
//!
//! A check is a request whose key is malformed, quoted, or as long as a key can be.

use super::Log;
use crate::judge::Cause;
use crate::judge::case::protocol::{Key, MAX_KEY_LENGTH};
use crate::judge::case::{Case, Exchange, Outcome};
use crate::judge::finding::Finding;
use crate::judge::key::{DoubleRun, KeyHistory};
use crate::terms::Rule;

const SHOWN_BYTES: usize = 60;

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    for request in &case.facts.requests {
        let is_unusual = match &request.key {
            Key::Absent => false,
            Key::Valid(key) => {
                key.len() == MAX_KEY_LENGTH || request.request.key_headers[0][..] != key[..]
            }
            Key::Malformed(_) => true,
        };
        if is_unusual && is_served(request) {
            log.count(None);
        }
        log.report(misread(case, request));
    }
    // A seed mixes spellings freely, so there they say nothing about why a key ran twice.
    let double_runs =
        keys.iter().flat_map(KeyHistory::double_runs).filter(|_| !case.setup.generated);
    log.report(double_runs.filter_map(|twice| spelled_apart(case, twice)));
}

/// An HTTP server may hang up on a header that it dislikes, so no answer proves nothing.
fn is_served(request: &Exchange<'_>) -> bool {
    request.run.is_some() || request.response().is_some()
}

fn misread(case: &Case<'_>, request: &Exchange<'_>) -> Option<Finding> {
    let is_refused = request.outcome == Outcome::BadKey && request.run.is_none();
    let why = match request.key {
        Key::Malformed(flaw) if is_served(request) && !is_refused => {
            format!("its key {} {flaw} and must get 400", shown(request))
        }
        Key::Valid(_) if is_refused => format!("its key {} is well formed", shown(request)),
        Key::Absent if is_refused => "a request needs no key".to_owned(),
        _ => return None,
    };
    let message = format!("{request} {}, though {why}", case.fate(request));
    let cause = if is_refused { Cause::GoodKeyRefused } else { Cause::BadKeyAccepted };
    Some(Finding::new(Rule::KeySyntax, request, case.resolved(request), message).because(cause))
}

fn spelled_apart(case: &Case<'_>, twice: DoubleRun<'_, '_>) -> Option<Finding> {
    let (first, second) = (twice.first.request, twice.second.request);
    (first.request.key_headers != second.request.key_headers && twice.first.is_for(second)).then(
        || {
            let why = format!(": {} and {} are one key", shown(first), shown(second));
            twice.finding(case, Rule::KeySyntax, &why)
        },
    )
}

fn shown(request: &Exchange<'_>) -> String {
    let values: Vec<&[u8]> = request.request.key_headers.iter().map(|value| &value[..]).collect();
    let value = values.join(&b", "[..]);
    match value.get(..SHOWN_BYTES) {
        Some(start) => format!("`{}…` ({} bytes)", String::from_utf8_lossy(start), value.len()),
        None => format!("`{}`", String::from_utf8_lossy(&value)),
    }
}
