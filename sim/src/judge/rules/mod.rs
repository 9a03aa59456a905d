//! One file for each rule. A rule reports the first thing that it finds on each key or server.

mod bounded_load;
mod deadline;
mod expiry;
mod fail_closed;
mod fencing;
mod honest_conflict;
mod isolation;
mod key_syntax;
mod layout;
mod linearizable;
mod mismatch;
mod poll_bound;
mod prompt_wake;
mod recovery;
mod run_once;
mod stored_before_answer;
mod survives;
mod takeover;
mod true_replay;
mod unhindered;

use super::case::{Case, Exchange};
use super::finding::Finding;
use super::ledger::Ledger;

type OfRequest = fn(&Case<'_>, &Exchange<'_>) -> Option<Finding>;
type OfKey = fn(&Case<'_>, &Ledger<'_>, &mut Vec<Finding>);

// Where two rules object to one event, the one that is listed first is told.
const OF_REQUEST: [OfRequest; 8] = [
    key_syntax::of_request,
    fail_closed::of_request,
    run_once::of_request,
    isolation::of_request,
    true_replay::of_request,
    unhindered::of_request,
    survives::of_request,
    stored_before_answer::of_request,
];
const OF_KEY: [OfKey; 14] = [
    key_syntax::of_key,
    isolation::of_key,
    expiry::of_key,
    mismatch::of_key,
    fencing::of_key,
    stored_before_answer::of_key,
    run_once::of_key,
    honest_conflict::of_key,
    true_replay::of_key,
    unhindered::of_key,
    takeover::of_key,
    poll_bound::of_key,
    recovery::of_key,
    prompt_wake::of_key,
];

/// What the rules made of a run.
pub(super) struct Hearing {
    pub findings: Vec<Finding>,
    /// Why a rule could not be decided.
    pub doubt: Option<String>,
}

pub(super) fn apply<'c>(case: &'c Case<'c>, ledgers: &[Ledger<'c>]) -> Hearing {
    let (mut findings, mut doubt) = (Vec::new(), None);
    for rule in OF_REQUEST {
        findings.extend(case.facts.requests.iter().filter_map(|request| rule(case, request)));
    }
    for ledger in ledgers {
        let before = findings.len();
        OF_KEY.iter().for_each(|rule| rule(case, ledger, &mut findings));
        if !findings[before..].iter().any(Finding::spoils_key) {
            match linearizable::of_key(case, ledger) {
                Ok(finding) => findings.extend(finding),
                Err(reason) => doubt = doubt.or(Some(reason)),
            }
        }
    }
    findings.extend(
        case.facts.requests.iter().filter_map(|request| deadline::of_request(case, request)),
    );
    layout::of_run(case, ledgers, &mut findings);
    expiry::of_records(case, &mut findings);
    bounded_load::of_run(case, ledgers, &mut findings);
    for server in case.servers() {
        findings.extend(recovery::of_server(case, server));
        survives::of_server(case, server, &mut findings);
    }
    Hearing { findings, doubt }
}
