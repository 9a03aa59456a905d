//! Designs other than the protocol's: what each makes lawful, and what it still does not.

use super::story::{Story, story};
use crate::terms::Pair;
use crate::terms::Rule::*;

const LOCK: &str = "freed_by = 'connection'\nmismatch_waits = true\non_throw = 'release'";

fn locking(text: &str) -> Story {
    story(text).behaving(LOCK)
}

#[test]
fn a_lock_keeps_its_key_past_the_lease_and_through_delays() {
    let twice = locking("0 a starts 1; 5000 b served 2");
    twice.breaks(RunOnce);
    twice.behaving("").holds();
    for harmless in ["pause-server 1", "hold-calls 1", "refuse-writes 1", "cut-before-write 3"] {
        twice.and(&format!("100 fault {harmless} 2000")).breaks(RunOnce);
    }
}

#[test]
fn a_lock_may_be_lost_with_its_connection_and_leave_no_record() {
    for fault in ["restart-database", "cut-before-write", "kill-server"] {
        let lost = locking(&format!("0 a starts 1; 100 fault {fault} 1 150; 300 b served 2"));
        lost.holds();
        lost.but("served 2", "served 2 body=b").holds();
        lost.behaving("").breaks(RunOnce);
    }
}

#[test]
fn a_lost_lock_is_a_cause_of_second_runs_of_its_own() {
    let causes = |it: &Story| {
        Vec::from_iter(it.judged().second_runs.iter().map(|run| (run.cause.name(), run.overlapped)))
    };
    let lost = locking("0 a starts 1; 100 fault restart-database 1 150; 3000 b served 2");
    assert_eq!(causes(&lost), [("lock-lost", true)]);
    assert_eq!(causes(&lost.and("2000 a ends 201; 2010 a gets 500")), [("save-failed", false)]);
    let died = lost.but("restart-database", "kill-server").and("101 a abandoned");
    assert_eq!(causes(&died), [("holder-died", false)]);
}

#[test]
fn a_server_that_shuts_down_keeps_its_lock_while_its_handler_runs() {
    let twice = locking("0 a starts 1; 100 fault terminate-server 1 5000; 500 b starts 2");
    twice.breaks(RunOnce);
    twice.and("105 a abandoned").holds();
}

#[test]
fn a_fault_that_ended_before_the_claim_costs_no_lock() {
    locking("0 fault restart-database 1 10; 500 a starts 1; 600 b starts 2").breaks(RunOnce);
}

#[test]
fn a_holder_that_lost_its_lock_may_fail_but_not_overwrite() {
    let lost = locking("0 a starts 1; 100 fault restart-database 1 150; 3000 b served 2");
    let ended = lost.and("4000 a ends 201; 4010 a gets 500; 5000 c sent 3; 5010 c replays b");
    ended.holds();
    ended.but("replays b", "replays a").breaks(Fencing);
}

#[test]
fn a_dead_holders_lock_is_free_at_once() {
    let dead =
        locking("0 a starts 1; 50 b sent 2; 100 fault kill-server 1 9000").with_lease(60_000);
    dead.and("120 b runs").holds();
    assert!(dead.and("3050 b gets 409").breaks(Takeover).message.contains("dead connection"));
}

#[test]
fn a_failed_commit_frees_the_key_unless_its_response_was_replayed() {
    let cut =
        locking("0 a starts 1; 100 a ends 201; 101 fault cut-after-write 1 102; 110 a gets 500");
    cut.and("200 b served 2").holds();
    cut.and("200 b sent 2; 210 b replays a; 300 c served 2").breaks(RunOnce);
}

#[test]
fn a_waiter_must_read_after_it_has_the_lock() {
    let twice = locking("0 a starts 1; 50 b sent 2; 100 a returns 201; 120 b runs");
    assert!(twice.breaks(RunOnce).message.contains("once it has the lock"));
}

#[test]
fn a_conflict_may_come_from_a_lock_under_which_nothing_runs() {
    let refused = story("0 a served 1; 100 c sent 3; 105 c gets 409")
        .behaving(&format!("{LOCK}\nin_flight = 'reject'"));
    refused.breaks(StoredBeforeAnswer);
    refused.and("100 b sent 2; 110 b replays a").holds();
    refused.and("90 fault lock-table 1 200").holds();

    let left = refused.and("40 b sent 2; 50 b leaves");
    left.breaks(StoredBeforeAnswer);
    left.and("45 fault hold-calls 2 200").holds();
}

#[test]
fn a_store_that_refuses_writes_still_grants_a_lock() {
    let ran = locking("100 a starts 1");
    ran.and("0 armed refuse-writes 1; 200 end").holds();
    ran.and("0 armed refuse-writes 1; 200 end").behaving("").breaks(FailClosed);
}

#[test]
fn with_no_fingerprint_every_request_is_a_retry() {
    let other = story("0 a served 1; 100 b sent 2 body=b; 110 b replays a");
    other.breaks(Mismatch);
    other.behaving("fingerprint = 'none'").holds();
    story("0 a served 1; 100 b served 2 body=b").behaving("fingerprint = 'none'").breaks(RunOnce);
}

#[test]
fn a_fingerprint_may_end_with_the_lease_and_no_sooner() {
    let other = story("0 a starts 1; 2000 b served 2 body=b");
    other.breaks(Mismatch);
    let stated = other.behaving("fingerprint = 'lease'");
    stated.holds();
    stated.but("2000", "500").breaks(Mismatch);
    stated.and("100 a returns 201").breaks(Mismatch);
    stated.but(" body=b", "").and("1500 a returns 201").holds();
}

#[test]
fn a_key_that_never_expires_is_replayed_for_ever() {
    let replayed = story("0 a served 1; 30000 b sent 2; 30010 b replays a");
    replayed.breaks(Expiry);
    replayed.behaving("expires = false").holds();
    story("0 a served 1; 30000 b served 2").behaving("expires = false").breaks(RunOnce);
}

#[test]
fn a_wait_with_no_limit_lasts_as_long_as_its_cause() {
    let long = story("0 a starts 1; 50 b sent 2; 9000 a returns 201; 9020 b replays a");
    let long = long.with_lease(60_000);
    long.breaks(Deadline);
    let blocking = long.behaving("in_flight = 'block'");
    blocking.holds();
    blocking.but("9020", "12000").breaks(PollBound);
    let refused = blocking.but("9020 b replays a", "3050 b gets 409");
    assert!(refused.breaks(HonestConflict).message.contains("no limit"));
}

#[test]
fn only_a_plain_overlap_on_two_servers_shows_that_no_claim_is_shared() {
    let is_told = |it: Story| it.breaks(RunOnce).message.contains("no claim across servers");
    let beside = story("0 a starts 1; 100 b served 2");
    assert!(is_told(beside.clone()));
    assert!(!is_told(beside.but("served 2", "served 1")));
    assert!(!is_told(beside.but("100 b", "5 b")));
    assert!(!is_told(beside.and("50 fault restart-server 3 60")));
}

#[test]
fn on_an_external_store_only_a_server_at_work_can_hold_another_up() {
    let slow =
        story("0 a starts 1; 100 fault pause-server 1 4000; 200 b sent 2 key=j; 4010 b runs");
    let slow = slow.set(|setup| setup.pair = Pair::EXTERNAL);
    slow.breaks(PollBound);
    slow.and("99 a ends 201").holds();
}
