//! Limits on steps that are played many times.

use std::time::Duration;

use super::ensure;
use crate::scenario::{Plain, Send, Step};
use crate::terms::{Fault, Site};

const MAX_TRIAL_REQUESTS: usize = 64;
const MAX_TRIAL_WAITS: Duration = Duration::from_secs(10);

/// A trial is played many times, so it must be a whole, small story of its own.
pub(super) fn check_trial(waiter: &str, steps: Option<&[Step]>) -> Result<(), String> {
    let steps = steps.ok_or(format!(
        "`prove` needs a request that was sent with a key, and `{waiter}` is none"
    ))?;
    let sends = || steps.iter().filter_map(Step::as_send);
    let plays = "`prove` plays the steps since its request's key was first sent";
    let mut mentioned = steps.iter().flat_map(Step::mentions);
    if let Some(name) = mentioned.find(|name| sends().all(|send| send.name != *name)) {
        return Err(format!("{plays}, and they name `{name}`, which was sent before"));
    }
    let is_prove =
        |step: &Step| matches!(step, Step::Plain(Plain::Prove(_)) | Step::Plant(_) | Step::Load(_));
    ensure(
        !steps.iter().any(is_prove),
        format!("{plays}, which may hold no `prove`, `plant` or `load`"),
    )?;
    let is_finish = |step: &Step| matches!(step, Step::Finish(_));
    ensure(
        steps.iter().any(is_finish),
        format!("{plays}, and they need a `finish` for `{waiter}` to wait for"),
    )?;
    let requests: usize = sends().map(Send::count).sum();
    ensure(
        requests <= MAX_TRIAL_REQUESTS,
        format!("{plays}: the limit is {MAX_TRIAL_REQUESTS} requests"),
    )?;
    let waits = steps.iter().filter_map(|step| match step {
        Step::Plain(Plain::Wait(length)) => Some(*length),
        _ => None,
    });
    ensure(
        waits.sum::<Duration>() <= MAX_TRIAL_WAITS,
        format!("{plays}: the limit is 10 s of waits"),
    )
}

/// A scenario with `each_nth` is played many times too.
pub(super) fn check_rounds(fault: &Fault, steps: &[Step]) -> Result<(), String> {
    let kind = fault.kind;
    ensure(
        kind.site() <= Site::Store && !kind.is_momentary(),
        format!("`{kind}` counts no messages, so it takes no `each_nth`"),
    )?;
    ensure(fault.nth.is_none(), "`each_nth` sets `nth` itself; give only one of them")?;
    let repeats = |step: &&Step| match step {
        Step::Fault(fault) => fault.each_nth,
        step => matches!(step, Step::Plain(Plain::Prove(_)) | Step::Load(_)),
    };
    ensure(
        steps.iter().filter(repeats).count() == 1,
        "`each_nth` plays every step again, so there can be no `prove`, `load` or second `each_nth`",
    )?;
    let requests = steps.iter().filter_map(Step::as_send).map(Send::count);
    ensure(
        requests.fold(0, usize::saturating_add) <= MAX_TRIAL_REQUESTS,
        format!("`each_nth` plays every step again: the limit is {MAX_TRIAL_REQUESTS} requests"),
    )
}
