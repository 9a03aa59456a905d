//! Why a request can have run while another had its key: what happened between the two claims.

use super::{Cause, Inquiry, MAX_SUSPECT_CALLS};
use crate::judge::case::{Closing, Exchange, Outcome};
use crate::judge::key::{Claim, DoubleRun, KeyHistory};
use crate::judge::time::span;
use crate::terms::{Rule, Site};

/// Few libraries have a limit on responses that is lower than this.
const LARGE_BODY: usize = 16 << 10;

impl<'c> Inquiry<'_, 'c> {
    pub(super) fn of_double_run(&mut self, key: &KeyHistory<'c>, twice: DoubleRun<'_, 'c>) {
        let DoubleRun { first, second } = twice;
        let (case, now) = (self.case, second.granted.to);
        let is_stored = first.ending.is_some_and(|it| it.stores && it.began.at <= now);

        self.add_if(self.symptom.rule == Rule::KeySyntax, Cause::KeyNotParsed);
        self.add_if(self.symptom.rule == Rule::StoredBeforeAnswer, Cause::AnswersFirst);
        let last_call = case.calls_for(second.request, case.waiting(second.request)).next_back();
        let was_granted = |ended| last_call.is_some_and(|it| it.is_replied() && ended <= now);
        let ended = last_call.and_then(|call| call.ended).map_or(now, |(ended, _)| ended.at);
        if !was_granted(ended) && self.is_disturbed(second.request.server, span(0, now)) {
            self.blame(Cause::FailsOpen, Vec::from_iter(last_call.map(|call| call.sent.event)));
        }
        if is_stored && twice.waited_for_the_lock(case) {
            self.blame(
                Cause::ReadsBeforeLock,
                self.last_calls(second.request, second.request.life()),
            );
        }
        let is_skewed = case.facts.faults.iter().any(|fault| {
            fault.plan.kind.site() == Site::Clock && fault.began.is_some_and(|it| it.at <= now)
        });
        if is_skewed {
            self.blame(Cause::WrongClock, self.claiming(second));
        }
        let on_holder = self.faults_on(first.request.server, span(first.granted.from, now));
        if on_holder.iter().any(|kind| kind.sends_sigterm()) && !is_stored {
            let since = span(first.granted.to, now);
            self.blame(Cause::ShutdownFrees, self.last_calls(first.request, since));
        }
        self.of_others_between(key, twice);
        self.of_the_first_run(twice, is_stored);
        self.of_the_claims(key, twice, is_stored);
        let between = span(first.granted.from, now);
        let servers = [first.request.server, second.request.server];
        self.add_if(servers.iter().any(|&it| self.is_disturbed(it, between)), Cause::LostInFault);
        if twice.ignores_other_servers(case, key) {
            self.blame(Cause::LocalClaim, self.claiming(first));
        }
        match is_stored {
            true => self.blame(Cause::NotReplayed, self.finishing(first)),
            false => self.blame(Cause::NotHeld, self.claiming(second)),
        }
        let used_no_store = self.calls(first.request, first.request.life()).is_empty();
        self.add_if(used_no_store && servers[0] != servers[1], Cause::LocalClaim);
        let is_respelled = first.request.request.key_headers != second.request.request.key_headers;
        self.add_if(is_respelled, Cause::KeyNotParsed);
    }

    /// Another request that can have deleted or overwritten the first run's record.
    fn of_others_between(&mut self, key: &KeyHistory<'c>, twice: DoubleRun<'_, 'c>) {
        let DoubleRun { first, second } = twice;
        let between = span(first.granted.from, second.granted.to);
        for stale in key.runs().filter(|it| it.granted.to < first.granted.to) {
            // A release that let the first run in is over by then, unless a fault has it sent again.
            let is_late = |it: &_| self.is_stale(stale, first) && between.meets(*it);
            let Some(ending) = stale.ending.filter(|ending| is_late(&ending.window)) else {
                continue;
            };
            let cause = if ending.stores { Cause::StaleComplete } else { Cause::StaleRelease };
            let calls = match ending.began.at >= first.granted.to {
                true => self.finishing(stale),
                false => self.last_calls(stale.request, ending.window),
            };
            self.blame(cause, calls);
            self.add_if(stale.request.server == first.request.server, Cause::SharedToken);
        }
        let is_refused = |request: &&&Exchange<'_>| {
            request.outcome.is_refusal() && request.life().meets(between)
        };
        // A mismatch is refused at once, so its calls are plain to see.
        let refused = key.requests.iter().filter(is_refused);
        if let Some(refused) = refused.max_by_key(|it| it.outcome == Outcome::Mismatch) {
            let last = self.last_calls(refused, refused.life()).pop();
            self.blame(Cause::RefusalFrees, Vec::from_iter(last));
        }
    }

    /// Whether a write of `earlier`'s can have come after `later` had the key.
    fn is_stale(&self, earlier: &Claim<'_>, later: &Claim<'_>) -> bool {
        earlier.ending.is_some_and(|ending| {
            let is_after_the_start = ending.began.at >= later.granted.to;
            is_after_the_start || self.is_disturbed(earlier.request.server, ending.window)
        })
    }

    /// How the first run ended, and how long ago it began.
    fn of_the_first_run(&mut self, twice: DoubleRun<'_, 'c>, is_stored: bool) {
        let DoubleRun { first, second } = twice;
        let now = second.granted.to;
        let Some(run) = first.run else { return };
        let is_unseen = run.replayed.is_none_or(|replayed| replayed.at > now);
        if run.response.is_none() && run.ended.is_some_and(|ended| ended.at <= now) {
            self.blame(Cause::ThrowFrees, self.finishing(first));
        }
        if first.lease_end.from <= now && first.lock.is_none() {
            match is_stored {
                true if twice.has_late_complete() => {
                    self.blame(Cause::LateCompleteRefused, self.finishing(first))
                }
                true => self.blame(Cause::EndsWithLease, self.claiming(first)),
                false if first.is_for(second.request) => {}
                false => self.blame(Cause::ForeignTakeover, self.claiming(second)),
            }
        }
        let has_left = first.request.closing == Closing::Disconnected;
        self.add_if(has_left && is_unseen && first.request.closed.at <= now, Cause::ClientCancels);
        if let Some(response) = run.response.filter(|_| is_stored && is_unseen) {
            if response.status >= 400 {
                self.blame(Cause::StatusFrees, self.finishing(first));
            }
            self.add_if(response.body.len() >= LARGE_BODY, Cause::LargeNotStored);
        }
    }

    /// How each of the two came by the key.
    fn of_the_claims(&mut self, key: &KeyHistory<'c>, twice: DoubleRun<'_, 'c>, is_stored: bool) {
        let DoubleRun { first, second } = twice;
        let was_taken_over = |earlier: &Claim<'_>| {
            earlier.granted.from < first.granted.from && earlier.taken <= first.granted.to
        };
        // Both asked before either had started.
        let is_race = !self.calls(second.request, second.granted).is_empty()
            && second.granted.from <= first.granted.to;
        let mut claims = [self.claiming(first), self.claiming(second)].concat();
        claims.sort_unstable();
        claims.dedup();
        let claims = claims.split_off(claims.len().saturating_sub(MAX_SUSPECT_CALLS));
        if (is_race || !is_stored) && key.claims.iter().any(was_taken_over) {
            self.blame(Cause::TakeoverLosesKey, self.claiming(first));
        }
        if (is_race || !is_stored)
            && first.lock.is_none()
            && first.request.server == second.request.server
        {
            self.blame(Cause::SharedToken, claims.clone());
        }
        if is_race {
            self.blame(Cause::ClaimRace, claims);
        }
        for claim in [first, second] {
            let waiting = self.case.waiting(claim.request);
            let is_released = |earlier: &Claim<'_>| {
                earlier.ending.is_some_and(|it| !it.stores && it.window.meets(waiting))
            };
            if key.runs().any(is_released) {
                self.blame(Cause::RunsUnclaimed, self.claiming(claim));
            }
        }
    }
}
