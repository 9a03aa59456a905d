//! The `linearizable` rule: outcomes that are each lawful, and whether one order explains them all.

use super::story::{Story, story};
use crate::judge::Verdict;
use crate::terms::Rule::*;

/// `a` can have claimed before `b` had the key or after, but only once: it makes one call.
fn either_order() -> Story {
    story(
        "0 a sent 1; 4 fault hold-replies 1 1500; 1510 a runs; 1100 b starts 2; 1200 b returns 429
         2 a calls 1505 replied; 1102 b calls 1105 replied",
    )
    .behaving("store_deadline = 'never'")
}

/// Shows that `a` claimed first.
const EARLY_MISMATCH: &str = "100 m sent 3 body=b; 110 m gets 422";
/// Shows that `a` claimed last.
const STORED: &str = "1600 a returns 201; 1700 c sent 3; 1710 c replays a";
const SAVE: &str = "1602 a calls 1605 replied";

#[test]
fn a_mismatch_shows_that_a_claim_had_taken_effect() {
    either_order().and(EARLY_MISMATCH).holds();
    either_order().and(STORED).and(SAVE).holds();
    either_order().and(EARLY_MISMATCH).and(STORED).and(SAVE).breaks(Linearizable);
}

#[test]
fn a_conflict_shows_a_claim_too_unless_its_status_can_mean_a_failure() {
    let choices = "store_deadline = 'never'\nin_flight = 'reject'";
    let refused = either_order().and("100 d sent 3; 110 d gets 409").and(STORED).and(SAVE);
    refused.behaving(choices).breaks(Linearizable);
    refused.but("409", "500").behaving(&format!("{choices}\nconflict_status = 500")).holds();
}

#[test]
fn each_of_two_like_refusals_needs_its_own_instant() {
    let late = either_order().and("1300 n sent 3 body=b; 1310 n gets 422");
    late.holds();
    late.and(EARLY_MISMATCH).breaks(Linearizable);
}

#[test]
fn a_violation_names_the_request_that_does_not_fit_and_those_before_it() {
    let stuck = either_order().and(EARLY_MISMATCH).and(STORED).and(SAVE);
    let violation = stuck.and("1800 z sent 3; 1810 z replays a").breaks(Linearizable);
    assert_eq!(violation.requests, [3, 0, 1, 2]);
}

#[test]
fn a_claim_that_is_heard_of_after_its_lease_may_be_made_again() {
    either_order()
        .and(EARLY_MISMATCH)
        .and(STORED)
        .and(SAVE)
        .and("1506 a calls 1508 replied")
        .holds();
}

#[test]
fn a_retry_that_is_still_on_the_wire_can_win_the_key_again() {
    let retried = story(
        "0 a sent 1; 4 fault hold-calls 1 1500; 600 a runs; 1100 b starts 2; 1200 b returns 429",
    );
    retried.and(STORED).holds();
    retried.and(STORED).but("1 1500", "1 1000").behaving("store_back_off = '1ms'").breaks(Fencing);
}

#[test]
fn a_lapsed_lease_lets_in_no_different_request_ahead_of_the_takeover() {
    let overtaken = story(
        "0 a starts 1; 1000 b sent 2; 1001 fault hold-replies 2 1400; 1410 b runs
         1100 c starts 3 body=b; 1200 c returns 429",
    );
    overtaken.breaks(Linearizable);
    overtaken.but(" body=b", "").holds();
}

#[test]
fn a_run_that_was_cancelled_as_its_server_stopped_may_have_released_its_key() {
    let stopped =
        story("0 a starts 1; 52 fault restart-server 1 200; 55 a abandoned; 100 b served 2");
    stopped.and("50 a leaves").holds();
    stopped.and("56 a breaks").breaks(RunOnce);
}

/// Rounds of `width` requests that all run and release in one instant, in any order.
fn rounds(count: u64, width: u64) -> Story {
    let request = |n| {
        let at = n / width * 100;
        format!("{at} r{n} starts {}; {} r{n} returns 429", n % 3 + 1, at + 10)
    };
    story(&(0..count * width).map(request).collect::<Vec<_>>().join(";"))
}

#[test]
fn a_key_with_too_many_orders_is_inconclusive() {
    let judgement = rounds(1, 10).judged();
    assert_eq!(judgement.verdict, Verdict::Inconclusive);
    assert!(judgement.reason.unwrap().contains("too many operations overlap on the key of `r0`"));
}

#[test]
fn the_budget_of_the_search_grows_with_the_history() {
    rounds(300, 4).holds();
}
