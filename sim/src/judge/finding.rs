//! What a rule found, and which findings are worth telling, in what order.

use std::collections::{BTreeMap, BTreeSet};

use super::case::{Case, Exchange, Outcome};
use super::cause::{Diagnosis, Symptom, diagnose};
use super::key::{Claim, KeyHistory};
use super::time::Moment;
use super::{Cause, Violation};
use crate::history::RequestId;
use crate::terms::{Rule, ServerId};

/// A violation, before it is weighed against the others.
pub(super) struct Finding {
    rule: Rule,
    message: String,
    cause: Option<Cause>,
    /// Where it went wrong.
    at: Moment,
    identity: Option<usize>,
    /// The one that it happened to comes first.
    requests: Vec<RequestId>,
    servers: Vec<ServerId>,
    evidence: Vec<Moment>,
    is_beyond: bool,
    is_timed: bool,
    is_of_form: bool,
    trusts_record: bool,
    shows_wrong_record: bool,
}

impl Finding {
    /// Something that happened to `request`.
    pub fn new(rule: Rule, request: &Exchange<'_>, at: Moment, message: String) -> Self {
        let finding = Self {
            identity: request.identity,
            ..Self::of_server(rule, request.server, at, message)
        };
        finding.with(request).with_event(request.sent)
    }

    /// Something that a whole server did.
    pub fn of_server(rule: Rule, server: ServerId, at: Moment, message: String) -> Self {
        Self {
            rule,
            message,
            cause: None,
            at,
            identity: None,
            requests: Vec::new(),
            servers: vec![server],
            evidence: Vec::new(),
            is_beyond: false,
            is_timed: false,
            is_of_form: false,
            trusts_record: false,
            shows_wrong_record: false,
        }
    }

    pub fn with(mut self, request: &Exchange<'_>) -> Self {
        if !self.requests.contains(&request.id) {
            self.requests.push(request.id);
            self.servers.push(request.server);
        }
        self
    }

    pub fn with_claim(self, claim: &Claim<'_>) -> Self {
        claim.moments().fold(self.with(claim.request), Self::with_event)
    }

    pub fn with_event(mut self, moment: Moment) -> Self {
        self.evidence.push(moment);
        self
    }

    /// Names the plainest bug that would explain it. Without one, reports group it by its rule.
    pub fn because(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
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

    /// Marks it as a flaw in the form of an answer, which is a bug whatever else is wrong with it.
    pub fn of_form(self) -> Self {
        Self { is_of_form: true, ..self }
    }

    /// Marks it as true only if the records of its requests were what they should have been.
    pub fn trusting_the_record(self) -> Self {
        Self { trusts_record: true, ..self }
    }

    /// Marks it as leaving the records of its requests other than they should be.
    pub fn corrupting(self) -> Self {
        Self { shows_wrong_record: true, ..self }
    }

    /// Both: a record that was wrong, and that stays so.
    pub fn wrong_record(self) -> Self {
        self.trusting_the_record().corrupting()
    }

    /// The identity whose record it shows to be wrong.
    pub fn corrupted(&self) -> Option<usize> {
        self.identity.filter(|_| self.shows_wrong_record)
    }

    /// Whether it is a retry that failed with nothing else going on: no fault, and no other request.
    fn is_plain_replay(&self, case: &Case<'_>) -> bool {
        let facts = &case.facts;
        let Some(&[first, retry, ..]) = self.corrupted().map(|it| facts.identities[it].as_slice())
        else {
            return false;
        };
        let (first, retry) = (&facts.requests[first], &facts.requests[retry]);
        self.requests.first() == Some(&retry.id)
            && first.outcome == Outcome::Own
            && first.response().is_some_and(|response| response.status < 300)
            && first.closed < retry.sent
            && (first.request, first.server.min(1)) == (retry.request, 1)
            && self.at.at < first.sent.at + case.lease.min(case.ttl)
            && facts.faults.iter().all(|it| it.hits.first().is_none_or(|hit| hit.at > self.at.at))
    }

    fn into_violation<'c>(self, case: &'c Case<'c>, keys: &[KeyHistory<'c>]) -> Violation {
        let symptom = self.cause.map(|cause| Symptom {
            rule: self.rule,
            cause,
            at: self.at,
            server: self.servers[0],
            requests: &self.requests,
            trusts_record: self.trusts_record,
        });
        let Diagnosis { causes, suspect_calls } =
            symptom.map(|symptom| diagnose(case, keys, &symptom)).unwrap_or_default();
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
            causes,
            suspect_calls,
        }
    }
}

/// The findings that each say something new, the most telling first. They come in the order of the
/// rules.
pub(super) fn weigh<'c>(
    case: &'c Case<'c>,
    keys: &[KeyHistory<'c>],
    mut findings: Vec<Finding>,
) -> Vec<Violation> {
    keep_one_for_each_event(&mut findings);
    drop_consequences(&mut findings);
    findings.sort_by_cached_key(|finding| {
        (!finding.is_plain_replay(case), !finding.rule.is_correctness(), finding.at)
    });
    let mut told = BTreeSet::new();
    findings.retain(|it| it.identity.is_none_or(|identity| told.insert((identity, it.rule))));
    let mut violations =
        Vec::from_iter(findings.into_iter().map(|it| it.into_violation(case, keys)));
    violations.sort_by_key(|violation| violation.known.is_some());
    violations
}

/// One late or wrong answer is so under several rules. The one that is listed first says most.
fn keep_one_for_each_event(findings: &mut Vec<Finding>) {
    let mut told = BTreeSet::new();
    findings.retain(|finding| {
        finding.is_of_form
            || finding.requests.first().is_none_or(|&it| told.insert((it, finding.at)))
    });
}

/// Drops what trusts a record that is known to be wrong:
/// 1. `a` and `b` both claim one key, and run. That breaks `run-once`.
/// 2. `b` stores its response over `a`'s, and `c` replays it.
/// 3. By the rules `a` held the key, so the replay is wrong too, but it shows no second bug.
///
/// Other records of that key, and all that needs no record, are still judged.
fn drop_consequences(findings: &mut Vec<Finding>) {
    // A waiter can be late before the wrong record that it waited for comes to light.
    findings.sort_by_key(|finding| (!finding.shows_wrong_record, finding.at));
    let mut suspects: BTreeSet<RequestId> = BTreeSet::new();
    let mut corrupted: BTreeMap<usize, Moment> = BTreeMap::new();
    findings.retain(|finding| {
        let since = finding.identity.and_then(|identity| corrupted.get(&identity));
        let names_no_record = finding.requests.len() == 1;
        let follows = finding.trusts_record
            && (finding.requests.iter().any(|request| suspects.contains(request))
                || names_no_record && since.is_some_and(|&since| since <= finding.at));
        if finding.shows_wrong_record {
            suspects.extend(&finding.requests);
            corrupted
                .extend(finding.identity.filter(|_| since.is_none()).map(|it| (it, finding.at)));
        }
        !follows
    });
}
