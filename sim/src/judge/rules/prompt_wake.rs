//! `prompt-wake`: with a healthy notifier, a waiter on another server learns of an ending at once.
//!
//! A check is a wake that can be told from a poll: by an experiment, or because the next poll was
//! too far off. Wakes that follow a fault of the listener or the publisher are `recovery`'s.

use std::collections::BTreeSet;

use super::Log;
use crate::judge::case::Case;
use crate::judge::key::KeyHistory;
use crate::judge::wake::{Conclusion, Experiment, Wake};
use crate::terms::Rule;

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    check_wakes(case, keys, log, Rule::PromptWake, |wake| {
        let is_beyond = wake.is_during_a_claim(case);
        wake.outage(case).is_none().then(|| ("the notifier was healthy".to_owned(), is_beyond))
    });
}

/// Checks the wakes that `circumstance` picks for `rule`. It gives what held at the time, and whether
/// missing that wake is beyond the specification.
pub(super) fn check_wakes<'c>(
    case: &'c Case<'c>,
    keys: &[KeyHistory<'c>],
    log: &mut Log,
    rule: Rule,
    circumstance: impl Fn(&Wake<'_, '_>) -> Option<(String, bool)>,
) {
    for experiment in Experiment::all(case, keys) {
        let Some((though, is_beyond)) = experiment.wake().as_ref().and_then(&circumstance) else {
            continue;
        };
        if matches!(experiment.conclusion(), Conclusion::Proved | Conclusion::Refuted) {
            log.count(None);
        }
        log.report(experiment.finding(case, rule, &though).map(|it| it.beyond_if(is_beyond)));
    }
    // A trial whose notification was held back is part of a check, and not one that was waived.
    let trials = case.facts.trials.iter().filter(|trial| trial.held_by.is_some());
    let controls = BTreeSet::from_iter(trials.flat_map(|trial| trial.waiters));
    for key in keys {
        let waiters = key.requests.iter().filter(|waiter| !controls.contains(&waiter.id));
        for wake in waiters.filter_map(|waiter| Wake::awaited(case, key, waiter)) {
            if (wake.waiver.is_some() || wake.is_told_from_a_poll(case))
                && circumstance(&wake).is_some()
            {
                log.count(wake.waiver);
            }
        }
        log.report(Wake::missed(case, key).filter_map(|wake| {
            let (though, is_beyond) = circumstance(&wake)?;
            Some(wake.finding(case, rule, &though).beyond_if(is_beyond))
        }));
    }
}
