//! Which outcomes are stored, and what a replay carries.

use std::time::Duration;

use serde_json::Value;

use crate::discover::finding::{Finding, Found};
use crate::discover::prober::{Prober, Script};
use crate::discover::seen::{Observation, Seen};
use crate::history::{Response, What};
use crate::profile::{All, Behaviour, Bodies, OnThrow};
use crate::terms::Database;

/// No redirect is among them, since the client that calls the handler may follow it.
const STATUSES: [u16; 23] = [
    200, 201, 202, 204, 400, 401, 402, 403, 404, 405, 408, 409, 410, 412, 422, 423, 425, 429, 500,
    501, 502, 503, 504,
];
/// Lets a library that answers first store its response. That is a bug, which must not look like a choice.
pub(super) const SAVE: u64 = 400;
pub(super) const SHORT_WAIT: &str = "wait = '200ms'";

pub fn statuses(prober: &Prober<'_>) -> Found {
    let mut script = Script::new(1, SHORT_WAIT);
    for round in ["first", "retry"] {
        for status in STATUSES {
            script.ask(
                &format!("{round}-{status}"),
                1,
                &format!("k{status}"),
                &format!("status = {status}, hangs_up = '5s'"),
            );
        }
        script.wait(SAVE);
    }
    let seen = prober.play(&script)?;
    let retry = |status: &u16| seen.of(&format!("retry-{status}"));
    let (freed, kept): (Vec<u16>, Vec<u16>) =
        STATUSES.iter().partition(|status| retry(status).ran());
    if ![200, 201].iter().any(|status| retry(status).was_replayed()) {
        return Err(format!(
            "the retry of a request that succeeded {}, and was not replayed",
            retry(&201).told()
        )
        .into());
    }
    let (releases, keeps) = (by_class(&freed), by_class(&kept));
    let listed = if releases.is_empty() { "none of them".to_owned() } else { releases.join(", ") };
    let seen = format!(
        "Of {} statuses that were tried, a retry ran again after {listed}.",
        STATUSES.len()
    );
    Ok(vec![match keeps.len() < releases.len() {
        true => Finding::new("keeps", keeps, seen),
        false => Finding::new("releases", releases, seen),
    }])
}

/// `statuses`, with a class in the place of all its members that were tried.
fn by_class(statuses: &[u16]) -> Vec<String> {
    let is_whole = |class| STATUSES.iter().all(|it| it / 100 != class || statuses.contains(it));
    let name = |&status: &u16| {
        if is_whole(status / 100) { format!("{}xx", status / 100) } else { status.to_string() }
    };
    let mut names = Vec::from_iter(statuses.iter().map(name));
    names.dedup();
    names
}

pub fn replays(prober: &Prober<'_>) -> Found {
    let mut script = Script::new(1, SHORT_WAIT);
    for round in ["first", "retry"] {
        // The last may upset a library that takes only JSON.
        for answer in ["repeated-headers", "json", "large", "binary"] {
            script.ask(&format!("{round}-{answer}"), 1, answer, &format!("answer = '{answer}'"));
        }
        script.wait(SAVE);
    }
    let seen = prober.play(&script)?;
    let (first, retry) = (seen.of("first-repeated-headers"), seen.of("retry-repeated-headers"));
    let (Some(given), Some(own), Some(replay), true) =
        (&first.given, &first.response, &retry.response, retry.was_replayed())
    else {
        return Err(format!("a retry {}, and was not replayed", retry.told()).into());
    };
    Ok(vec![mark(own, replay), headers(given, replay), bodies(&seen), calls(&seen, prober)])
}

fn mark(own: &Response, replay: &Response) -> Finding {
    let usual = Behaviour::default().replay_header;
    let is_set = |response: &Response, name: &str| {
        response.header(name).any(|value| !value.eq_ignore_ascii_case(b"false"))
    };
    if is_set(replay, &usual) {
        return Finding::new("replay_header", usual, "A replay had this header.");
    }
    let mut names = replay.headers.iter().map(|(name, _)| name);
    match names.find(|name| is_set(replay, name) && !is_set(own, name)) {
        Some(name) => Finding::new(
            "replay_header",
            name,
            "A replay had this header, and the first response did not.",
        ),
        None => Finding::new(
            "replay_header",
            "",
            "A replay had no header that the first response lacked.",
        ),
    }
}

/// A header that comes back changed, or with one value of two, counts as kept: that is a bug.
fn headers(given: &Response, replay: &Response) -> Finding {
    let mut names = Vec::from_iter(given.headers.iter().map(|(name, _)| name.as_str()));
    names.dedup();
    let (kept, lost): (Vec<&str>, Vec<&str>) =
        names.iter().partition(|name| replay.header(name).next().is_some());
    match lost.is_empty() {
        true => Finding::new(
            "replayed_headers",
            All::All,
            "A replay had every header that the handler set.",
        ),
        false => {
            Finding::new("replayed_headers", kept, format!("A replay lacked {}.", lost.join(", ")))
        }
    }
}

fn bodies(seen: &Seen) -> Finding {
    let pair = |answer: &str| {
        let retry = seen.of(&format!("retry-{answer}"));
        let replay = retry.response.as_ref().filter(|_| retry.was_replayed())?.body.clone();
        Some((seen.of(&format!("first-{answer}")).given?.body, replay))
    };
    let json = |body: &[u8]| serde_json::from_slice::<Value>(body).ok();
    let is_respelt = |answer| {
        pair(answer).is_some_and(|(given, got)| given != got && json(&given) == json(&got))
    };
    match pair("binary") {
        _ if is_respelt("json") || is_respelt("large") => {
            Finding::new("bodies", Bodies::Json, "A replay had equal JSON in other bytes.")
        }
        Some((given, replay)) if given == replay => {
            Finding::new("bodies", Bodies::Bytes, "A binary body was replayed byte for byte.")
        }
        Some(_) => Finding::untold(
            "bodies",
            "a binary body was replayed with other bytes, and no error. If the library is only for JSON, set \"json\"",
        ),
        None => {
            let seen = format!(
                "JSON was replayed, and the retry of a binary response {}.",
                seen.of("retry-binary").told()
            );
            Finding::new("bodies", Bodies::Json, seen)
        }
    }
}

fn calls(seen: &Seen, prober: &Prober<'_>) -> Finding {
    let Observation { sent, started, ended, answered, .. } = seen.of("first-json");
    let count = |from: Option<Duration>, to| Some(seen.calls(1, from?, to?).len());
    match (count(Some(sent), started), count(ended, answered)) {
        (Some(claim @ 1..), Some(save)) => {
            let most = u8::try_from(claim.max(save))
                .unwrap_or(u8::MAX)
                .max(prober.given.behaviour.calls_per_operation);
            Finding::new(
                "calls_per_operation",
                most,
                format!("Store calls: {claim} to claim a key, and {save} to store its response."),
            )
        }
        _ => Finding::untold("calls_per_operation", "the harness saw no store call"),
    }
}

pub fn throws(prober: &Prober<'_>) -> Found {
    let seen = prober.play(&throwing(""))?;
    Ok(vec![after_a_throw("on_throw", &seen)])
}

pub fn transactions(prober: &Prober<'_>) -> Found {
    let without = |seen| {
        Ok(vec![
            Finding::new("exactly_once", false, seen),
            Finding::unused("on_throw_in_transaction", "it commits no work"),
        ])
    };
    let Some(&pair) = prober.pairs.iter().find(|pair| pair.store == Database::Postgres) else {
        return without("That needs the store `postgres`.");
    };
    let seen = prober.play_with(&throwing(", exactly_once = true"), pair, |it| {
        it.behaviour.exactly_once = true
    })?;
    if !seen.has(|what| matches!(what, What::WorkCommitted { requests } if !requests.is_empty())) {
        return without("With IK_WORK_TABLE set, it wrote no row there.");
    }
    let offered =
        Finding::new("exactly_once", true, "With IK_WORK_TABLE set, it wrote its work there.");
    Ok(vec![offered, after_a_throw("on_throw_in_transaction", &seen)])
}

fn throwing(more_settings: &str) -> Script {
    let mut script = Script::new(1, &format!("lease = '6s', {SHORT_WAIT}{more_settings}"));
    script.ask("plain", 1, "plain", "").ask("thrower", 1, "k", "answer = 'throw'");
    script.wait(SAVE).ask("retry", 1, "k", "");
    script
}

fn after_a_throw(key: &'static str, seen: &Seen) -> Finding {
    let (thrower, retry) = (seen.of("thrower"), seen.of("retry"));
    // A duplicate that waits without limit runs when the lease has ended.
    let ran_at_once = retry.started.is_some_and(|at| at < thrower.sent + Duration::from_secs(4));
    match retry.status() {
        _ if ran_at_once => {
            Finding::new(key, OnThrow::Release, "A retry ran at once after a throw.")
        }
        Some(status @ 500..) if !retry.ran() && thrower.status() == Some(status) => Finding::new(
            key,
            OnThrow::Store,
            format!("A retry after a throw got the same {status}, and did not run."),
        ),
        _ if seen.was_sent("retry") => {
            Finding::new(key, OnThrow::Hold, "A retry after a throw found the key held.")
        }
        _ => Finding::untold(key, "a request whose handler threw got no answer"),
    }
}
