//! How long a claim and a record last. A retry can change either, so each key is retried only once.

use std::time::Duration;

use super::responses::SHORT_WAIT;
use super::waiting::NO_CLAIM;
use crate::discover::finding::{Finding, Found, Untold};
use crate::discover::prober::{Prober, Script};
use crate::discover::seen::{Seen, spell};
use crate::profile::{Fingerprint, FreedBy, TtlFrom};

const LEASE: u64 = 4_000;
const TTL: u64 = 9_500;
/// More than a library that keeps whole seconds can be off.
const MARGIN: u64 = 1_200;
const OTHER_BODY: &str = "body = 'b'";

/// Server 1 dies while it holds keys, server 3 goes on holding one, and server 2 gets the retries.
pub fn lifetimes(prober: &Prober<'_>) -> Found {
    let mut script = Script::new(3, &format!("lease = '{LEASE}ms', ttl = '{TTL}ms', {SHORT_WAIT}"));
    for key in ["compared", "kept", "expired"] {
        script.ask(key, 2, key, "");
    }
    script.send("slow", 2, "slow", "takes = '3s'").hold("alive", 3).hold("claimed", 3);
    for key in ["at-once", "after-lease", "after-ttl", "other-after-lease", "other-after-ttl"] {
        script.hold(key, 1);
    }
    let retry = |script: &mut Script, key: &str| {
        let more = if key.starts_with("other") || key == "compared" { OTHER_BODY } else { "" };
        script.send(&format!("{key}-again"), 2, key, more);
    };
    script.step("fault = 'kill-server', on = 1");
    for (time, keys) in [
        (400, &["at-once", "claimed", "compared"][..]),
        (LEASE + MARGIN, &["after-lease", "other-after-lease", "alive", "kept"]),
        (TTL + MARGIN, &["after-ttl", "other-after-ttl", "expired", "slow"]),
    ] {
        script.wait_until(time);
        keys.iter().for_each(|key| retry(&mut script, key));
    }
    let seen = prober.play(script.wait(1_000))?;
    if !seen.was_sent("slow-again") {
        return Err("a request with a new key did not run".into());
    }
    let freed_by = freed_by(&seen)?;
    let mut findings = vec![freed_by.1, renews(&seen, freed_by.0), fingerprint(&seen, freed_by.0)];
    findings.extend(expiry(&seen));
    Ok(findings)
}

/// How long after the first request under `key` its retry ran, in milliseconds.
fn ran_after(seen: &Seen, key: &str) -> Option<u64> {
    Some((seen.of(&format!("{key}-again")).started? - seen.of(key).sent).as_millis() as u64)
}

fn ran_before(seen: &Seen, key: &str, end: u64) -> bool {
    ran_after(seen, key).is_some_and(|after| after < end - MARGIN)
}

fn freed_by(seen: &Seen) -> Result<(FreedBy, Finding), Untold> {
    if ran_before(seen, "claimed", LEASE) {
        return Err(NO_CLAIM.into());
    }
    let soonest =
        ["at-once", "after-lease", "after-ttl"].iter().filter_map(|key| ran_after(seen, key)).min();
    let freed_by = match soonest {
        Some(after) if after < LEASE - MARGIN => FreedBy::Connection,
        Some(after) if after < TTL - MARGIN => FreedBy::Lease,
        Some(_) => FreedBy::Ttl,
        None => FreedBy::Never,
    };
    let told = match freed_by {
        FreedBy::Connection => {
            "A retry ran as soon as the holder had died, long before the lease's end."
        }
        FreedBy::Lease => {
            "A dead holder's key was held at first, and free once IK_LEASE_MS had passed."
        }
        FreedBy::Ttl => {
            "A dead holder's key was still held after IK_LEASE_MS, and free after IK_TTL_MS."
        }
        FreedBy::Never => {
            "A dead holder's key was still held after IK_LEASE_MS and IK_TTL_MS. Does the server read them?"
        }
    };
    Ok((freed_by, Finding::new("freed_by", freed_by, told)))
}

fn renews(seen: &Seen, freed_by: FreedBy) -> Finding {
    match (freed_by, seen.of("alive-again").ran()) {
        (FreedBy::Lease, true) => Finding::new(
            "renews",
            false,
            "A retry took over from a live holder whose lease had ended.",
        ),
        (FreedBy::Lease, false) => {
            Finding::new("renews", true, "A live holder kept its key past its lease.")
        }
        _ => Finding::new("renews", false, "There is no lease to renew."),
    }
}

fn fingerprint(seen: &Seen, freed_by: FreedBy) -> Finding {
    let (key, compared) = ("fingerprint", seen.of("compared-again"));
    if compared.was_replayed() {
        Finding::new(
            key,
            Fingerprint::None,
            "Another body under a used key got the first one's response.",
        )
    } else if compared.refusal().is_none() {
        Finding::untold(key, format!("another body under a used key {}", compared.told()))
    } else if ran_before(seen, "kept", TTL) {
        Finding::untold(key, "a stored response was gone after the lease, which no choice allows")
    } else if freed_by == FreedBy::Lease && ran_before(seen, "other-after-lease", TTL) {
        Finding::new(
            key,
            Fingerprint::Lease,
            "Another body ran under a dead holder's key once its lease had ended.",
        )
    } else {
        Finding::new(key, Fingerprint::Key, "Another body under a used key was refused.")
    }
}

fn expiry(seen: &Seen) -> [Finding; 2] {
    if seen.of("expired-again").ran() {
        let (ttl_from, told) = match seen.of("slow-again").ran() {
            true => {
                (TtlFrom::Claim, "A slow request's key was gone IK_TTL_MS after it was claimed.")
            }
            false => (
                TtlFrom::Completion,
                "A slow request's key was still there IK_TTL_MS after it was claimed.",
            ),
        };
        return [
            Finding::new("expires", true, "A key ran again after IK_TTL_MS."),
            Finding::new("ttl_from", ttl_from, told),
        ];
    }
    // A library that lets running records expire means to have a ttl, and has lost it on the way.
    if seen.of("other-after-ttl-again").ran() && !ran_before(seen, "other-after-lease", TTL) {
        let why = "a dead holder's key expired after IK_TTL_MS, and a stored response did not";
        return ["expires", "ttl_from"].map(|key| Finding::untold(key, why));
    }
    let told = "A response was still replayed after IK_TTL_MS. Does the server read it?";
    [Finding::new("expires", false, told), Finding::unused("ttl_from", "keys do not expire")]
}

/// A length that whole seconds cannot hold.
const ODD: u64 = 3_500;

pub fn clock_grain(prober: &Prober<'_>) -> Found {
    let of_ttl = error_of(prober, &format!("lease = '1s', ttl = '{ODD}ms'"), false)?;
    let of_lease = error_of(prober, &format!("lease = '{ODD}ms'"), true)?;
    Ok(vec![match of_ttl.max(of_lease) {
        None => Finding::untold(
            "clock_grain",
            "neither a lease nor a key ended within a second of its time",
        ),
        Some(Duration::ZERO) => {
            let given = crate::terms::duration::spell(prober.given.behaviour.clock_grain);
            Finding::new(
                "clock_grain",
                given,
                "No lease or key was seen to end 300 ms early or late.",
            )
        }
        Some(error) => Finding::new(
            "clock_grain",
            "1s",
            format!("A lease or key of 3.5 s ended {} or more off its time.", spell(error)),
        ),
    }])
}

/// The most by which a length of [`ODD`] was seen to be off, or `None` if it did not end near that at all.
/// Keys begin at four points of a second, since the time of day may be what is rounded.
fn error_of(
    prober: &Prober<'_>,
    settings: &str,
    holder_dies: bool,
) -> Result<Option<Duration>, Untold> {
    let mut keys = vec![(0, ODD - MARGIN), (0, ODD + MARGIN)];
    keys.extend(
        [0, 250, 500, 750].into_iter().flat_map(|start| [(start, ODD - 300), (start, ODD + 300)]),
    );
    let (retried_on, takes) = if holder_dies { (2, "takes = '1 min'") } else { (1, "") };
    let mut script = Script::new(retried_on, &format!("{settings}, {SHORT_WAIT}"));
    let name = |(start, age): (u64, u64)| format!("k{start}-{age}");
    for &key in &keys {
        script.wait_until(key.0).send(&name(key), 1, &name(key), takes);
    }
    if holder_dies {
        script.wait(200).step("fault = 'kill-server', on = 1");
    }
    let mut by_retry = keys.clone();
    by_retry.sort_by_key(|(start, age)| start + age);
    for key in by_retry {
        script.wait_until(key.0 + key.1).send(
            &format!("{}-again", name(key)),
            retried_on,
            &name(key),
            "",
        );
    }
    let seen = prober.play(script.wait(500))?;

    // Only what no delay can explain counts: a run before the earliest end, or none after the latest.
    let length = Duration::from_millis(ODD);
    let error = |key| {
        let (first, retry) = (seen.of(&name(key)), seen.of(&format!("{}-again", name(key))));
        let latest_start = first.answered.filter(|_| !holder_dies).or(first.started)?;
        Some(match retry.started {
            Some(started) => (first.sent + length).saturating_sub(started),
            None => retry.answered.map(|_| retry.sent.saturating_sub(latest_start + length))?,
        })
    };
    let ran = |key| seen.of(&format!("{}-again", name(key))).ran();
    let worst =
        keys[2..].iter().filter_map(|&key| error(key)).filter(|it| it.as_millis() > 100).max();
    Ok((!ran(keys[0]) && ran(keys[1])).then(|| worst.unwrap_or_default()))
}
