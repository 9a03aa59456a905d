//! Properties of the key parser, the hashes, stored headers and the schedule, from a fixed seed.

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use idemkeys::{Fingerprint, Identity, Key, KeyError, ResponseError, StoredResponse};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::fakes::Op;
use crate::rig::*;

fn parse(value: &[u8]) -> Result<String, KeyError> {
    let name = HeaderName::from_static("idempotency-key");
    let headers = HeaderMap::from_iter([(name, HeaderValue::from_bytes(value).unwrap())]);
    Key::from_headers(&headers).map(|key| key.unwrap().as_str().to_owned())
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

fn header_bytes() -> impl Strategy<Value = Vec<u8>> {
    vec(prop_oneof![0x20..0x7f_u8, 0x80..=0xff_u8, Just(b'"'), Just(b'\\'), Just(b'\t')], 0..12)
}

fn header_map(pairs: &[(String, Vec<u8>)]) -> HeaderMap {
    pairs
        .iter()
        .map(|(name, value)| (name.parse().unwrap(), HeaderValue::from_bytes(value).unwrap()))
        .collect()
}

fn fingerprint(target: &str, body: &[u8]) -> Fingerprint {
    Fingerprint::new("POST", target, &HeaderMap::new(), &[], body)
}

/// The gap that a lone waiter of this age is in.
fn own_gap(age: u64) -> u64 {
    [(50, 50), (150, 100), (350, 200), (750, 400), (1550, 800)]
        .iter()
        .find(|(end, _)| age < *end)
        .map_or(1000, |p| p.1)
}

/// Plays arrivals and forged wakes on a held key. Gives each answer, and the times of the tries.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn play(wait: u64, events: &[(u64, bool)]) -> (Vec<(u64, String)>, Vec<u64>) {
    let rig = Rig::with(|options| options.wait(millis(wait)));
    let _holder = rig.run_elsewhere().await;
    let mut waiters = Vec::new();
    for &(gap, is_arrival) in events {
        pass(gap).await;
        if is_arrival {
            waiters.push((rig.store.now(), rig.send()));
        } else {
            rig.notify();
        }
    }
    let mut answers = Vec::new();
    for (arrived, waiter) in waiters {
        answers.push((arrived, waiter.answer().await));
    }
    rig.assert_idle().await;
    (answers, rig.store.times(Op::Claim))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_key_survives_quoting(key in "[ -~]{1,255}") {
        prop_assert_eq!(parse(quoted(&key).as_bytes()), Ok(key));
    }

    #[test]
    fn a_bare_key_is_itself_up_to_255_bytes(key in "[!#-+--~]{250,260}") {
        prop_assert_eq!(parse(key.as_bytes()), if key.len() <= 255 { Ok(key.clone()) } else { Err(KeyError::TooLong) });
    }

    #[test]
    fn nothing_may_follow_a_quoted_key(key in "[ -~]{1,9}", rest in "[!-~]{1,4}|;a|;a=1") {
        prop_assert_eq!(parse((quoted(&key) + &rest).as_bytes()), Err(KeyError::BadQuoting));
    }

    #[test]
    fn whatever_is_accepted_is_a_printable_key_as_it_was_written(value in header_bytes()) {
        if let Ok(key) = parse(&value) {
            prop_assert!(key.bytes().all(|byte| (0x20..0x7f).contains(&byte)));
            let is_bare = value.trim_ascii() == key.as_bytes() && !key.contains(',');
            prop_assert!(is_bare || value.trim_ascii() == quoted(&key).as_bytes());
        }
    }

    #[test]
    fn identities_are_equal_only_if_every_field_is(fields in vec(("a{1,2}", proptest::option::of("a{1,2}"), "a{1,2}"), 2)) {
        let hash = |(scope, operation, key): &(String, Option<String>, String)| {
            Identity::new(scope, operation.as_deref(), &Key::new(key).unwrap()).unwrap()
        };
        prop_assert_eq!(hash(&fields[0]) == hash(&fields[1]), fields[0] == fields[1]);
    }

    #[test]
    fn an_identity_is_read_back_only_from_its_own_spelling(bytes: [u8; 32], other in "[0-9a-fA-G]{62,66}") {
        let identity = Identity::from_bytes(bytes);
        prop_assert_eq!(Identity::from_hex(identity.to_string()), Some(identity));
        prop_assert_eq!(Identity::from_hex(format!("A{}", &identity.to_string()[1..])), None);
        prop_assert!(Identity::from_hex(&other).is_none_or(|read| read.to_string() == other));
    }

    #[test]
    fn a_target_is_the_same_with_an_origin_or_a_fragment(target in "/[a-c/._?%2e -]{0,10}[a-c]") {
        prop_assert_eq!(fingerprint(&target, b""), fingerprint(&format!("HTTPS://host{target}#top"), b""));
    }

    #[test]
    fn any_target_can_be_hashed_and_the_body_still_counts(target in "(http:)?\\PC{0,12}") {
        prop_assert_ne!(fingerprint(&target, b""), fingerprint(&target, b"\0"));
    }

    #[test]
    fn the_order_and_repeats_of_named_headers_do_not_count(
        sent in vec(("[a-d]", header_bytes()), 0..5),
        named in vec("[a-d]", 0..4),
    ) {
        let named: Vec<HeaderName> = named.iter().map(|name| name.parse().unwrap()).collect();
        let shuffled: Vec<HeaderName> = named.iter().rev().chain(&named).cloned().collect();
        let hash = |named| Fingerprint::new("POST", "/", &header_map(&sent), named, b"");
        prop_assert_eq!(hash(&named), hash(&shuffled));
    }

    #[test]
    fn headers_and_bodies_come_back_byte_for_byte(pairs in vec(("[a-c]", header_bytes()), 0..8), body: Vec<u8>) {
        let mut headers = header_map(&pairs);
        let stored = StoredResponse::new(StatusCode::OK, &headers, body.clone()).unwrap();
        let replay = StoredResponse::decode(200, stored.headers_json().as_bytes(), body.clone()).unwrap().to_replay();
        headers.insert("idempotent-replayed", HeaderValue::from_static("true"));
        prop_assert_eq!((replay.headers(), &replay.body()[..]), (&headers, &body[..]));
    }

    #[test]
    fn no_waiter_goes_longer_without_a_try_than_it_would_alone(
        wait in 0..4000_u64,
        events in vec((prop_oneof![0..60_u64, 0..1500_u64], any::<bool>()), 1..8),
    ) {
        let (answers, tries) = play(wait, &events);
        for (arrived, answer) in answers {
            prop_assert_eq!(answer, format!("conflict at {}", arrived + wait));
            let own: Vec<u64> = tries.iter().filter_map(|at| at.checked_sub(arrived)).filter(|age| *age <= wait).collect();
            prop_assert_eq!((own.first(), own.last()), (Some(&0), Some(&wait)));
            prop_assert!(own.windows(2).all(|pair| pair[1] - pair[0] <= own_gap(pair[0])), "{:?}", own);
        }
    }
}

#[test]
fn a_segment_like_a_windows_drive_is_an_ordinary_one() {
    for (target, same) in [
        ("/c:/../x", "/x"),
        ("/a/C|/%2E./x?q=/c:/..", "/a/x?q=/c:/.."),
        ("http://host/c:\\..", "/"),
        ("/c:/d:/.\t./.", "/c:/"),
    ] {
        assert_eq!(fingerprint(target, b""), fingerprint(same, b""), "{target}");
    }
    assert_ne!(fingerprint("/x?c:/../y", b""), fingerprint("/y", b""));
}

#[test]
fn stored_headers_have_the_shared_layout() {
    let headers =
        header_map(&[("X-A".into(), b"\xe9\"".to_vec()), ("content-length".into(), b"0".to_vec())]);
    assert_eq!(
        StoredResponse::new(StatusCode::OK, &headers, "").unwrap().headers_json(),
        r#"[["x-a","é\""]]"#
    );
}

#[test]
fn a_corrupt_record_is_an_error() {
    let crowded =
        serde_json::to_string(&(0..40_000).map(|n| (format!("h{n}"), "")).collect::<Vec<_>>())
            .unwrap();
    for json in
        ["", "{}", r#"[["a"]]"#, r#"[["a b","c"]]"#, r#"[["a","\n"]]"#, r#"[["a","€"]]"#, &crowded]
    {
        assert_eq!(StoredResponse::decode(200, json.as_bytes(), ""), Err(ResponseError::Headers));
    }
    for status in [0, 199, 600, 1000] {
        assert_eq!(StoredResponse::decode(status, b"[]", ""), Err(ResponseError::Status(status)));
    }
    assert_eq!(StoredResponse::decode(304, b"[]", "body"), Err(ResponseError::Body(304)));
}
