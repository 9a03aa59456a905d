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
    history.events.insert(history.events.len() - 1, Event { at: ms(500), what });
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
}
