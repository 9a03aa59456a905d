//! The part of a history that is about one scope and key: who can have held the key when.
//!
//! Every bound is the widest that a lawful subject could need, allowances included. Two things can
//! fall outside them, a [`DoubleRun`] and a missed [`Vacancy`], and several rules look at each.

mod claim;
mod double_run;
mod ending;
mod lock;
mod takeovers;
mod vacancy;

pub(super) use claim::{Claim, Freed};
pub(super) use double_run::DoubleRun;
pub(super) use ending::Ending;
pub(super) use vacancy::{Vacancy, last_try};

use super::case::{Case, Exchange, Outcome};
use super::time::{Span, Timeline, span};

/// The requests and claims of one identity.
pub(super) struct KeyHistory<'c> {
    pub identity: usize,
    /// In the order of sending.
    pub requests: Vec<&'c Exchange<'c>>,
    /// By request.
    pub claims: Vec<Claim<'c>>,
    double_runs: Vec<(usize, usize)>,
    pub vacancies: Vec<Vacancy<'c>>,
    presences: Timeline<usize>,
}

impl<'c> KeyHistory<'c> {
    pub fn all(case: &'c Case<'c>) -> Vec<Self> {
        (0..case.facts.identities.len()).map(|identity| Self::new(case, identity)).collect()
    }

    fn new(case: &'c Case<'c>, identity: usize) -> Self {
        let facts = &case.facts;
        let requests =
            Vec::from_iter(facts.identities[identity].iter().map(|&it| &facts.requests[it]));
        let mut claims = Vec::new();
        for request in &requests {
            let indeterminate = Claim::indeterminate(case, request);
            claims.extend(Claim::of_run(case, request, indeterminate.as_ref()));
            claims.extend(indeterminate);
        }
        assert!(claims.iter().all(|claim| claim.run.is_some() != claim.doubt.is_some()));
        takeovers::mark_takeovers(&mut claims);
        takeovers::mark_replacements(&mut claims);
        let presences = Timeline::new(claims.iter().map(Claim::presence).zip(0..));
        let double_runs = double_run::find(&claims);
        let mut key =
            Self { identity, requests, claims, double_runs, vacancies: Vec::new(), presences };
        key.vacancies = vacancy::find(case, &key);
        key
    }

    /// The claims under which something ran.
    pub fn runs(&self) -> impl Iterator<Item = &Claim<'c>> {
        self.claims.iter().filter(|claim| claim.run.is_some())
    }

    /// The claims whose record can have been in the store at some time in `window`.
    pub fn present(&self, window: Span) -> impl Iterator<Item = &Claim<'c>> {
        self.presences.meeting(window).map(|claim| &self.claims[claim])
    }

    /// Those of them that were for a request other than the one that `request` repeats.
    pub fn rivals(&self, request: &Exchange<'_>, window: Span) -> impl Iterator<Item = &Claim<'c>> {
        self.present(window).filter(|claim| !claim.is_for(request))
    }

    /// The index of the claim under which the request with this index ran, if it is of this key.
    pub fn place_of(&self, request: usize) -> Option<usize> {
        let place = self.claims.partition_point(|claim| (claim.request.id as usize) < request);
        let claim = self.claims.get(place)?;
        (claim.request.id as usize == request && claim.run.is_some()).then_some(place)
    }

    /// Each request that got the response of another with this key, and that other's claim.
    pub fn replays(&self, case: &Case<'_>) -> impl Iterator<Item = (&'c Exchange<'c>, &Claim<'c>)> {
        self.requests.iter().filter_map(|&request| match request.outcome {
            Outcome::Replay(run) => {
                Some((request, &self.claims[self.place_of(case.facts.runs[run].request)?]))
            }
            _ => None,
        })
    }

    /// The last run that `request` repeats, and whose handler ended while `request` was waiting.
    pub fn awaited(&self, case: &Case<'_>, request: &Exchange<'_>) -> Option<(&Claim<'c>, Ending)> {
        let endings = self.present(case.waiting(request)).filter_map(|claim| {
            let is_meanwhile = |it: &Ending| {
                request.sent < it.began
                    && request.arrived() <= it.began.at
                    && it.began < case.resolved(request)
            };
            Some((claim, claim.ending.filter(is_meanwhile).filter(|_| claim.is_for(request))?))
        });
        endings.max_by_key(|(_, ending)| ending.began)
    }

    /// The mismatches that no other request's record explains, each with the last one that was there.
    pub fn false_mismatches(&self) -> impl Iterator<Item = (&'c Exchange<'c>, Option<&Claim<'c>>)> {
        let refused = self.requests.iter().filter(|request| request.outcome == Outcome::Mismatch);
        refused.filter(|request| self.rivals(request, request.life()).next().is_none()).map(
            |&request| {
                let before =
                    self.present(span(0, request.sent.at)).max_by_key(|it| it.presence().to);
                (request, before.filter(|claim| !claim.is_for(request)))
            },
        )
    }

    /// Whether a claim of `request`'s own can have won without its knowing.
    pub fn lost_own_claim(&self, request: &Exchange<'_>) -> bool {
        self.present(request.life())
            .any(|claim| claim.request.id == request.id && claim.run.is_none())
    }
}
