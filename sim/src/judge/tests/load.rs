//! `bounded-load`: how many store calls and subscribes a server has reason to make.

use super::story::{Story, breaks, holds, story};
use crate::history::What;
use crate::terms::Rule::*;

/// Asserts that `b` may make `most` calls and no more, once `change` has seen every event.
#[track_caller]
fn allows_with(story: &Story, most: usize, change: impl Fn(&mut What)) {
    let making = |count| {
        let mut history = story.and(&"104 b calls 104 replied;".repeat(count)).history();
        history.events.iter_mut().for_each(|event| change(&mut event.what));
        history
    };
    holds(&making(most));
    let message = breaks(&making(most + 1), BoundedLoad).message;
    assert!(message.contains(&format!("account for {most} at most")), "{message}");
}

#[track_caller]
fn allows(story: &Story, most: usize) {
    allows_with(story, most, |_| {});
}

/// Twice the operations, at four calls each.
const CALLS: usize = 8;

/// `b` has reason for 11 operations: 7 opening tries, 3 polls and a wake for the run of `a`.
fn waiter() -> Story {
    story("0 a starts 1; 4 a calls 5 replied; 100 b sent 2; 3105 b gets 409").with_lease(10_000)
}

#[test]
fn a_waiter_may_make_twice_its_tries() {
    allows(&waiter(), 11 * CALLS);
    allows(&waiter().strict(), 11 * 2);
}

#[test]
fn a_notification_or_a_new_subscription_earns_a_try() {
    allows(&waiter().and("500 b notifies 2"), 12 * CALLS);
    allows(&waiter().and("500 server 2 subscribed"), 12 * CALLS);
    allows(&waiter().and("3200 b notifies 2"), 11 * CALLS);
}

#[test]
fn a_notification_earns_no_try_if_it_is_forged_and_names_no_key() {
    let woken = waiter().and("500 b notifies 2");
    for (key_of, is_forged, tries) in [(None, false, 12), (Some(1), true, 12), (None, true, 11)] {
        allows_with(&woken, tries * CALLS, |what| {
            if let What::Notified { about, forged, .. } = what {
                (*about, *forged) = (key_of, is_forged);
            }
        });
    }
}

#[test]
fn polls_end_with_the_answer_but_may_outlast_a_client_that_left() {
    let stored = waiter().and("150 a returns 201; 154 a calls 155 replied");
    allows(&stored.but("3105 b gets 409", "200 b replays a"), 8 * CALLS);
    allows(&waiter().but("3105 b gets 409", "200 b leaves; 4000 end"), 11 * CALLS);
}

#[test]
fn a_holder_that_renews_may_do_so_four_times_a_lease() {
    let long = story("100 b starts 2; 2610 b returns 201");
    allows(&long, 8 * CALLS);
    allows(&long.behaving("renews = true"), (8 + 10) * CALLS);
}

#[test]
fn a_failing_store_may_be_tried_every_50_ms() {
    // One failure counts for the second of its back-off.
    allows(&waiter().and("500 fault cut-before-write 2 501"), (11 + 20) * CALLS);
}

#[test]
fn calls_about_no_key_share_one_allowance_with_the_rest() {
    // Housekeeping adds 7 operations, and one for each second. `b` makes 40 calls about its key.
    let idle = waiter().and("30000 end");
    allows_with(&idle, (11 + 7 + 30) * CALLS, |what| {
        if let What::CallSent { call: 41.., about, .. } = what {
            *about = None;
        }
    });
}

#[test]
fn a_refused_listener_may_ask_50_times_in_10_s_and_once_for_each_request() {
    let fifty = story("20000 fault refuse-subscribe 1 40000")
        .with_notifier()
        .and(&"20100 server 1 subscribing;".repeat(50));
    fifty.and("30101 server 1 subscribing").holds();
    let one_more = fifty.and("30100 server 1 subscribing");
    one_more.breaks(BoundedLoad);
    one_more.and("30100 a served 1").holds();
    one_more.and("30101 a served 1").breaks(BoundedLoad);
    one_more.but("refuse-subscribe 1", "refuse-subscribe 2").holds();
    one_more.but("refuse-subscribe", "drop-notifications").holds();
}
