//! What a request meets while another holds its key.

use std::time::Duration;

use super::responses::SAVE;
use crate::discover::finding::{Finding, Found};
use crate::discover::prober::{Prober, Script};
use crate::discover::seen::{Observation, Seen, spell};
use crate::profile::InFlight;
use crate::scenario::releasing_status;
use crate::terms::duration;

pub(super) const NO_CLAIM: &str =
    "a duplicate on another server ran beside the first request, which no choice allows";
const SPINS: &str = "a waiter asked the store with little or no pause";
const AT_ONCE: Duration = Duration::from_secs(1);
/// Calls that are closer than this belong to one try. A waiter with no longer gap is spinning.
const ONE_TRY: Duration = Duration::from_millis(8);

pub fn duplicates(prober: &Prober<'_>) -> Found {
    let mut script = Script::new(2, "wait = '10s'");
    script.hold("first", 1).ask("duplicate", 2, "first", "");
    // The harness then gives up on the duplicate 5 s after its wait.
    let seen = prober.play_with(&script, prober.usual_pair(), |it| {
        it.behaviour.store_deadline = Some(AT_ONCE)
    })?;
    let duplicate = seen.of("duplicate");
    if duplicate.ran() {
        return Err(NO_CLAIM.into());
    }
    let Some((status, took)) = duplicate.status().zip(duplicate.took()) else {
        let seen_waiting = "A duplicate was still waiting 5 s after its wait had run out.";
        return Ok(vec![
            Finding::new("in_flight", InFlight::Block, seen_waiting),
            Finding::unused("conflict_status", "no duplicate is refused"),
            max_poll(&seen, &duplicate),
        ]);
    };
    if status == 500 {
        return Err("a duplicate of a running request got 500".into());
    }
    let conflict = Finding::new(
        "conflict_status",
        status,
        "A duplicate of a running request got this in the end.",
    );
    let told = format!("With a wait of 10 s, a duplicate was refused after {}.", spell(took));
    Ok(match took < AT_ONCE {
        true => vec![
            Finding::new("in_flight", InFlight::Reject, told),
            conflict,
            Finding::unused("max_poll", "nobody waits"),
        ],
        false => vec![
            Finding::new("in_flight", InFlight::Wait, told),
            conflict,
            max_poll(&seen, &duplicate),
        ],
    })
}

fn max_poll(seen: &Seen, waiter: &Observation) -> Finding {
    let settling = seen.times(|what| *what == crate::history::What::Settling);
    let end = waiter.answered.or(settling.first().copied()).unwrap_or_default();
    let calls = seen.calls(2, waiter.sent, end);
    let gaps = Vec::from_iter(calls.windows(2).map(|pair| pair[1] - pair[0]));
    match longest_gap(&gaps) {
        Ok(gap) => {
            let seen = format!("A waiter asked the store about every {} in the end.", spell(gap));
            Finding::new("max_poll", duration::spell(round_up(gap)), seen)
        }
        Err(why) => Finding::untold("max_poll", why),
    }
}

/// The gap at which a waiter's tries level off.
fn longest_gap(gaps: &[Duration]) -> Result<Duration, &'static str> {
    // The deadline cuts the last gap short.
    let longest = gaps.iter().max().copied().unwrap_or_default();
    let mut tries =
        Vec::from_iter(gaps.iter().copied().filter(|&gap| gap >= ONE_TRY.max(longest / 16)));
    tries.pop();
    if tries.is_empty() && gaps.len() > 100 {
        return Err(SPINS);
    }
    let [earlier @ .., last] = &tries[..] else { return Err("the harness saw no waiter poll") };
    if earlier.iter().all(|&gap| gap * 5 < *last * 3) {
        return Err("the gaps between a waiter's tries were still growing after 10 s");
    }
    // A few gaps may be the machine's fault. Gaps that are spread wide are the waiter's own jitter.
    let mut late = tries.split_off(tries.len() / 2);
    late.sort();
    let at = |percent: usize| late[(late.len() - 1) * percent / 100];
    let is_spread = at(25) * 5 < at(75) * 4;
    // On a busy machine, a loop with no pause has such gaps too.
    if at(50) < Duration::from_millis(if is_spread { 50 } else { 18 }) {
        return Err(SPINS);
    }
    Ok(if is_spread { at(100) } else { at(50).max(at(75) - at(75) / 20) })
}

/// Up to a round figure, less what a timer and a store call add to a gap.
fn round_up(gap: Duration) -> Duration {
    let store_call = Duration::from_millis(8).min(gap / 20);
    let milliseconds = (gap - gap / 25 - store_call).as_millis() as u64;
    let step = match milliseconds {
        ..100 => 10,
        100..500 => 50,
        500..1_000 => 250,
        _ => 500,
    };
    Duration::from_millis(milliseconds.div_ceil(step).max(1) * step)
}

pub fn beside_a_holder(prober: &Prober<'_>) -> Found {
    let frees = releasing_status(&prober.profile.behaviour).map_or("throw", |_| "release");
    let mut script = Script::new(2, "wait = '8s'");
    script.ask("done", 1, "done", "").hold("first", 1).hold("freed", 1).wait(SAVE);
    script.ask("other-when-done", 2, "done", "body = 'b'").send("other", 2, "first", "body = 'b'");
    script.send("waiter", 2, "freed", "").wait(1_500);
    script.step("finish = 'first'").step(format!("finish = 'freed', answer = '{frees}'"));
    script.answered("other").answered("waiter");
    let seen = prober.play(&script)?;
    let (first, other, when_done) =
        (seen.of("first"), seen.of("other"), seen.of("other-when-done"));

    let mut findings = match when_done.refusal() {
        Some(status) => {
            let is_prompt = other.status() == Some(status) && other.answered < first.ended;
            let when = if is_prompt { "before" } else { "only after" };
            let waits = match other.ran() || other.was_replayed() {
                true => Finding::untold(
                    "mismatch_waits",
                    "a different request was not refused while the first ran",
                ),
                false => Finding::new(
                    "mismatch_waits",
                    !is_prompt,
                    format!("Another body was refused {when} the first request had ended."),
                ),
            };
            vec![
                Finding::new("mismatch_status", status, "Another body under a used key got this."),
                waits,
            ]
        }
        None if when_done.was_replayed() => Vec::from(
            ["mismatch_status", "mismatch_waits"]
                .map(|key| Finding::unused(key, "no request is compared")),
        ),
        None => {
            let why = format!("another body under a used key {}", when_done.told());
            Vec::from(["mismatch_status", "mismatch_waits"].map(|key| Finding::untold(key, &why)))
        }
    };
    findings.push(takeover(&seen.of("freed"), &seen.of("waiter")));
    Ok(findings)
}

fn takeover(holder: &Observation, waiter: &Observation) -> Finding {
    let key = "waiter_takes_over";
    match (waiter.started, waiter.took()) {
        (Some(_), _) if waiter.started < holder.ended => Finding::untold(key, NO_CLAIM),
        (Some(_), _) => Finding::new(key, true, "A waiter ran when its key was freed."),
        (None, Some(_)) if waiter.answered < holder.ended => Finding::unused(key, "nobody waits"),
        // One that is refused only when its wait is over has not noticed.
        (None, Some(took)) if took < Duration::from_secs(7) && waiter.refusal().is_some() => {
            Finding::new(key, false, format!("A waiter {} when its key was freed.", waiter.told()))
        }
        _ => Finding::untold(key, "no waiter was seen to find its key freed"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn max_poll(gaps: &[u64]) -> Result<u128, &'static str> {
        let gaps = Vec::from_iter(gaps.iter().copied().map(Duration::from_millis));
        longest_gap(&gaps).map(|gap| round_up(gap).as_millis())
    }

    #[test]
    fn a_level_gap_is_recorded_and_a_bug_is_not() {
        assert_eq!(
            max_poll(&[51, 102, 201, 403, 801, 1003, 1002, 1190, 1001, 1004, 1002, 450]),
            Ok(1_000)
        );
        assert_eq!(max_poll(&[2003, 2001, 2004, 2002, 1990]), Ok(2_000));
        assert_eq!(max_poll(&[1, 103].repeat(90)), Ok(100), "a try may be two calls");
        assert!(
            max_poll(&[50, 100, 200, 400, 800, 1600, 3200, 3650]).unwrap_err().contains("growing")
        );
        assert_eq!(max_poll(&[1, 0, 2].repeat(999)), Err(SPINS));
        assert_eq!(max_poll(&[3, 9, 1, 14, 2, 49, 5, 22, 11].repeat(80)), Err(SPINS));
        assert!(max_poll(&[10_000]).unwrap_err().contains("no waiter poll"));
    }
}
