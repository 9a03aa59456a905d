//! The rules about refusals: `mismatch`, `isolation`, `honest-conflict` and `key-syntax`.

use super::story::{Story, ms, story};
use crate::terms::Rule::*;

#[test]
fn a_different_request_gets_neither_the_response_nor_the_key() {
    let other = story("0 a served 1; 100 b sent 2 body=b");
    other.and("110 b gets 422").holds();
    other.and("110 b replays a").breaks(Mismatch);
    other.and("110 b runs").breaks(Mismatch);
    story("0 a starts 1; 1500 b served 2 body=b").breaks(Mismatch);
    let after_waiting =
        "0 a starts 1; 20 b sent 2; 100 a returns 429; 120 c served 1 body=c; 180 b replays c";
    story(after_waiting).breaks(Mismatch);
    story(after_waiting).but("replays c", "gets 422").holds();
}

#[test]
fn the_path_counts_as_the_profile_says() {
    let elsewhere = story("0 a served 1; 100 b sent 2 path=/refunds");
    let (ran, replayed) = (elsewhere.and("110 b runs"), elsewhere.and("110 b replays a"));
    replayed.breaks(Mismatch);
    replayed.behaving("path = 'ignored'").holds();
    replayed.behaving("path = 'identity'").breaks(Isolation);
    ran.behaving("path = 'identity'").holds();
    ran.behaving("path = 'ignored'").breaks(RunOnce);
}

#[test]
fn a_mismatch_comes_at_once() {
    let slow = story("0 a starts 1; 100 b sent 2 body=b; 500 a returns 201; 520 b gets 422");
    assert!(slow.breaks(Mismatch).rests_on_timing);
    slow.behaving("mismatch_waits = true").holds();
    slow.and("102 fault hold-replies 2 500").holds();
    let conflict = story("0 a starts 1; 100 b sent 2 body=b; 110 b gets 409");
    conflict.behaving("in_flight = 'reject'").breaks(Mismatch);
    conflict.behaving("in_flight = 'reject'\nmismatch_waits = true").holds();
    conflict.behaving("mismatch_status = 409").holds();
}

#[test]
fn a_mismatch_comes_only_when_true() {
    let retry = story("0 a served 1; 100 b sent 2; 110 b gets 422");
    assert!(retry.breaks(Mismatch).message.starts_with("plain replay fails: `b`"));
    let ghost = story(
        "0 a sent 1 body=b; 4 fault cut-after-write 1 5; 10 a gets 503; 5000 b sent 2; 5010 b gets 422",
    );
    ghost.holds();
}

#[test]
fn scopes_and_keys_are_kept_apart() {
    let bob = story("0 a served 1; 100 b sent 2 scope=bob");
    bob.and("110 b runs").holds();
    assert!(bob.and("110 b replays a").breaks(Isolation).message.contains("`bob` and `alice`"));
    bob.and("110 b replays a").behaving("scoped = false").holds();
    bob.but("scope=bob", "scope=bob body=b").and("110 b gets 422").breaks(Isolation);
    bob.but("scope=bob", "key=K").and("110 b replays a").breaks(Isolation);
    story("0 a starts 1; 100 b sent 2 scope=bob; 3110 b gets 409").breaks(Isolation);
    story("0 a served 1 keyless; 100 b served 2 keyless").holds();
    story("0 a served 1 keyless; 100 b sent 2 keyless; 110 b replays a").breaks(Isolation);
    story("0 a starts 1 keyless; 100 b sent 2 keyless; 110 b gets 409").breaks(Isolation);
}

#[test]
fn a_response_that_strays_is_told_with_what_sets_the_requests_apart() {
    for (a, b, why) in [
        ("", "keyless", "`b` has no key"),
        ("keyless", "", "`a` has no key"),
        ("", "key=z", "their keys differ"),
        ("", "path=/refunds", "their paths differ"),
    ] {
        let strayed = story(&format!("0 a served 1 {a}; 100 b sent 2 {b}; 110 b replays a"));
        let message = strayed.behaving("path = 'identity'").breaks(Isolation).message;
        assert!(message.ends_with(why), "{message}");
    }
}

#[test]
fn only_a_conflict_or_a_mismatch_shows_that_a_keyless_request_met_a_record() {
    let refused = story("0 a sent 1 keyless; 10 a gets 422");
    refused.breaks(Isolation);
    refused.but("422", "404").breaks(Survives);
}

#[test]
fn a_conflict_comes_only_after_the_whole_wait() {
    let held = story("0 a starts 1; 100 b sent 2").with_lease(10_000);
    held.and("3100 b gets 409").holds();
    held.and("2900 b gets 409").breaks(HonestConflict);
    held.and("110 b gets 409").behaving("in_flight = 'reject'").holds();
    held.and("110 b gets 409").set(|setup| setup.settings.wait = ms(0)).holds();
    let let_off = held.and("500 a returns 429; 520 b gets 409");
    let_off.breaks(HonestConflict);
    let_off.behaving("waiter_takes_over = false").holds();
}

#[test]
fn a_wait_may_fall_short_by_what_clocks_and_timers_round() {
    // 2 ms for the clock, and 1 ms for a timer.
    let held = story("0 a starts 1; 100 b sent 2").with_lease(10_000);
    held.and("3097 b gets 409").holds();
    held.and("3096 b gets 409").breaks(HonestConflict);
}

#[test]
fn an_early_conflict_can_be_a_store_failure_only_if_its_status_is_5xx() {
    let early = story("0 a starts 1; 100 b sent 2; 110 b gets 503");
    let failed = early.and("104 fault cut-before-write 2 105");
    failed.behaving("conflict_status = 503").holds();
    early.behaving("conflict_status = 503").breaks(HonestConflict);
    failed.but("503", "409").breaks(HonestConflict);
}

#[test]
fn a_false_conflict_is_put_down_to_the_cause_that_fits() {
    use crate::judge::Cause;
    let told = |story: Story| story.with_lease(10_000).breaks(HonestConflict).causes[0];
    let lost = story("0 a sent 1; 4 fault cut-after-write 1 5; 3010 a gets 409");
    assert_eq!(told(lost), Cause::LosesToItself);
    let waited = story("0 a starts 1; 100 b sent 2; 2800 a returns 201; 3105 b gets 409");
    assert_eq!(told(waited), Cause::NoLastTry);
    let on_arrival =
        story("0 a served 1; 100 b sent 2; 110 b replays a; 200 c sent 3; 210 c gets 409");
    assert_eq!(told(on_arrival.behaving("in_flight = 'reject'")), Cause::FalseConflict);
}

#[test]
fn a_conflict_comes_only_while_the_key_is_held() {
    let no_last_try =
        story("0 a starts 1; 100 b sent 2; 2800 a returns 201; 3105 b gets 409").with_lease(10_000);
    no_last_try.breaks(HonestConflict);
    no_last_try.but("2800 a", "3090 a").holds();
    story("0 a sent 1; 3010 a gets 409").breaks(HonestConflict);
}

#[test]
fn a_retried_claim_does_not_lose_to_itself() {
    let lost = story("0 a sent 1; 4 fault cut-after-write 1 5; 3010 a gets 409").with_lease(10_000);
    assert!(lost.breaks(HonestConflict).beyond_specification);
    lost.but("3010 a gets 409", "10 a gets 503; 20 b sent 2; 3030 b gets 409").holds();
    let outwaited = story(
        "0 a sent 1; 4 a calls 5 reply-lost; 20 a calls 21 replied; 1504 a calls 1505 replied; 1510 a runs",
    ).and("5 fault cut-after-write 1 5");
    assert!(outwaited.breaks(PollBound).beyond_specification);
    outwaited.but("21 replied", "21 discarded; 20 fault cut-before-write 1 20").holds();
}

#[test]
fn a_malformed_key_gets_400() {
    let too_long = format!("key={}", "k".repeat(256));
    for key in [
        "key=",
        "key=a,b",
        "key=a key=b",
        "key=é",
        r#"key="""#,
        r#"key="a"#,
        r#"key="a"b"#,
        r#"key="\a""#,
        &too_long,
    ] {
        story(&format!("0 a served 1 {key}")).breaks(KeySyntax);
        story(&format!("0 a sent 1 {key}; 10 a gets 500")).breaks(KeySyntax);
        story(&format!("0 a sent 1 {key}; 10 a gets 400")).holds();
    }
}

#[test]
fn a_well_formed_key_is_read() {
    let longest = format!("key=\"{}\"", "k".repeat(255));
    for key in ["keyless", r#"key=a"b"#, r#"key="a,b""#, r#"key="\"\\""#, &longest] {
        story(&format!("0 a served 1 {key}")).holds();
        story(&format!("0 a sent 1 {key}; 10 a gets 400")).breaks(KeySyntax);
    }
}

#[test]
fn a_malformed_key_is_shown_as_sent_and_cut_short_if_long() {
    let told = |keys: &str| story(&format!("0 a served 1 {keys}")).breaks(KeySyntax).message;
    assert!(told("key=a key=b").contains("its key `a, b` "));
    let long = told(&format!("key={}", "k".repeat(256)));
    assert!(long.contains(&format!("its key `{}…` (256 bytes)", "k".repeat(60))));
}

#[test]
fn a_quoted_key_is_the_bare_one() {
    let twice = story(r#"0 a served 1; 100 b served 2 key="k""#);
    twice.set(|setup| setup.generated = false).breaks(KeySyntax);
    // A generated scenario quotes keys at random, so the spelling is unlikely to be the cause.
    twice.breaks(RunOnce);
    twice.behaving("key_syntax = 'opaque'").holds();
    twice.and(r#"0 c served 1 key=z; 100 d sent 2 key="z"; 110 d replays c"#).breaks(RunOnce);
}
