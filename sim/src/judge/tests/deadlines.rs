//! `deadline`: when an answer is due, to the millisecond.

use super::story::{Story, story};
use crate::terms::Rule::*;

fn waiter() -> Story {
    story("0 a starts 1; 100 b sent 2").with_lease(19_000)
}

#[test]
fn a_healthy_store_leaves_the_wait_a_poll_and_two_store_operations() {
    // Sent at 100, then 3,000 of waiting, 1,000 of sleep, two operations of 32 and 3 for the clocks.
    waiter().and("4167 b gets 409").holds();
    let late = waiter().and("4168 b gets 409").breaks(Deadline);
    assert!(late.message.ends_with("its store was healthy"));
}

#[test]
fn a_crowd_at_the_end_of_the_wait_slows_the_last_store_operation() {
    // Ten requests at once are six too many, at half a hop each.
    let crowded = (0..9).fold(waiter(), |it, n| it.and(&format!("4090 c{n} served 2 keyless")));
    crowded.and("4173 b gets 409").holds();
    crowded.and("4174 b gets 409").breaks(Deadline);
}

#[test]
fn a_troubled_store_adds_twice_its_deadline() {
    let hung = waiter().and("3000 fault hold-calls 2 15000");
    hung.and("14167 b gets 503").holds();
    let late = hung.and("14168 b gets 503").breaks(Deadline);
    assert!(late.message.ends_with("a store call may hold it for 5000 ms at most"));
}
