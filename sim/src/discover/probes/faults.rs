//! How long a subject takes to give up on, and to come back to, its databases.

use std::time::Duration;

use crate::discover::finding::{Finding, Found};
use crate::discover::prober::{Prober, Script, limit};
use crate::discover::seen::{Seen, spell};
use crate::history::{FaultId, What};
use crate::profile::Behaviour;
use crate::terms::{Notifier, duration};

/// Past this, something counts as never happening.
const PATIENCE: Duration = Duration::from_secs(20);
const RETRY_GAP: u64 = 250;
const RETRIES: u64 = 44;

fn first_hit(seen: &Seen, id: FaultId) -> Option<Duration> {
    seen.times(|what| matches!(what, What::FaultHit { fault, .. } if *fault == id)).first().copied()
}

pub fn deadline(prober: &Prober<'_>) -> Found {
    let mut script = Script::new(1, "");
    script.step("fault = 'hold-calls', on = 1").ask("stuck", 1, "k", "");
    let seen = prober.play(&script)?;
    first_hit(&seen, 0).ok_or("the harness saw no store call to hold")?;
    let (given, usual) = (&prober.given.behaviour, Behaviour::default());
    let Some(took) = seen.of("stuck").took().filter(|&took| took < PATIENCE) else {
        let told =
            format!("With its store call held, a request had no answer after {}.", spell(PATIENCE));
        return Ok(vec![Finding::new("store_deadline", "never", told)]);
    };
    let told = format!("With its store call held, a request was answered after {}.", spell(took));
    let deadline = duration::spell(limit(took, given.store_deadline, usual.store_deadline));
    let mut findings = vec![Finding::new("store_deadline", deadline, &told)];
    if took < given.store_patience {
        let patience = Duration::from_millis((took.as_millis() as u64 / 2).max(1));
        findings.push(Finding::new("store_patience", duration::spell(patience), told));
    }
    Ok(findings)
}

/// A circuit breaker may need several failures to open.
pub fn back_off(prober: &Prober<'_>) -> Found {
    let mut script = Script::new(1, "");
    script.step("fault = 'cut-before-write', on = 1");
    let failing = Vec::from_iter((0..10).map(|n| format!("failing-{n}")));
    let later = Vec::from_iter((0..RETRIES).map(|n| format!("later-{n}")));
    failing.iter().for_each(|name| _ = script.send(name, 1, name, "").wait(30));
    script.wait(300).step("heal = 'cut-before-write'");
    later.iter().for_each(|name| _ = script.send(name, 1, name, "").wait(RETRY_GAP));
    let seen = prober.play(&script)?;
    first_hit(&seen, 0).ok_or("the harness saw no store call to cut")?;

    let (later, gap) =
        (Vec::from_iter(later.iter().map(|name| seen.of(name))), Duration::from_millis(RETRY_GAP));
    if !later.last().is_some_and(|it| it.ran()) {
        return Err("11 s after a store fault had ended, the server still ran no request".into());
    }
    // The latest time at which the server can have come back: after a refusal, or a request that it held up.
    let healed = later[0].sent;
    let back = later.iter().filter_map(|it| match it.started {
        Some(started) => (started - it.sent > Duration::from_secs(1)).then_some(started),
        None => Some(it.sent + gap),
    });
    let back = back.max().unwrap_or(healed);
    let (given, usual) =
        (prober.given.behaviour.store_back_off, Behaviour::default().store_back_off);
    // A breaker's time runs from a failure, and a later fault may end sooner after that than this one.
    let failed = failing
        .iter()
        .filter_map(|name| seen.of(name).answered)
        .min()
        .unwrap_or(healed)
        .min(healed);
    let (needed, told) = match back > healed + 2 * gap {
        true => (
            back - failed,
            format!(
                "After a store fault, it served again {} after its first failure.",
                spell(back - failed)
            ),
        ),
        false => (Duration::ZERO, "It served again as soon as a store fault had ended.".to_owned()),
    };
    Ok(vec![Finding::new("store_back_off", duration::spell(limit(needed, given, usual)), told)])
}

pub fn listener(prober: &Prober<'_>) -> Found {
    let key = "relisten_within";
    let Some(&pair) = prober.pairs.iter().rfind(|pair| pair.notifier != Notifier::None) else {
        return Ok(vec![Finding::unused(key, "there is no notifier")]);
    };
    // Some libraries listen only while they have a waiter, and subscribe again only for a new one.
    let mut script = Script::new(2, "lease = '5 min', wait = '1 min'");
    script.hold("first", 1).send("waiter", 2, "first", "").wait(500);
    for fault in ["close-listener", "half-open-listener"] {
        script
            .step(format!("fault = '{fault}', on = 2"))
            .step(format!("hit = '{fault}'"))
            .wait(300);
        script.send(&format!("after-{fault}"), 2, "first", "").step("listening = 2").wait(200);
    }
    let seen =
        prober.play_with(&script, pair, |it| it.behaviour.relisten_within = Some(PATIENCE))?;
    let subscriptions = seen.times(|what| matches!(what, What::Subscribed { server: 2 }));
    let away = |fault| {
        let hit = first_hit(&seen, fault)?;
        subscriptions
            .iter()
            .find(|&&at| at > hit)
            .map(|&at| at - hit)
            .filter(|&away| away < PATIENCE)
    };
    first_hit(&seen, 0).ok_or("the server was not listening")?;
    Ok(vec![match (away(0), away(1)) {
        (None, _) => Finding::new(
            key,
            "never",
            format!("A listener that was closed was not back after {}.", spell(PATIENCE)),
        ),
        // A library that reconnects means to stay subscribed, so this is a bug until its author says otherwise.
        (Some(_), None) => Finding::untold(
            key,
            format!(
                "a listener that was closed came back, but a silent one was not replaced in {}. If it has no heartbeat on purpose, set \"never\"",
                spell(PATIENCE)
            ),
        ),
        (Some(closed), Some(silent)) => {
            // A heartbeat may have been due just after the fault, and at worst has just gone.
            let needed = closed.max(silent * 3 / 2);
            let limit = limit(
                needed,
                prober.given.behaviour.relisten_within,
                Behaviour::default().relisten_within,
            );
            let told = format!(
                "A closed listener was back after {}, and a silent one after {}.",
                spell(closed),
                spell(silent)
            );
            Finding::new(key, duration::spell(limit), told)
        }
    }])
}
