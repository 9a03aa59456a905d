//! The part of `poll-bound` that is about a request which waits for a claim of its own.

use super::story::{Story, holds, story};
use crate::history::What;
use crate::terms::Rule::PollBound;

/// `a` loses the reply to its claim, asks again, and runs when its lease can first have ended:
/// after 1,000 ms, less 3 ms of drift.
fn outwaited() -> Story {
    story("0 a sent 1; 4 a calls 5 reply-lost; 100 a calls 100 replied; 997 a runs")
}

#[test]
fn a_retried_claim_does_not_sit_out_its_own_lease() {
    let violation = outwaited().breaks(PollBound);
    assert!(violation.beyond_specification && violation.rests_on_timing);
    outwaited().but("997", "996").holds();
}

#[test]
fn a_retried_claim_may_wait_if_anything_else_can_have_kept_it() {
    outwaited().and("50 b sent 2; 60 b leaves").holds();
    outwaited().and("500 fault pause-server 1 510").holds();
    outwaited().and("50 a calls 51 reply-lost").holds();
}

#[test]
fn the_store_operation_that_wins_the_key_is_not_a_retry_that_lost() {
    // That store operation can have begun at 997 - 32 ms.
    outwaited().but("100", "965").breaks(PollBound);
    outwaited().but("100", "966").holds();
}

#[test]
fn a_call_that_names_no_key_is_not_a_retry() {
    let mut history = outwaited().and("990 a calls 991 replied").history();
    for event in &mut history.events {
        if let What::CallSent { call: 1, about, .. } = &mut event.what {
            *about = None;
        }
    }
    holds(&history);
}
