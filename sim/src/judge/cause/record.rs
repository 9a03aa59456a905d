//! Why a request can have got an answer that its key's record should not have given.

use super::{Cause, Inquiry};
use crate::judge::case::{Closing, Exchange};
use crate::judge::key::{Claim, Freed, KeyHistory};

impl<'c> Inquiry<'_, 'c> {
    pub(super) fn of_record(&mut self, key: &KeyHistory<'c>, request: &'c Exchange<'c>) {
        let cause = self.symptom.cause;
        let claim_of = |place| {
            let other: &Exchange<'_> = self.request(place)?;
            key.claims.iter().find(|claim| claim.request.id == other.id)
        };
        let (own, other, third) = (claim_of(0), claim_of(1), claim_of(2));
        let tries = self.last_calls(request, self.case.waiting(request));
        let last_try = Vec::from_iter(tries.last().copied());
        match (cause, own, other) {
            (Cause::StaleComplete, _, Some(stale)) => {
                self.blame(cause, self.finishing(stale));
                let is_beside = third.is_some_and(|it| it.request.server == stale.request.server);
                self.add_if(is_beside, Cause::SharedToken);
            }
            (Cause::NoFingerprint | Cause::MismatchWaits, _, rival) => {
                let is_rival = |claim: &&Claim<'_>| !claim.is_for(request);
                let met = || key.rivals(request, request.life()).next();
                if let Some(rival) = rival.filter(is_rival).or_else(met) {
                    self.of_rival(key, request, rival);
                }
            }
            (Cause::NeverExpires, _, Some(source)) => self.of_endless(key, source),
            (Cause::NotReleased | Cause::WrongContent | Cause::WrongHeaders, _, Some(source))
            | (Cause::DropsSave, _, Some(source))
            | (Cause::AnswersUncommitted | Cause::FailedRunCommits, Some(source), _)
            | (Cause::RecordWithoutWork, _, Some(source)) => {
                self.blame(cause, self.finishing(source))
            }
            (Cause::WorkWithoutRecord, _, Some(earlier)) => {
                let has_lost = earlier.ending.is_some_and(|it| earlier.taken <= it.window.to);
                self.blame(
                    if has_lost { Cause::StaleCommit } else { cause },
                    self.finishing(earlier),
                );
            }
            (Cause::PartialResponse, ..) => {
                let saved = key.runs().filter(|it| it.ending.is_some_and(|it| it.stores));
                let saved = saved.filter(|it| it.granted.to <= request.closed.at).last();
                self.blame(cause, saved.map(|it| self.finishing(it)).unwrap_or_default());
            }
            (Cause::KeepsAbandonedClaim, _, Some(left)) => {
                self.blame(cause, self.last_calls(left.request, left.request.life()))
            }
            (Cause::Spins, ..) => self.blame(cause, tries),
            (Cause::LosesToItself, ..) => {
                let mut calls = self.calls(request, request.life());
                calls.truncate(2);
                self.blame(cause, calls);
            }
            (
                Cause::FailsOpen | Cause::NoTakeover | Cause::SharedIdentity | Cause::LateClaim,
                ..,
            ) => self.blame(cause, last_try),
            _ => {}
        }
    }

    /// `request` was treated as a duplicate of `rival`.
    fn of_rival(&mut self, key: &KeyHistory<'c>, request: &Exchange<'_>, rival: &Claim<'_>) {
        let met_its_like = key
            .present(request.life())
            .any(|claim| claim.is_for(request) && claim.request.id != request.id);
        self.add_if(met_its_like && request.sent.at <= rival.granted.to, Cause::CheckedOnce);
        self.add_if(request.request.body == rival.request.request.body, Cause::PartIgnored);
    }

    /// The record of `source` outlived its ttl.
    fn of_endless(&mut self, key: &KeyHistory<'c>, source: &Claim<'_>) {
        let holder = source.request;
        let last_replay = key.replays(self.case).filter(|(replay, of)| {
            of.request.id == holder.id && replay.closed.at < source.key_end.to
        });
        if self.is_disturbed(holder.server, self.case.waiting(holder)) {
            self.blame(Cause::ExpirySetApart, self.last_calls(holder, self.case.waiting(holder)));
        }
        if let Some((replay, _)) = last_replay.last() {
            self.blame(Cause::TtlExtended, self.last_calls(replay, replay.life()));
        }
        self.blame(Cause::NeverExpires, self.finishing(source));
    }

    /// A seed does much to one key, and a record that went wrong unseen can show in any way later.
    /// This adds the bugs that had their chance.
    pub(super) fn of_earlier_trouble(&mut self, key: &KeyHistory<'c>) {
        let (case, now) = (self.case, self.symptom.at.at);
        for claim in key.claims.iter().filter(|claim| claim.granted.from <= now) {
            let holder = claim.request;
            let ended = claim.run.and_then(|run| run.ended).filter(|ended| ended.at <= now);
            let ending = claim.ending.filter(|_| ended.is_some());
            let is_stale = ending.is_some_and(|ending| claim.lost() <= ending.window.to);
            let stores = ending.map(|ending| ending.stores);
            let has_lapsed = claim.lease_end.from <= now;
            let chances = [
                (is_stale && stores == Some(true), Cause::StaleComplete),
                (is_stale && stores == Some(false), Cause::StaleRelease),
                (stores == Some(false), Cause::NotReleased),
                (stores == Some(false), Cause::RunsUnclaimed),
                (
                    ended.is_some() && claim.run.is_some_and(|it| it.response.is_none()),
                    Cause::ThrowFrees,
                ),
                (holder.closing == Closing::Disconnected, Cause::ClientCancels),
                (has_lapsed, Cause::EndsWithLease),
                (
                    has_lapsed && ending.is_some_and(|it| claim.lease_end.from <= it.window.to),
                    Cause::LateCompleteRefused,
                ),
                (has_lapsed && claim.freed().1 == Freed::LeaseEnded, Cause::NoTakeover),
                (has_lapsed && claim.freed().1 == Freed::LeaseEnded, Cause::ForeignTakeover),
                (claim.taken <= now, Cause::TakeoverLosesKey),
                (claim.key_end.from <= now, Cause::TtlExtended),
                (claim.key_end.from <= now && claim.doubt.is_some(), Cause::ExpirySetApart),
                (claim.run.is_none(), Cause::LosesToItself),
                (self.is_disturbed(holder.server, case.waiting(holder)), Cause::FailsOpen),
            ];
            chances.into_iter().for_each(|(had_it, cause)| self.add_if(had_it, cause));
        }
        let earlier = Vec::from_iter(key.requests.iter().filter(|request| request.sent.at <= now));
        let Some(first) = earlier.first() else { return };
        let any = |test: &dyn Fn(&Exchange<'_>) -> bool| earlier.iter().any(|it| test(it));
        let is_rival = |it: &Exchange<'_>| it.fingerprint != first.fingerprint;
        let has_kin = first.family.is_some_and(|family| case.facts.families[family].len() > 1);
        let chances = [
            // A request can be refused after its client has left.
            (any(&is_rival), Cause::RefusalFrees),
            (any(&is_rival), Cause::CheckedOnce),
            (any(&|it| is_rival(it) && it.request.body == first.request.body), Cause::PartIgnored),
            (any(&|it| it.request.key_headers != first.request.key_headers), Cause::KeyNotParsed),
            (any(&|it| it.id != first.id && it.server == first.server), Cause::SharedToken),
            (earlier.len() > 1, Cause::ClaimRace),
            (has_kin, Cause::SharedIdentity),
        ];
        chances.into_iter().for_each(|(had_it, cause)| self.add_if(had_it, cause));
    }
}
