//! Says which bugs could be behind a violation, and which store calls are most likely at fault.
//!
//! A rule names the plain cause of what it found. The modules here add the more particular causes
//! whose circumstances the history shows. One run seldom singles a cause out, so a violation has
//! several, and a report picks the few that explain all of its runs. None of this decides a verdict.

mod catalogue;
mod double_run;
mod record;
mod waiting;

pub use catalogue::Cause;

use super::case::{Case, Exchange};
use super::key::{Claim, KeyHistory};
use super::time::{Moment, Span, span};
use crate::history::RequestId;
use crate::terms::{FaultKind, Rule, ServerId};

/// One operation may be a transaction of several statements.
const MAX_SUSPECT_CALLS: usize = 4;

/// What a rule found.
pub(super) struct Symptom<'a> {
    pub rule: Rule,
    pub cause: Cause,
    pub at: Moment,
    pub server: ServerId,
    /// The one that it happened to comes first.
    pub requests: &'a [RequestId],
    /// Whether a record that went wrong earlier would explain it.
    pub trusts_record: bool,
}

/// What may be behind it.
#[derive(Default)]
pub(super) struct Diagnosis {
    /// The likeliest first.
    pub causes: Vec<Cause>,
    /// The events of the store calls that are at fault, if the likeliest cause is the true one.
    pub suspect_calls: Vec<usize>,
}

/// A diagnosis in the making.
struct Inquiry<'a, 'c> {
    case: &'c Case<'c>,
    symptom: &'a Symptom<'a>,
    found: Diagnosis,
}

pub(super) fn diagnose<'c>(
    case: &'c Case<'c>,
    keys: &[KeyHistory<'c>],
    symptom: &Symptom<'_>,
) -> Diagnosis {
    let mut inquiry = Inquiry { case, symptom, found: Diagnosis::default() };
    let request = inquiry.request(0);
    let on_key = request.and_then(|request| Some((request, &keys[request.identity?])));
    inquiry.of_server();
    if let Some((request, key)) = on_key {
        match key.double_runs().find(|twice| twice.second.request.id == request.id) {
            Some(twice) if symptom.cause == Cause::NotHeld => inquiry.of_double_run(key, twice),
            _ => inquiry.of_record(key, request),
        }
        inquiry.of_waiter(key, request);
    }
    // The plain cause of a double run depends on whether the first had stored its response.
    inquiry.add_if(symptom.cause != Cause::NotHeld, symptom.cause);
    if let Some((_, key)) = on_key.filter(|_| symptom.trusts_record && case.setup.generated) {
        inquiry.of_earlier_trouble(key);
    }
    let mut next = 0;
    while let Some(cause) = inquiry.found.causes.get(next) {
        cause.wider().iter().for_each(|&wider| inquiry.add_if(true, wider));
        next += 1;
    }
    inquiry.found
}

impl<'c> Inquiry<'_, 'c> {
    fn add_if(&mut self, is_possible: bool, cause: Cause) {
        if is_possible && !self.found.causes.contains(&cause) {
            self.found.causes.push(cause);
        }
    }

    /// Adds `cause`, whose fault would lie in these `calls`.
    fn blame(&mut self, cause: Cause, calls: Vec<usize>) {
        if self.found.causes.is_empty() {
            self.found.suspect_calls = calls;
        }
        self.add_if(true, cause);
    }

    fn request(&self, place: usize) -> Option<&'c Exchange<'c>> {
        self.symptom.requests.get(place).map(|&id| &self.case.facts.requests[id as usize])
    }

    /// The calls for `request`'s key that its server sent in `window`, and before the failure.
    fn calls(&self, request: &Exchange<'_>, window: Span) -> Vec<usize> {
        let family = |about: RequestId| self.case.facts.requests[about as usize].family;
        let calls = self.case.calls_for(request, window).filter(|call| {
            call.sent < self.symptom.at && call.about.is_none_or(|it| family(it) == request.family)
        });
        calls.map(|call| call.sent.event).collect()
    }

    /// The last few of those.
    fn last_calls(&self, request: &Exchange<'_>, window: Span) -> Vec<usize> {
        let mut calls = self.calls(request, window);
        calls.split_off(calls.len().saturating_sub(MAX_SUSPECT_CALLS))
    }

    /// The calls with which `claim` was won.
    fn claiming(&self, claim: &Claim<'_>) -> Vec<usize> {
        self.last_calls(claim.request, claim.granted)
    }

    /// The calls that followed the end of `claim`'s handler, to store its response or release its key.
    fn finishing(&self, claim: &Claim<'_>) -> Vec<usize> {
        let Some(ended) = claim.run.and_then(|run| run.ended) else { return Vec::new() };
        let soon = self.case.operation_end(claim.request.server, ended.at);
        let answered = claim.request.response().map_or(soon, |_| claim.request.closed.at);
        let mut calls = self.calls(claim.request, span(ended.at, answered));
        calls.truncate(MAX_SUSPECT_CALLS);
        calls
    }

    /// The kinds of fault that hit `server` in `window`, the latest first.
    fn faults_on(&self, server: ServerId, window: Span) -> Vec<FaultKind> {
        let mut hits = Vec::from_iter(self.case.facts.faults.iter().filter_map(|fault| {
            Some((fault.hits_on(server).rfind(|hit| window.contains(hit.at))?.at, fault.plan.kind))
        }));
        hits.sort();
        hits.into_iter().rev().map(|(_, kind)| kind).collect()
    }

    /// Whether a fault hit `server` or its store in `window`.
    fn is_disturbed(&self, server: ServerId, window: Span) -> bool {
        self.faults_on(server, window).iter().any(|kind| !kind.is_notifier_fault())
    }
}
