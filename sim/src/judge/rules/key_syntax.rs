//! `key-syntax`: well-formed keys are read, and malformed ones get 400.

use crate::judge::case::protocol::Key;
use crate::judge::case::{Case, Exchange, Outcome};
use crate::judge::finding::Finding;
use crate::judge::ledger::Ledger;
use crate::terms::Rule;

const SHOWN_BYTES: usize = 60;

pub(super) fn of_request(case: &Case<'_>, request: &Exchange<'_>) -> Option<Finding> {
    let is_refused = request.outcome == Outcome::BadKey && request.run.is_none();
    // An HTTP server may hang up on a header that it dislikes, so no answer proves nothing.
    let is_served = request.run.is_some() || request.response().is_some();
    let why = match request.key {
        Key::Malformed(flaw) if is_served && !is_refused => {
            format!("its key {} {flaw} and must get 400", shown(request))
        }
        Key::Valid(_) if is_refused => format!("its key {} is well formed", shown(request)),
        Key::Absent if is_refused => "a request needs no key".to_owned(),
        _ => return None,
    };
    let message = format!("{request} {}, though {why}", case.fate(request));
    Some(Finding::new(Rule::KeySyntax, request, case.resolved(request), message))
}

pub(super) fn of_key(case: &Case<'_>, ledger: &Ledger<'_>, found: &mut Vec<Finding>) {
    found.extend(ledger.clash_under(case, Rule::KeySyntax, |first, second| {
        format!(": {} and {} are one key", shown(first.request), shown(second.request))
    }));
}

fn shown(request: &Exchange<'_>) -> String {
    let values: Vec<&[u8]> = request.request.key_headers.iter().map(|value| &value[..]).collect();
    let value = values.join(&b", "[..]);
    match value.get(..SHOWN_BYTES) {
        Some(start) => format!("`{}…` ({} bytes)", String::from_utf8_lossy(start), value.len()),
        None => format!("`{}`", String::from_utf8_lossy(&value)),
    }
}
