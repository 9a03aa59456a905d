//! The stretches in which a request had nothing to wait for, and whether it made use of them.
//!
//! During a vacancy, any try would have run, replayed or met a mismatch. One that outlasts a poll,
//! or that ends in a conflict, was *missed*.

use super::{Claim, Freed, KeyHistory};
use crate::judge::Cause;
use crate::judge::allowance::Kind;
use crate::judge::case::{Call, Case, Exchange, Outcome};
use crate::judge::finding::Finding;
use crate::judge::time::{Ms, Span, Time, Timeline, micros, span};
use crate::profile::LastTry;
use crate::terms::{HARNESS, Rule};

/// A stretch of one request's life in which nobody can have been running under its key.
pub(in crate::judge) struct Vacancy<'c> {
    pub request: &'c Exchange<'c>,
    pub during: Span,
    /// The claim that was last in its way, by index.
    after: Option<usize>,
    /// When its next poll must have told it.
    pub due: Time,
    /// Whether it was still waiting after that.
    pub is_overdue: bool,
    /// Whether the try that led to its conflict must have fallen in this stretch.
    pub is_refused: bool,
}

pub(super) fn find<'c>(case: &Case<'_>, key: &KeyHistory<'c>) -> Vec<Vacancy<'c>> {
    let claims = &key.claims;
    let blocking = Timeline::new(claims.iter().map(Claim::blocking).zip(0..));
    let mut by_end =
        Vec::from_iter((0..claims.len()).filter(|&it| claims[it].blocking().length() >= 0));
    by_end.sort_by_key(|&it| (claims[it].freed().0, claims[it].run.is_some()));
    let mut vacancies = Vec::new();
    let may_wait = |it: &&&Exchange<'_>| it.server != HARNESS && it.outcome != Outcome::BodyRefused;
    for &request in key.requests.iter().filter(may_wait) {
        let resolved = case.resolved(request).at;
        let waiting = span(request.arrived().min(resolved), resolved);
        let blocks = |&index: &usize| {
            let claim: &Claim<'_> = &claims[index];
            (claim.is_for(request) || case.behaviour(request.server).mismatch_waits)
                && (claim.request.id != request.id || claim.run.is_none())
        };
        let blockers = || blocking.meeting(waiting).filter(blocks);
        // A request's own lost claim is no reason to refuse it: a retry under its token would win.
        let is_alone = request.outcome == Outcome::Conflict
            && blockers().all(|it| claims[it].request.id == request.id);
        let earlier = &by_end[..by_end.partition_point(|&it| claims[it].freed().0 < waiting.from)];
        let (mut from, mut after) = (waiting.from, earlier.last().copied());
        for index in blockers().filter(|_| !is_alone) {
            let blocked = claims[index].blocking();
            if blocked.from > from {
                vacancies.push(Vacancy::new(
                    case,
                    key,
                    request,
                    span(from, blocked.from - 1),
                    after,
                ));
            }
            if blocked.to >= from {
                (from, after) = (blocked.to + 1, Some(index));
            }
            if from > waiting.to {
                break;
            }
        }
        if from <= waiting.to {
            vacancies.push(Vacancy::new(case, key, request, span(from, waiting.to), after));
        }
    }
    vacancies
}

impl<'c> Vacancy<'c> {
    fn new(
        case: &Case<'_>,
        key: &KeyHistory<'_>,
        request: &'c Exchange<'c>,
        during: Span,
        after: Option<usize>,
    ) -> Self {
        assert!(request.sent.at <= during.from && during.from <= during.to);
        let server = request.server;
        let due = next_poll(case, request, during.from);
        let must_notice = case.behaviour(server).waiter_takes_over
            || during.from <= request.arrived()
            || after.is_some_and(|claim| key.claims[claim].freed().1 == Freed::Stored);
        let is_overdue = must_notice
            && due < during.to
            && case.down(server, span(request.sent.at, due)).is_none();
        let is_refused = key.is_conflict(case, request) && {
            let last_try = last_try(case, request);
            during.contains(last_try.from)
                && during.contains(last_try.to)
                && !key.may_meet_another_lock(case, request, last_try)
        };
        Self { request, during, after, due, is_overdue, is_refused }
    }

    /// Whether the request found the way clear when it came.
    pub fn is_on_arrival(&self) -> bool {
        self.during.from <= self.request.arrived()
    }

    /// Whether the request was late from the start, while its server's notifier had a fault.
    pub fn is_hindered(&self, case: &Case<'_>) -> bool {
        self.is_overdue
            && self.is_on_arrival()
            && !self.is_refused
            && case.notifier_fault(self.request.server, span(self.during.from, self.due)).is_some()
    }

    /// Whether the request asked the store by `time`. One that asked and was still turned away shows
    /// a fault in the record. One that did not ask shows a fault in the waiting.
    pub fn has_asked_by(&self, case: &Case<'_>, time: Time) -> bool {
        let from = case.operation_end(self.request.server, self.during.from);
        let asking = span(from, time.min(self.during.to) - 4 * case.hop);
        self.is_on_arrival() && !self.is_hindered(case)
            || case.calls_for(self.request, asking).any(Call::is_replied)
    }

    pub fn has_asked(&self, case: &Case<'_>) -> bool {
        self.has_asked_by(case, self.due)
    }
}

/// When a waiter must have acted on what was in the store at `from`.
fn next_poll(case: &Case<'_>, request: &Exchange<'_>, from: Time) -> Time {
    let (behaviour, allowed) = (case.behaviour(request.server), case.allowed(request.server));
    let longest = micros(behaviour.max_poll);
    let a_try = case.operation_time(request.server, from) + case.drift;
    // With a first gap of 50 ms, tries come at 0, 50, 150 and 350 ms: each gap is the time waited so
    // far plus the first gap.
    let doubling = behaviour.first_poll.map(|first| {
        let first = micros(first).max(1);
        (first << ((from - request.sent.at) / first + 1).ilog2()).min(longest)
    });
    let is_undisturbed =
        |gap: &Time| allowed.find(Kind::DELAYS, span(from, from + gap + a_try)).is_none();
    match doubling.filter(is_undisturbed) {
        Some(gap) => from + gap + a_try,
        None => allowed.done_by(from, longest + a_try),
    }
}

/// When the try that led to `request`'s conflict can have reached the store.
pub(in crate::judge) fn last_try(case: &Case<'_>, request: &Exchange<'_>) -> Span {
    let (server, life) = (request.server, request.life());
    let wait_end = (life.from + case.limits(server).wait - case.drift).clamp(life.from, life.to);
    let behaviour = case.behaviour(server);
    match behaviour.last_try {
        _ if !behaviour.waiter_takes_over => life,
        LastTry::AtDeadline => span(wait_end, life.to),
        LastTry::AroundDeadline => span(case.operation_start(server, wait_end, life.from), life.to),
    }
}

impl<'c> KeyHistory<'c> {
    /// Whether `request`'s answer can only mean that its key was running. A profile may give a
    /// conflict the status of a mismatch, or that of a store failure.
    pub fn is_conflict(&self, case: &Case<'_>, request: &Exchange<'_>) -> bool {
        let life = request.life();
        let is_refused = request.outcome == Outcome::Conflict
            || request.outcome == Outcome::Refusal && self.rivals(request, life).next().is_none();
        let is_5xx = request.response().is_some_and(|response| response.status >= 500);
        is_refused && !(is_5xx && case.failure(request.server, life).is_some())
    }

    pub fn missed(&self) -> impl Iterator<Item = &Vacancy<'c>> {
        self.vacancies.iter().filter(|vacancy| vacancy.is_overdue || vacancy.is_refused)
    }

    /// The claim whose end began `vacancy`.
    pub fn before(&self, vacancy: &Vacancy<'_>) -> Option<&Claim<'c>> {
        vacancy.after.map(|claim| &self.claims[claim])
    }

    /// Whether the request was refused while a different one can have had the key.
    pub fn has_met_rival(&self, vacancy: &Vacancy<'_>) -> bool {
        vacancy.request.outcome.is_refusal()
            && self.rivals(vacancy.request, vacancy.during).next().is_some()
    }

    /// The finding for a missed vacancy under `rule`, which adds `why`.
    pub fn finding(
        &self,
        case: &Case<'_>,
        rule: Rule,
        vacancy: &Vacancy<'_>,
        why: &str,
    ) -> Finding {
        let (request, before) = (vacancy.request, self.before(vacancy));
        let state =
            before.map_or("no other request with its key can have been running".into(), freeing);
        let due = match vacancy.is_refused {
            true => String::new(),
            false => format!(", so it was due by {}", Ms(vacancy.due)),
        };
        let message = format!("{request} {}, though {state}{due}{why}", case.fate(request));
        let finding = Finding::new(rule, request, case.resolved(request), message);
        let finding = before.into_iter().fold(finding, Finding::with_claim);
        let finding = finding.because(self.cause(case, rule, vacancy));
        if rule.is_correctness() { finding.wrong_record() } else { finding.trusting_the_record() }
            .timed_if(!(vacancy.is_refused && vacancy.is_on_arrival()))
            .beyond_if(before.is_none() && self.lost_own_claim(request))
    }

    /// The plainest bug that makes a request miss `vacancy`, and so break `rule`.
    fn cause(&self, case: &Case<'_>, rule: Rule, vacancy: &Vacancy<'_>) -> Cause {
        let freed = self.before(vacancy).map(|claim| claim.freed().1);
        match rule {
            Rule::Isolation => Cause::SharedIdentity,
            Rule::Unhindered => Cause::AwaitsNotifier,
            Rule::Mismatch => Cause::MismatchWaits,
            Rule::StoredBeforeAnswer => Cause::NotReplayed,
            Rule::Expiry if freed == Some(Freed::Released) => Cause::NotReleased,
            Rule::Expiry => Cause::NeverExpires,
            Rule::HonestConflict if self.lost_own_claim(vacancy.request) => Cause::LosesToItself,
            Rule::HonestConflict if freed.is_none() || vacancy.is_on_arrival() => {
                Cause::FalseConflict
            }
            Rule::HonestConflict => Cause::NoLastTry,
            Rule::Takeover if self.before(vacancy).is_some_and(|it| it.lock.is_some()) => {
                Cause::LockOutlivesHolder
            }
            _ if !vacancy.has_asked(case) => Cause::NoPoll,
            Rule::Takeover => Cause::NoTakeover,
            _ => Cause::IgnoresStore,
        }
    }
}

fn freeing(claim: &Claim<'_>) -> String {
    let ((by, freed), name) = (claim.freed(), claim.request.name);
    let by = Ms(by);
    match freed {
        Freed::Stored => format!("the response of `{name}` had to be stored by {by}"),
        Freed::Released => format!("`{name}` had to release the key by {by}"),
        Freed::LeaseEnded if claim.lock.is_some() => {
            format!("any lock that `{name}` held had ended with its connection by {by}")
        }
        Freed::LeaseEnded if claim.run.is_none() => {
            format!("any lease that `{name}` left behind had ended by {by}")
        }
        Freed::LeaseEnded => format!("the lease of `{name}` had ended by {by}"),
        Freed::KeyEnded => format!("the key of `{name}` had ended by {by}"),
        Freed::Replaced => format!("`{name}` had lost the key by {by}"),
    }
}
