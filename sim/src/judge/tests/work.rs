//! `exactly-once`: the table of work against the responses that were stored.

use super::story::{Story, story};
use crate::terms::Rule::*;

fn committing(text: &str) -> Story {
    story(text).behaving("exactly_once = true\non_throw = 'release'")
}

#[test]
fn a_response_that_somebody_got_has_its_work_once() {
    let served = committing("0 a served 1; 900 work a");
    served.holds();
    assert_eq!(served.checks(ExactlyOnce), (1, Vec::new()));
    served.but("work a", "work").breaks(ExactlyOnce);
    served.but("work a", "work a a").breaks(ExactlyOnce);

    let replayed = committing(
        "0 a starts 1; 20 a ends 201; 25 fault kill-server 1 500; 26 a breaks; \
         600 b sent 2; 610 b replays a; 900 work a",
    );
    replayed.holds();
    replayed.but("work a", "work").breaks(ExactlyOnce);
}

#[test]
fn a_run_with_no_response_to_store_commits_nothing() {
    for ending in [
        "20 a throws; 30 a gets 500",
        "20 a returns 429",
        "20 fault kill-server 1 500; 21 a abandoned; 21 a breaks",
    ] {
        let failed = committing("0 a starts 1; 900 work").and(ending);
        failed.holds();
        failed.but("work", "work a").breaks(ExactlyOnce);
    }
}

#[test]
fn work_is_done_again_only_once_its_key_has_ended() {
    let died = committing(
        "0 a starts 1; 20 a ends 201; 25 fault kill-server 1 500; 26 a breaks; \
         2000 b served 2; 30000 work b",
    );
    died.holds();
    assert!(died.but("work b", "work a b").breaks(ExactlyOnce).message.contains("work of `a`"));
    died.but("work b", "work a b").but("2000 b", "21000 b").holds();
}

#[test]
fn work_whose_retry_is_kept_waiting_was_committed_without_its_response() {
    let stuck = committing(
        "0 a starts 1; 20 a ends 201; 25 fault kill-server 1 500; 26 a breaks; \
         600 b sent 2; 3610 b gets 409; 9000 work",
    );
    stuck.with_lease(10_000).holds();
    stuck.with_lease(10_000).but("work", "work a").breaks(ExactlyOnce);
}

#[test]
fn only_a_commit_of_work_that_failed_may_free_its_key() {
    const FAILED: &str = "0 a starts 1; 20 a ends 201; 22 fault cut-before-write 1 23; 30 a gets 503; \
                          100 b served 2";
    committing(FAILED).and("900 work b").holds();
    story(FAILED).breaks(RunOnce);
}
