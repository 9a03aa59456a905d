//! The `mismatch` rule: when a refusal is late, and what the user is told.

use super::story::story;
use crate::terms::Rule::Mismatch;

#[test]
fn a_mismatch_is_due_one_store_operation_after_arrival() {
    let prompt = story("0 a served 1; 100 b sent 2 body=b; 132 b gets 422");
    prompt.holds();
    let late = prompt.but("132", "133");
    late.breaks(Mismatch);
    late.behaving("mismatch_waits = true").holds();
}

#[test]
fn a_mismatch_is_late_only_if_the_other_surely_had_the_key_on_arrival() {
    let late = story("100 b sent 2 body=b; 200 b gets 422");
    late.and("90 a sent 1; 99 a runs").breaks(Mismatch);
    late.and("90 a sent 1; 101 a runs").holds();
}

#[test]
fn a_mismatch_is_not_owed_if_the_other_can_have_let_go_within_the_store_operation() {
    let ran = story("0 a starts 1; 100 b sent 2 body=b; 200 b runs");
    ran.and("132 a returns 429").holds();
    ran.and("133 a returns 429").breaks(Mismatch);
}

#[test]
fn a_violation_names_the_part_that_differs() {
    let replayed = story("0 a served 1; 100 b sent 2 body=b; 110 b replays a");
    assert!(replayed.breaks(Mismatch).message.contains("differ in their body,"));
    let elsewhere = replayed.but("body=b", "path=/refunds");
    assert!(elsewhere.breaks(Mismatch).message.contains("differ in their path or query,"));
}
