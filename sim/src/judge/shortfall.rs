//! Whether a run showed what its scenario set out to show. If not, a pass would mean nothing.

use std::collections::BTreeMap;

use super::allowance::{Cause, Kind};
use super::case::{Case, Injection};
use super::key::KeyHistory;
use super::time::span;
use super::wake::{Conclusion, Experiment};
use super::{Checks, Verdict};
use crate::profile::Layout;
use crate::terms::{FaultKind, Rule, ServerId, Site};

/// The verdict that falling short calls for, and the reason.
pub(super) type Shortfall = (Verdict, String);

/// A fault of a named scenario that never did what it was there for.
pub(super) fn of_faults(case: &Case<'_>) -> Option<Shortfall> {
    let is_a_step = |&(id, _): &(u32, _)| case.facts.trials.iter().all(|it| it.held_by != Some(id));
    let faults = (0..).zip(&case.facts.faults).filter(|_| !case.setup.generated).filter(is_a_step);
    // A scenario stops at a fault that does not apply, so the later ones prove nothing.
    faults.filter_map(|(_, fault)| of_fault(case, fault)).min_by_key(|&(verdict, _)| verdict)
}

fn of_fault(case: &Case<'_>, fault: &Injection<'_>) -> Option<Shortfall> {
    let kind = fault.plan.kind;
    if let Some(reason) = misfit(case, fault) {
        return Some((Verdict::NotApplicable, reason.to_owned()));
    }
    if !fault.hits.is_empty() {
        let reason = format!("`{kind}` hit no notification that a waiter needed");
        return (!was_needed(case, fault)).then_some((Verdict::Inconclusive, reason));
    }
    // This is how the last round shows that it is the last.
    if fault.plan.each_nth && fault.plan.nth > Some(1) {
        return None;
    }
    Some(match lacking(case, fault) {
        Some(traffic) => (
            Verdict::NotApplicable,
            format!("`{kind}` needs {traffic}, which the subject never sent"),
        ),
        None => (Verdict::Inconclusive, format!("`{kind}` found nothing to act on")),
    })
}

/// A `prove` step that reached no conclusion.
pub(super) fn of_experiments<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>]) -> Option<Shortfall> {
    Experiment::all(case, keys).into_iter().find_map(|experiment| {
        let Experiment { step, quicker, not_quicker, void, .. } = experiment;
        match experiment.conclusion() {
            Conclusion::Proved | Conclusion::Refuted => None,
            Conclusion::Moot => Some((
                Verdict::NotApplicable,
                "the waiter acts at once even with its notification held back, so no wake can be seen".into(),
            )),
            Conclusion::Open => Some((
                Verdict::Inconclusive,
                format!(
                    "step {step} could neither prove nor refute a wake: the notified trial was the quicker \
                     in {quicker} pairs and not in {not_quicker}, {void} told nothing, and {} were waived",
                    experiment.waivers.len(),
                ),
            )),
        }
    })
}

/// A rule that the scenario is there to check, and that was never checked.
pub(super) fn of_checks(case: &Case<'_>, checks: &BTreeMap<Rule, Checks>) -> Option<Shortfall> {
    let is_unchecked = |rule: &&Rule| checks.get(rule).is_none_or(|checks| checks.made == 0);
    let rule = case.setup.checks.iter().find(is_unchecked)?;
    let causes =
        checks.get(rule).map(|it| Vec::from_iter(it.waived.keys().map(|it| format!("`{it}`"))));
    let why = match causes {
        Some(causes) => format!("every check was waived, for {}", causes.join(" and ")),
        None => "nothing happened that it applies to".to_owned(),
    };
    Some((Verdict::Inconclusive, format!("the scenario is there to check `{rule}`, and {why}")))
}

/// Why a fault that hit did something other than the scenario means, given how the subject is built.
fn misfit(case: &Case<'_>, fault: &Injection<'_>) -> Option<&'static str> {
    let hit = fault.hits.first()?;
    let held_up = || case.allowed(hit.server).find(&[Kind::Slow], span(hit.at, fault.ended));
    match fault.plan.kind {
        FaultKind::ForgeEarly if case.setup.server(hit.server).layout == Layout::Own => {
            Some("the subject's notifications have a layout of their own, which cannot be forged")
        }
        FaultKind::HangPublish
            if held_up().is_some_and(|it| {
                it.cause == Cause::Fault(FaultKind::HangPublish)
                    && it.during.length() > case.operation_time(hit.server, hit.at)
            }) =>
        {
            Some("the subject announces on its store's connection, where a hang is a store fault")
        }
        _ => None,
    }
}

fn was_needed(case: &Case<'_>, fault: &Injection<'_>) -> bool {
    use FaultKind::{DelayNotifications, DropNotifications, ReorderNotifications};
    let requests = &case.facts.requests;
    !matches!(fault.plan.kind, DropNotifications | DelayNotifications | ReorderNotifications)
        || fault.hits.iter().any(|hit| {
            let earlier =
                &requests[..requests.partition_point(|request| request.sent.at <= hit.at)];
            earlier.iter().rev().any(|request| {
                request.server == hit.server
                    && case.resolved(request).at > hit.at
                    && case.concerns(hit.server, hit.about, request)
            })
        })
}

/// The kind of traffic that the fault waited for in vain, if the subject does not send it.
fn lacking(case: &Case<'_>, fault: &Injection<'_>) -> Option<&'static str> {
    let plan = fault.plan;
    let targets = || case.servers().filter(|&server| plan.targets(server));
    let listened = targets().any(|server| !case.traffic(server).listeners.is_empty());
    let announced = targets().any(|server| !case.traffic(server).announcements.is_empty());
    match (plan.kind, plan.kind.site()) {
        (_, Site::Notifications | Site::Listener) if !listened => Some("a subscription"),
        (_, Site::Publisher) if !announced => Some("an announcement"),
        (FaultKind::RaceHeartbeat, _) => Some("a heartbeat on the listener"),
        (FaultKind::RefuseWrites | FaultKind::SerializationFailure, _) => {
            Some("a call that writes at that point")
        }
        (FaultKind::ForgetScripts, _) => Some("`EVALSHA`"),
        _ if plan.nth.is_some_and(|nth| nth > 1) || plan.at_message.is_some() => {
            Some("a later message")
        }
        (_, Site::Store) if targets().all(|server| is_blocked_on_a_lock(case, server, fault)) => {
            Some("a waiter's poll")
        }
        _ => None,
    }
}

/// Whether `server` had a waiter when `fault` began, whose one call may lawfully last its whole wait.
fn is_blocked_on_a_lock(case: &Case<'_>, server: ServerId, fault: &Injection<'_>) -> bool {
    let mut requests = case.facts.requests.iter().filter(|request| request.server == server);
    case.behaviour(server).holds_a_lock()
        && requests.any(|it| fault.began.is_some_and(|began| case.waiting(it).contains(began.at)))
}
