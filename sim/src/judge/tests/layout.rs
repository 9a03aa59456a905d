//! The `layout` rule. The hashes here were worked out with `sha256sum`.

use super::story::{Story, breaks, holds, ms, response_of, story};
use crate::history::{Event, History, Octets, Record, What};
use crate::profile::Layout as Format;
use crate::terms::Rule::{Expiry, Layout};

/// Of scope `alice` and key `k`.
const IDENTITY: &str = "5f260db4a8f332c47134c73cd97dfce515123eedb5fb64cf408370fcc3a606d1";
/// Of a `POST` to `/orders` with the body `a`.
const FINGERPRINT: &str = "c30609bb794f8aafcbd940e82dfe18028b26d95d6cebf0efe1683748449dced1";

/// The story, with `record` read for its first request at 500 ms.
fn inspected(story: &Story, record: Option<Record>) -> History {
    let mut history = story.and("500 end").history();
    let what = What::Inspected { request: 0, record: record.map(Box::new) };
    let place = history.events.iter().position(|it| it.at > ms(500) || it.what == What::End);
    history.events.insert(place.unwrap(), Event { at: ms(500), what });
    history
}

fn running() -> Record {
    Record {
        fingerprint: Some(FINGERPRINT.to_owned()),
        token: Some("0f".repeat(16)),
        lease_left_ms: Some(505),
        ttl_left_ms: Some(19_505),
        ..Record::default()
    }
}

fn completed() -> Record {
    let given = response_of(0, 201);
    Record {
        token: None,
        lease_left_ms: None,
        status: Some("201".to_owned()),
        headers: serde_json::to_string(&given.headers).ok(),
        body: Some(given.body),
        ..running()
    }
}

#[test]
fn a_running_record_has_a_token_a_lease_and_an_end() {
    let held = story("0 a starts 1");
    holds(&inspected(&held, Some(running())));
    for flawed in [
        Record { fingerprint: Some(FINGERPRINT.to_uppercase()), ..running() },
        Record { token: Some("0f0f-0f0f".to_owned()), ..running() },
        Record { token: Some("0F".repeat(16)), ..running() },
        Record { token: Some("0f".repeat(15)), ..running() },
        Record { lease_left_ms: None, ..running() },
        Record { lease_left_ms: Some(999_500), ..running() },
        Record { ttl_left_ms: Some(505), ..running() },
        Record { body: Some(Octets::default()), ..running() },
        completed(),
    ] {
        breaks(&inspected(&held, Some(flawed)), Layout);
    }
    breaks(&inspected(&held, Some(Record { ttl_left_ms: None, ..running() })), Expiry);
}

#[test]
fn a_completed_record_has_the_response_and_no_holder() {
    let served = story("0 a served 1");
    holds(&inspected(&served, Some(completed())));
    let with_header =
        |pair: &str| completed().headers.map(|it| it.replacen('[', &format!("[{pair},"), 1));
    holds(&inspected(
        &served,
        Some(Record { headers: with_header(r#"["vary","*"]"#), ..completed() }),
    ));
    for flawed in [
        Record { token: running().token, ..completed() },
        Record { status: Some("201.0".to_owned()), ..completed() },
        Record { body: Some(Octets::copy("eyJydW4iOjB9")), ..completed() },
        Record { headers: Some(r#"{"x-run":"0"}"#.to_owned()), ..completed() },
        Record { headers: Some("[]".to_owned()), ..completed() },
        Record { headers: with_header(r#"["Vary","*"]"#), ..completed() },
        Record { headers: with_header(r#"["content-length","9"]"#), ..completed() },
        running(),
    ] {
        breaks(&inspected(&served, Some(flawed)), Layout);
    }
}

#[test]
fn what_is_left_of_a_lease_fits_its_end_even_when_that_is_past() {
    // The lease ends from 97 to 113 ms, the read is from 468 to 500 ms, and rounding adds 1 ms.
    let lapsed = story("0 a starts 1").with_lease(100);
    let left = |left| inspected(&lapsed, Some(Record { lease_left_ms: Some(left), ..running() }));
    breaks(&left(-405), Layout);
    holds(&left(-404));
    holds(&left(-354));
    breaks(&left(-353), Layout);
}

#[test]
fn a_record_may_be_running_if_the_read_can_have_come_before_the_answer() {
    // The read began at 468 ms at the earliest.
    let answered = story("0 a starts 1; 400 a ends 201; 468 a gets own");
    holds(&inspected(&answered, Some(running())));
    breaks(&inspected(&answered.but("468", "467"), Some(running())), Layout);
}

#[test]
fn a_stored_body_may_be_respelled_only_if_the_profile_says_json() {
    let with_body = |body| Some(Record { body: Some(Octets::copy(body)), ..completed() });
    let served = story("0 a served 1");
    let as_json = served.behaving("bodies = 'json'");
    breaks(&inspected(&served, with_body(r#"{ "run": 0 }"#)), Layout);
    holds(&inspected(&as_json, with_body(r#"{ "run": 0 }"#)));
    breaks(&inspected(&as_json, with_body(r#"{"run":1}"#)), Layout);
}

/// A served request, whose record has `new` in place of `old` in its headers.
fn with_headers(old: &str, new: &str) -> History {
    let headers = completed().headers.filter(|it| it.contains(old)).unwrap().replace(old, new);
    inspected(&story("0 a served 1"), Some(Record { headers: Some(headers), ..completed() }))
}

#[test]
fn stored_repeats_may_be_joined_unless_they_are_cookies() {
    holds(&with_headers(r#"z"],["x-tag","y"#, "z, y"));
    breaks(&with_headers(r#"a=1"],["set-cookie","b=2"#, "a=1, b=2"), Layout);
}

#[test]
fn only_a_content_type_may_be_stored_with_an_addition() {
    holds(&with_headers("application/json", "application/json; charset=utf-8"));
    breaks(&with_headers("application/json", "text/plain"), Layout);
    breaks(&with_headers("b=2", "b=2; charset=utf-8"), Layout);
}

/// `a` fails, and its claim may or may not have taken effect.
fn unsure_claim() -> Story {
    story("0 a sent 1; 4 fault cut-after-write 1 5; 10 a gets 503")
}

#[test]
fn a_flaw_is_told_against_a_run_or_else_a_claim_that_never_ran() {
    let tokenless = Record { token: None, ttl_left_ms: Some(19_600), ..running() };
    let told = |story: &Story| breaks(&inspected(story, Some(tokenless.clone())), Layout).message;
    let other = unsure_claim().but("sent 1", "sent 1 body=b");
    assert!(told(&other).contains("has the fingerprint"));
    assert!(told(&other.and("100 b starts 2")).contains("is running with the token"));
}

#[test]
fn a_record_may_be_missing_unless_a_run_surely_has_the_key() {
    holds(&inspected(&unsure_claim(), None));
    holds(&inspected(&story("491 a starts 1"), None));
    breaks(&inspected(&story("490 a starts 1"), None), Layout);
    holds(&inspected(&story("0 a starts 1; 500 a returns 429"), None));
    breaks(&inspected(&story("0 a starts 1; 501 a returns 429"), None), Layout);
}

#[test]
fn a_record_with_no_time_left_counts_as_missing() {
    let left = |left| Some(Record { ttl_left_ms: Some(left), ..running() });
    let released = story("0 a starts 1; 20 a returns 429");
    holds(&inspected(&released, left(0)));
    breaks(&inspected(&released, left(1)), Layout);
}

#[test]
fn a_record_lies_under_its_identity() {
    let served = story("0 a served 1");
    assert!(breaks(&inspected(&served, None), Layout).message.ends_with(IDENTITY));
    holds(&inspected(&served.set(|setup| setup.servers[0].layout = Format::Own), None));
    let released = story("0 a starts 1; 20 a returns 429");
    holds(&inspected(&released, None));
    breaks(&inspected(&released, Some(running())), Layout);
}

#[test]
fn a_payload_is_the_identity_in_hex() {
    let heard = |payload: &str| {
        story(&format!("1 a served 1; 33 overheard {payload}; 500 end")).with_notifier()
    };
    let probe = "ab".repeat(32);
    heard(IDENTITY).holds();
    heard(&probe).and(&format!("34 overheard {IDENTITY}")).holds();
    heard(&probe).breaks(Layout);
    heard(&IDENTITY.to_uppercase()).breaks(Layout);
    heard("alice:k").breaks(Layout);
    heard(IDENTITY).and("400 overheard ping").breaks(Layout);
}

#[test]
fn an_identity_is_owed_only_if_nothing_can_have_kept_it_from_the_channel() {
    let probed = story(&format!("1 a served 1; 33 overheard {}", "ab".repeat(32))).with_notifier();
    // The answer is at 31 ms, and the announcement may take another store operation.
    probed.and("63 end").holds();
    probed.and("64 end").breaks(Layout);
    probed.and("40 fault pause-server 1 100; 500 end").holds();
    probed.and("25 fault fail-publish 1 100; 500 end").holds();
}
