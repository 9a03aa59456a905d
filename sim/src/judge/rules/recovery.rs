//! `recovery`: prompt wakes come back within `relisten_within` of a notifier fault's end, every time.

use super::prompt_wake::sleepers;
use crate::judge::case::{Case, Trouble};
use crate::judge::finding::Finding;
use crate::judge::ledger::Ledger;
use crate::judge::time::{Ms, Time, micros, span};
use crate::terms::{Notifier, Rule, ServerId};

/// A late wake is this rule's if a fault had taken the waiter's listener or the holder's publisher.
pub(super) fn of_key(case: &Case<'_>, ledger: &Ledger<'_>, found: &mut Vec<Finding>) {
    found.extend(sleepers(case, ledger).find_map(|sleeper| {
        let (waiter, holder) = (sleeper.opening.request.server, sleeper.hold.request.server);
        let heard = fault_end(case, waiter, Trouble::Deaf, sleeper.due)
            .map(|end| (end, "listener", waiter));
        let told = fault_end(case, holder, Trouble::Mute, sleeper.due)
            .map(|end| (end, "publisher", holder));
        let (end, part, server) = heard.max(told)?;
        let though =
            format!("the last fault on the {part} of server {server} had ended at {}", Ms(end));
        Some(
            sleeper
                .finding(case, Rule::Recovery, &though)
                .beyond_if(was_silenced(case, server, end)),
        )
    }));
}

/// The reference always listens, so the wire shows whether it came back with no waiter to ask.
pub(super) fn of_server(case: &Case<'_>, server: ServerId) -> Option<Finding> {
    let within = micros(case.behaviour(server).relisten_within?);
    if !case.is_reference(server) || case.setup.pair.notifier == Notifier::None {
        return None;
    }
    let changes = &case.traffic(server).listeners;
    let ends = changes.iter().skip(1).map(|&(at, _)| at).chain([case.end.at]);
    let mut gaps = changes.iter().zip(ends).filter(|((_, listeners), _)| *listeners == 0);
    gaps.find_map(|(&(lost, _), back)| {
        let excuses = [Trouble::Meddled, Trouble::Down, Trouble::Paused];
        let free = case.troubles(server).extent(&excuses, span(lost, back)).map_or(lost, |trouble| trouble.to);
        (back > free + within + case.trip(server, free)).then(|| {
            let message = format!(
                "server {server} was not listening from {} to {}, though nothing hindered it after {} and it has {} to come back",
                Ms(lost),
                Ms(back),
                Ms(free),
                Ms(within),
            );
            Finding::of_server(Rule::Recovery, server, case.end, message).timed().beyond_if(was_silenced(case, server, free))
        })
    })
}

/// When the last such fault that called for mending ended, before `time`.
fn fault_end(case: &Case<'_>, server: ServerId, kind: Trouble, time: Time) -> Option<Time> {
    let troubles = case.troubles(server);
    let end = troubles.extent(&[kind], span(0, time))?.to;
    troubles.any(&[Trouble::Mending], span(end, end)).then_some(end)
}

fn was_silenced(case: &Case<'_>, server: ServerId, end: Time) -> bool {
    case.troubles(server).any(&[Trouble::Silenced], span(end, end))
}
