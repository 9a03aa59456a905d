//! The rare situations that a sweep has to reach before its silence means anything.

use std::collections::BTreeSet;

use super::allowance::Kind;
use super::case::{Case, Closing, Exchange, Outcome};
use super::key::{Claim, Freed, KeyHistory};
use super::time::{Span, Time, span, within};
use crate::history::Fate;
use crate::terms::{Notifier, named};

named! {
    /// A rare situation that a long sweep has to reach.
    pub enum Situation {
        /// A notification arrived while its waiter's claim was on the wire.
        WakeDuringClaim = "wake-during-claim",
        /// A notification arrived just as its waiter's wait ran out.
        WakeAtDeadline = "wake-at-deadline",
        /// A waiter was woken by a forged notification.
        ForgedWake = "forged-wake",
        /// A run ended while its waiter's server was between two listeners.
        EndedInReconnectGap = "ended-in-reconnect-gap",
        /// A waiter was woken through a listener that had replaced an earlier one.
        WakeAfterRelisten = "wake-after-relisten",
        /// A claim reached the store, its reply was lost, and the request ran all the same.
        ClaimReplyLost = "claim-reply-lost",
        /// A complete or a release reached the store, and its reply was lost.
        EndingReplyLost = "ending-reply-lost",
        /// A store call could still take effect after its request had been answered.
        CallOutlivedRequest = "call-outlived-request",
        /// A run that had been taken over came to store its response.
        StaleComplete = "stale-complete",
        /// A run that had been taken over came to release the key.
        StaleRelease = "stale-release",
        /// A run ended after its lease with nobody having taken over, and was replayed.
        LateCompleteKept = "late-complete-kept",
        /// A key ran again after its holder's server had died.
        TakeoverFromDead = "takeover-from-dead",
        /// A key ran again while its holder's server was paused.
        TakeoverFromPaused = "takeover-from-paused",
        /// A waiter ran because the holder released the key.
        WaiterRanAfterRelease = "waiter-ran-after-release",
        /// A waiter got a mismatch, because a different request took the key first.
        MismatchAfterWaiting = "mismatch-after-waiting",
        /// A waiter sat out its whole wait, and got a conflict.
        ConflictAfterWaiting = "conflict-after-waiting",
        /// Two requests waited for one run on one server at once.
        SharedWait = "shared-wait",
        /// A client left while its request was waiting.
        WaiterLeft = "waiter-left",
        /// A duplicate was answered before the request that ran.
        DuplicateAnsweredFirst = "duplicate-answered-first",
        /// A run whose client had left was replayed.
        ReplayAfterDisconnect = "replay-after-disconnect",
        /// A stored response reached the end of its ttl, and the key ran again.
        RunAfterTtl = "run-after-ttl",
        /// A key reached the end of its ttl while its handler was running.
        TtlEndedMidRun = "ttl-ended-mid-run",
        /// The store lost a stored response, and the key ran again.
        RunAfterDataLoss = "run-after-data-loss",
        /// A request failed without running, because the store did.
        FailedClosed = "failed-closed",
        /// A batch reached the store, and its reply was lost.
        BatchReplyLost = "batch-reply-lost",
        /// A client left while its claim was in a batch.
        LeftDuringBatch = "left-during-batch",
    }
}

struct Reached(BTreeSet<Situation>);

impl Reached {
    fn note(&mut self, situation: Situation, is_reached: impl FnOnce() -> bool) {
        if !self.0.contains(&situation) && is_reached() {
            self.0.insert(situation);
        }
    }
}

pub(super) fn reached(case: &Case<'_>, keys: &[KeyHistory<'_>]) -> BTreeSet<Situation> {
    let mut reached = Reached(BTreeSet::new());
    for key in keys {
        for request in &key.requests {
            of_request(case, request, &mut reached);
            let sent = request.sent.at;
            let is_awaited = |claim: &&Claim<'_>| {
                claim.is_for(request)
                    && claim.run.is_some_and(|run| {
                        run.started < request.sent
                            && run
                                .ended
                                .or(run.abandoned)
                                .is_none_or(|ended| ended.at > sent + 4 * case.hop)
                    })
            };
            if let Some(awaited) = key.present(span(sent, sent)).find(is_awaited) {
                of_waiter(case, key, request, awaited, &mut reached);
            }
        }
        key.runs().for_each(|claim| of_run(case, claim, &mut reached));
    }
    reached.0
}

/// The calls in `window` that name the request's key and have ended: when they were sent, when they
/// ended, and how.
fn calls(
    case: &Case<'_>,
    request: &Exchange<'_>,
    window: Span,
) -> impl Iterator<Item = (Time, Time, Fate)> {
    let named = case.calls_for(request, window).filter(|call| call.about.is_some());
    named.filter_map(|call| call.ended.map(|(ended, fate)| (call.sent.at, ended.at, fate)))
}

fn of_request(case: &Case<'_>, request: &Exchange<'_>, reached: &mut Reached) {
    let (life, allowed) = (request.life(), case.allowed(request.server));
    let batched = || case.calls_for(request, life).filter(|call| call.is_in_batch);
    reached.note(Situation::LeftDuringBatch, || {
        request.closing == Closing::Disconnected
            && batched().any(|call| call.ended.is_some_and(|(end, _)| end > request.closed))
    });
    if allowed.find(Kind::DELAYS, life).is_none() {
        return;
    }
    reached.note(Situation::BatchReplyLost, || {
        batched().any(|call| matches!(call.ended, Some((_, Fate::ReplyLost))))
    });
    let lost_reply =
        |window| calls(case, request, window).any(|(.., fate)| fate == Fate::ReplyLost);
    reached.note(Situation::FailedClosed, || {
        request.outcome == Outcome::Error && request.run.is_none()
    });
    reached.note(Situation::CallOutlivedRequest, || {
        let is_late = |(_, ended, fate)| {
            ended > life.to + case.hop && matches!(fate, Fate::Replied | Fate::ReplyLost)
        };
        request.response().is_some()
            && calls(case, request, span(life.from, life.to - 2 * case.hop)).any(is_late)
    });
    if let Some(run) = case.run_of(request) {
        reached.note(Situation::ClaimReplyLost, || lost_reply(span(life.from, run.started.at)));
        reached.note(Situation::EndingReplyLost, || {
            run.ended.is_some_and(|ended| lost_reply(span(ended.at, life.to)))
        });
    }
}

fn of_waiter(
    case: &Case<'_>,
    key: &KeyHistory<'_>,
    request: &Exchange<'_>,
    awaited: &Claim<'_>,
    reached: &mut Reached,
) {
    let (server, hop) = (request.server, case.hop);
    let (traffic, waiting) =
        (case.traffic(server), span(request.sent.at, case.resolved(request).at));
    let is_its_key = |about: u32| case.facts.requests[about as usize].identity == request.identity;
    let wakes = || {
        within(&traffic.deliveries, waiting, |it| it.at)
            .iter()
            .filter(|it| it.about.is_some_and(is_its_key))
    };
    let true_wakes = || wakes().filter(|wake| !wake.forged).map(|wake| wake.at);
    let wait_end = waiting.from + case.limits(server).wait;
    reached.note(Situation::ForgedWake, || wakes().any(|wake| wake.forged));
    reached.note(Situation::WakeAtDeadline, || {
        wait_end > waiting.from && true_wakes().any(|at| (at - wait_end).abs() <= 2 * hop)
    });
    reached.note(Situation::WakeAfterRelisten, || {
        true_wakes().any(|at| traffic.subscriptions.until(at) > 1)
    });
    reached.note(Situation::WakeDuringClaim, || {
        true_wakes().any(|at| {
            calls(case, request, span(waiting.from, at + hop)).any(|(_, ended, _)| ended >= at)
        })
    });
    reached.note(Situation::EndedInReconnectGap, || {
        let ended = awaited
            .effective_ending()
            .map(|ending| ending.window)
            .filter(|window| waiting.contains(window.to));
        case.setup.pair.notifier != Notifier::None
            && awaited.request.server != server
            && ended.is_some_and(|ended| {
                !case.listens(server, ended) && traffic.subscriptions.until(ended.from) > 0
            })
            && case.down(server, waiting).is_none()
    });
    reached.note(Situation::WaiterRanAfterRelease, || {
        request.run.is_some() && awaited.freed().1 == Freed::Released
    });
    reached.note(Situation::MismatchAfterWaiting, || request.outcome == Outcome::Mismatch);
    reached.note(Situation::ConflictAfterWaiting, || {
        request.outcome == Outcome::Conflict && wait_end > waiting.from
    });
    reached.note(Situation::WaiterLeft, || {
        request.run.is_none() && request.closing == Closing::Disconnected
    });
    reached.note(Situation::SharedWait, || {
        let later =
            within(&key.requests, span(waiting.from, waiting.to - 4 * hop), |other| other.sent.at);
        later
            .iter()
            .any(|other| other.id > request.id && other.server == server && awaited.is_for(other))
    });
}

fn of_run(case: &Case<'_>, claim: &Claim<'_>, reached: &mut Reached) {
    let (request, Some(run)) = (claim.request, claim.run) else { return };
    let allowed = case.allowed(request.server);
    let (running, replaced) =
        (span(run.started.at, run.ended.or(run.abandoned).unwrap_or(case.end).at), claim.replaced);
    let is_replaced = replaced <= case.end.at;
    let stale = claim.ending.filter(|ending| ending.is_sure() && replaced < ending.began.at);
    let is_stored = claim.effective_ending().is_some_and(|ending| ending.stores);
    reached.note(Situation::StaleComplete, || stale.is_some_and(|ending| ending.stores));
    reached.note(Situation::StaleRelease, || stale.is_some_and(|ending| !ending.stores));
    reached.note(Situation::LateCompleteKept, || {
        run.replayed.is_some() && claim.lease_end.to < running.to
    });
    reached.note(Situation::TakeoverFromDead, || {
        is_replaced && run.ended.is_none() && allowed.find(&[Kind::Killed], running).is_some()
    });
    reached.note(Situation::TakeoverFromPaused, || {
        replaced < request.closed.at
            && allowed.find(&[Kind::Paused], span(replaced, replaced)).is_some()
    });
    reached.note(Situation::DuplicateAnsweredFirst, || {
        request.outcome == Outcome::Own && run.replayed.is_some_and(|at| at < request.closed)
    });
    reached.note(Situation::ReplayAfterDisconnect, || {
        run.replayed.is_some()
            && request.closing == Closing::Disconnected
            && running.contains(request.closed.at)
    });
    reached.note(Situation::RunAfterTtl, || is_stored && is_replaced && claim.wiped() > replaced);
    reached.note(Situation::RunAfterDataLoss, || is_stored && replaced < claim.key_end.from);
    reached
        .note(Situation::TtlEndedMidRun, || run.ended.is_some() && claim.key_end.to < running.to);
}
