//! What a rule found, and which findings are worth telling, in what order.

use std::collections::{BTreeMap, BTreeSet};

use super::Violation;
use super::case::{Case, Exchange, Outcome};
use super::ledger::Hold;
use super::time::Moment;
use crate::history::RequestId;
use crate::terms::{Rule, ServerId};

/// A violation, before it is weighed against the others.
pub(super) struct Finding {
    rule: Rule,
    message: String,
    /// Where it went wrong.
    at: Moment,
    ledger: Option<usize>,
    /// The one that it happened to comes first.
    requests: Vec<RequestId>,
    servers: Vec<ServerId>,
    evidence: Vec<Moment>,
    is_beyond: bool,
    is_timed: bool,
    /// Whether the key's record can no longer be trusted, so that what follows proves nothing new.
    spoils_key: bool,
}

impl Finding {
    /// Something that happened to `request`.
    pub fn new(rule: Rule, request: &Exchange<'_>, at: Moment, message: String) -> Self {
        let finding =
            Self { ledger: request.ledger, ..Self::of_server(rule, request.server, at, message) };
        finding.with(request).with_event(request.sent)
    }

    /// Something that a whole server did.
    pub fn of_server(rule: Rule, server: ServerId, at: Moment, message: String) -> Self {
        Self {
            rule,
            message,
            at,
            ledger: None,
            requests: Vec::new(),
            servers: vec![server],
            evidence: Vec::new(),
            is_beyond: false,
            is_timed: false,
            spoils_key: rule.is_correctness(),
        }
    }

    pub fn with(mut self, request: &Exchange<'_>) -> Self {
        if !self.requests.contains(&request.id) {
            self.requests.push(request.id);
            self.servers.push(request.server);
        }
        self
    }

    pub fn with_hold(self, hold: &Hold<'_>) -> Self {
        hold.moments().fold(self.with(hold.request), Self::with_event)
    }

    pub fn with_event(mut self, moment: Moment) -> Self {
        self.evidence.push(moment);
        self
    }

    /// Marks it as forbidden only by the protocol's additions to the public specification.
    pub fn beyond_if(self, is_beyond: bool) -> Self {
        Self { is_beyond: self.is_beyond || is_beyond, ..self }
    }

    /// Marks it as resting on how long something may take.
    pub fn timed_if(self, is_timed: bool) -> Self {
        Self { is_timed: self.is_timed || is_timed, ..self }
    }

    pub fn timed(self) -> Self {
        self.timed_if(true)
    }

    /// Marks it as a flaw of form, which leaves the record as it should be.
    pub fn cosmetic(self) -> Self {
        Self { spoils_key: false, ..self }
    }

    pub fn spoils_key(&self) -> bool {
        self.spoils_key
    }

    /// Whether it is a retry that failed with nothing else going on: no fault, and no other request.
    fn is_plain_replay(&self, case: &Case<'_>) -> bool {
        let facts = &case.facts;
        let Some(&[first, retry, ..]) = self.ledger.map(|ledger| facts.keys[ledger].as_slice())
        else {
            return false;
        };
        let (first, retry) = (&facts.requests[first], &facts.requests[retry]);
        self.spoils_key
            && self.requests.first() == Some(&retry.id)
            && first.outcome == Outcome::Own
            && first.response().is_some_and(|response| response.status < 300)
            && first.closed < retry.sent
            && (first.request, first.server.min(1)) == (retry.request, 1)
            && self.at.at < first.sent.at + case.lease.min(case.ttl)
            && facts
                .faults
                .iter()
                .all(|fault| fault.hits.first().is_none_or(|hit| hit.at > self.at.at))
    }

    fn into_violation(self, case: &Case<'_>) -> Violation {
        let earlier =
            self.evidence.iter().filter(|&&moment| moment < self.at).map(|moment| moment.event);
        let events: BTreeSet<usize> = earlier.chain([self.at.event]).collect();
        let known =
            self.servers.iter().find_map(|&server| case.setup.server(server).known.get(&self.rule));
        let opening = if self.is_plain_replay(case) { "plain replay fails: " } else { "" };
        Violation {
            rule: self.rule,
            message: format!("{opening}{}", self.message),
            requests: self.requests,
            events: events.into_iter().collect(),
            beyond_specification: self.is_beyond,
            rests_on_timing: self.is_timed,
            known: known.cloned(),
        }
    }
}

/// Drops the findings that merely follow from another, and puts the most telling first. Of those at
/// one event, the one that came first in `findings` wins.
pub(super) fn weigh(case: &Case<'_>, mut findings: Vec<Finding>) -> Vec<Violation> {
    findings.sort_by_key(|finding| (!finding.spoils_key, finding.at));
    let mut causes: BTreeMap<usize, Moment> = BTreeMap::new();
    let mut told: BTreeSet<RequestId> = BTreeSet::new();
    findings.retain(|finding| {
        let cause = finding.ledger.and_then(|ledger| causes.get(&ledger));
        if cause.is_some_and(|&cause| cause <= finding.at || !finding.rule.is_correctness()) {
            return false;
        }
        if let Some(ledger) = finding.ledger.filter(|_| finding.spoils_key) {
            causes.insert(ledger, finding.at);
        }
        if finding.rule.is_correctness() && !finding.spoils_key {
            return true;
        }
        // One request that is late or has failed is so under several rules.
        let is_news = finding.requests.first().is_none_or(|&request| told.insert(request));
        is_news || finding.spoils_key
    });
    findings.sort_by_cached_key(|finding| {
        (!finding.is_plain_replay(case), !finding.rule.is_correctness(), finding.at)
    });
    let mut violations: Vec<_> =
        findings.into_iter().map(|finding| finding.into_violation(case)).collect();
    violations.sort_by_key(|violation| violation.known.is_some());
    violations
}
