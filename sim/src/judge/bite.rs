//! Whether a named scenario's faults did what they were there for. If not, a pass would mean nothing.

use super::Verdict;
use super::case::{Case, Injection, Trouble};
use super::time::span;
use crate::profile::Layout;
use crate::terms::{FaultKind, Site};

/// The verdict that a fault which never bit calls for, and the reason.
pub(super) fn shortfall(case: &Case<'_>) -> Option<(Verdict, String)> {
    let each = case.facts.faults.iter().filter(|_| !case.setup.generated).filter_map(|fault| {
        let kind = fault.plan.kind;
        if let Some(reason) = misfit(case, fault) {
            return Some((Verdict::NotApplicable, reason.to_owned()));
        }
        if !fault.hits.is_empty() {
            return (!was_needed(case, fault)).then(|| {
                (
                    Verdict::Inconclusive,
                    format!("`{kind}` hit no notification that a waiter needed"),
                )
            });
        }
        Some(match lacking(case, fault) {
            Some(traffic) => (
                Verdict::NotApplicable,
                format!("`{kind}` needs {traffic}, which the subject never sent"),
            ),
            None => (Verdict::Inconclusive, format!("`{kind}` found nothing to act on")),
        })
    });
    // A scenario stops at a fault that does not apply, so the later ones prove nothing.
    each.min_by_key(|&(verdict, _)| verdict)
}

/// Why a fault that hit did something other than the scenario means, given how the subject is built.
fn misfit(case: &Case<'_>, fault: &Injection<'_>) -> Option<&'static str> {
    let hit = fault.hits.first().filter(|hit| !case.is_reference(hit.server))?;
    let held_up = || case.troubles(hit.server).total(Trouble::Slow, span(hit.at, fault.ended));
    match fault.plan.kind {
        FaultKind::ForgeEarly if case.setup.server(hit.server).layout == Layout::Own => {
            Some("the subject's notifications have a layout of their own, which cannot be forged")
        }
        FaultKind::HangPublish if held_up() > case.trip(hit.server, hit.at) => {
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
        _ if targets().all(|server| case.is_reference(server)) => None,
        (_, Site::Notifications | Site::Listener) if !listened => Some("a subscription"),
        (_, Site::Publisher) if !announced => Some("an announcement apart from a store call"),
        (FaultKind::RaceHeartbeat, _) => Some("a heartbeat on the listener"),
        (FaultKind::RefuseWrites | FaultKind::SerializationFailure, _) => {
            Some("a call that writes at that point")
        }
        (FaultKind::ForgetScripts, _) => Some("`EVALSHA`"),
        _ if plan.nth.is_some_and(|nth| nth > 1) || plan.at_message.is_some() => {
            Some("a later message")
        }
        _ => None,
    }
}
