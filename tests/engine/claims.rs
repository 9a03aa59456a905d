//! Claims against a store that fails: deadlines, retries, and never running unprotected.

use idemkeys::Ending;

use crate::fakes::{Fault, Op};
use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_claim_whose_reply_is_lost_is_retried_under_its_token_and_runs_with_no_wait() {
    let rig = Rig::new();
    rig.store.script(Op::Claim, [Fault::LoseReply]);
    let attempt = rig.run_here().await;
    assert_eq!(rig.store.times(Op::Claim), [0, 0]);
    assert!(rig.store.calls.lock().unwrap().iter().all(|call| call.token == attempt.token()));
    assert_eq!(attempt.complete(response("done")).await.unwrap(), Ending::Completed);
    assert!(rig.reported().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_finds_its_own_token_starts_the_lease_again() {
    let rig = Rig::with(|options| options.lease(millis(1000)));
    rig.store.script(Op::Claim, [Fault::LoseReply, Fault::SlowRequest(600)]);
    let _attempt = rig.run_here().await;
    pass(999).await;
    assert_eq!(rig.seen_elsewhere().await, "conflict");
    pass(1).await;
    assert_eq!(rig.seen_elsewhere().await, "run");
}

#[tokio::test(start_paused = true)]
async fn a_refusing_store_is_tried_four_times_and_nothing_runs() {
    let rig = Rig::new();
    rig.store.script(Op::Claim, [Fault::Refuse; 10]);
    assert_eq!(rig.send().answer().await, "claim-failed at 250");
    assert_eq!(rig.store.times(Op::Claim), [0, 0, 50, 250]);
    rig.assert_idle().await;
    assert!(rig.store.times(Op::Release).is_empty(), "no try can have won");
    assert_eq!(format!("{:#}", rig.errors()[0]), "could not claim the key: refused");
}

#[tokio::test(start_paused = true)]
async fn a_permanent_failure_is_not_retried() {
    let rig = Rig::new();
    rig.store.script(Op::Claim, [Fault::Reject]);
    assert_eq!(rig.send().answer().await, "claim-failed at 0");
}

#[tokio::test(start_paused = true)]
async fn the_deadline_covers_the_retries() {
    let rig = Rig::new();
    rig.store.script(Op::Claim, [Fault::Refuse, Fault::Refuse, Fault::Hang]);
    assert_eq!(rig.send().answer().await, "claim-failed at 5000");
    assert_eq!(rig.store.times(Op::Claim), [0, 0, 50]);
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_is_given_up_on_is_released_without_holding_up_the_answer() {
    let rig = Rig::with(|options| options.store_deadline(millis(100)));
    rig.store.script(Op::Claim, [Fault::SlowReply(200)]);
    rig.store.script(Op::Release, [Fault::SlowRequest(50)]);
    assert_eq!(rig.send().answer().await, "claim-failed at 100");
    assert_eq!(rig.seen_elsewhere().await, "conflict");
    pass(50).await;
    rig.assert_idle().await;
    assert_eq!(rig.seen_elsewhere().await, "run");
}

#[tokio::test(start_paused = true)]
async fn a_claim_answered_after_its_lease_is_confirmed_before_it_runs() {
    let rig = Rig::with(|options| options.lease(millis(300)));
    rig.store.script(Op::Claim, [Fault::SlowReply(300)]);
    let attempt = rig.run_here().await;
    assert_eq!(rig.store.times(Op::Claim), [0, 300]);
    assert!(rig.store.calls.lock().unwrap().iter().all(|call| call.token == attempt.token()));
    pass(299).await;
    assert_eq!(rig.seen_elsewhere().await, "conflict");
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_was_taken_over_before_its_reply_does_not_run() {
    let rig = Rig::with(|options| options.lease(millis(300)));
    rig.store.script(Op::Claim, [Fault::SlowReply(500)]);
    let late = rig.send();
    pass(400).await;
    rig.run_elsewhere().await.complete(response("successor")).await.unwrap();
    assert_eq!(late.answer().await, "replay successor at 500");
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_cannot_be_confirmed_fails_and_is_released() {
    let rig = Rig::with(|options| options.lease(millis(300)));
    rig.store.script(Op::Claim, [Fault::SlowReply(300), Fault::Reject]);
    assert_eq!(rig.send().answer().await, "claim-failed at 300");
    rig.assert_idle().await;
    assert_eq!(rig.store.times(Op::Release), [300]);
}

#[tokio::test(start_paused = true)]
async fn a_lease_shorter_than_every_reply_still_lets_a_request_run() {
    let rig = Rig::with(|options| options.lease(millis(1)));
    rig.store.script(Op::Claim, [Fault::SlowReply(2); 10]);
    assert_eq!(rig.send().answer().await, "run at 6");
}

#[tokio::test(start_paused = true)]
async fn a_store_that_panics_is_a_store_that_failed() {
    let rig = Rig::new();
    rig.store.script(Op::Claim, [Fault::Panic; 4]);
    assert_eq!(rig.send().answer().await, "claim-failed at 250");
    assert_eq!(rig.send().answer().await, "run at 250");
}

#[tokio::test(start_paused = true)]
async fn a_key_runs_again_once_its_ttl_has_passed_since_the_claim() {
    let rig = Rig::with(|options| options.lease(millis(500)).ttl(millis(1000)));
    let attempt = rig.run_here().await;
    pass(400).await;
    attempt.complete(response("done")).await.unwrap();
    pass(599).await;
    assert_eq!(rig.send().answer().await, "replay done at 999");
    pass(1).await;
    assert_eq!(rig.send_as(KEY, OTHER_REQUEST).answer().await, "run at 1000");
}

#[tokio::test(start_paused = true)]
async fn the_memory_store_forgets_ended_keys_as_new_ones_come() {
    let rig = Rig::with(|options| options.lease(millis(5)).ttl(millis(10)));
    for number in 0..100 {
        drop(must_run(&rig.keys, numbered(number)).await);
    }
    pass(10).await;
    for number in 100..120 {
        drop(must_run(&rig.keys, numbered(number)).await);
    }
    assert_eq!(format!("{:?}", rig.store.records), "MemoryStore { records: 20 }");
}
