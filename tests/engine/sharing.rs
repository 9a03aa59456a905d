//! Several waiters on one request, sharing their tries.

use crate::fakes::{Fault, Op};
use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_freed_key_goes_to_exactly_one_waiter() {
    let rig = Rig::with(|options| options.wait(millis(500)));
    let holder = rig.run_elsewhere().await;
    let duplicates = [rig.send(), rig.send(), rig.send()];
    pass(100).await;
    holder.release().await.unwrap();
    let answers = futures_util::future::join_all(duplicates.map(Sent::answer)).await;
    assert_eq!(answers, ["run at 150", "conflict at 500", "conflict at 500"]);
}

#[tokio::test(start_paused = true)]
async fn a_try_outlives_the_waiter_that_sent_it_and_serves_the_next() {
    let rig = Rig::new();
    let holder = rig.run_elsewhere().await;
    let (leaver, stayer) = (rig.send(), rig.send());
    pass(40).await;
    holder.release().await.unwrap();
    rig.store.script(Op::Claim, [Fault::SlowReply(20)]);
    pass(20).await;
    leaver.disconnect();
    assert_eq!(stayer.answer().await, "run at 70");
    assert!(rig.store.times(Op::Release).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_claim_won_for_nobody_is_released_and_announced() {
    let rig = Rig::new();
    rig.store.script(Op::Claim, [Fault::SlowReply(20)]);
    let leaver = rig.send();
    pass(10).await;
    leaver.disconnect();
    pass(10).await;
    rig.assert_idle().await;
    assert_eq!(rig.store.times(Op::Release), [20]);
    assert_eq!(rig.notifier.announced(), [KEY]);
    assert_eq!(rig.seen_elsewhere().await, "run");
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_was_handed_over_but_never_collected_is_released() {
    let rig = Rig::new();
    rig.store.script(Op::Claim, [Fault::SlowReply(20)]);
    let mut begin = Box::pin(rig.keys.begin(KEY, REQUEST));
    assert!(futures_util::FutureExt::now_or_never(&mut begin).is_none());
    pass(30).await;
    assert_eq!(rig.seen_elsewhere().await, "conflict");
    drop(begin);
    rig.assert_idle().await;
    assert_eq!(rig.seen_elsewhere().await, "run");
}

#[tokio::test(start_paused = true)]
async fn a_waiter_does_not_use_an_answer_from_before_it_arrived() {
    let rig = Rig::with(|options| options.ttl(millis(100)).lease(millis(50)));
    rig.run_here().await.complete(response("old")).await.unwrap();
    rig.store.script(Op::Claim, [Fault::SlowReply(200)]);
    let early = rig.send();
    pass(150).await;
    let after_the_ttl = rig.send();
    assert_eq!(early.answer().await, "replay old at 200");
    assert_eq!(after_the_ttl.answer().await, "run at 200");
}

#[tokio::test(start_paused = true)]
async fn a_try_sent_just_before_a_request_came_is_not_its_last_even_with_no_wait() {
    let rig = Rig::with(|options| options.wait(millis(0)));
    let holder = rig.run_elsewhere().await;
    rig.store.script(Op::Claim, [Fault::SlowReply(20)]);
    let early = rig.send();
    tokio::task::yield_now().await;
    holder.complete(response("done")).await.unwrap();
    let late = rig.send();
    assert_eq!(early.answer().await, "conflict at 20");
    assert_eq!(late.answer().await, "replay done at 20");
}

#[tokio::test(start_paused = true)]
async fn a_waiter_does_not_inherit_a_claim_from_before_it_arrived() {
    let rig = Rig::new();
    rig.store.script(Op::Claim, [Fault::SlowReply(20), Fault::Reject]);
    let leaver = rig.send();
    pass(10).await;
    let latecomer = rig.send();
    leaver.disconnect();
    assert_eq!(latecomer.answer().await, "claim-failed at 20");
}

#[tokio::test(start_paused = true)]
async fn a_try_in_flight_when_the_wait_ends_is_not_the_last() {
    let rig = Rig::with(|options| options.wait(millis(60)));
    let holder = rig.run_elsewhere().await;
    let duplicate = rig.send();
    pass(40).await;
    rig.store.script(Op::Claim, [Fault::SlowReply(30)]);
    pass(15).await;
    holder.complete(response("in time")).await.unwrap();
    assert_eq!(duplicate.answer().await, "replay in time at 80");
}

#[tokio::test(start_paused = true)]
async fn a_newcomer_is_polled_for_as_often_as_if_alone_and_keeps_its_own_deadline() {
    let rig = Rig::with(|options| options.wait(millis(1000)));
    let _holder = rig.run_elsewhere().await;
    let old = rig.send();
    pass(800).await;
    let new = rig.send();
    assert_eq!(old.answer().await, "conflict at 1000");
    assert_eq!(new.answer().await, "conflict at 1800");
    assert_eq!(
        rig.store.times(Op::Claim),
        [0, 50, 150, 350, 750, 800, 850, 950, 1000, 1150, 1550, 1800]
    );
}

#[tokio::test(start_paused = true)]
async fn another_fingerprint_does_not_queue_behind_the_waiters() {
    let rig = Rig::new();
    let _holder = rig.run_elsewhere().await;
    rig.store.script(Op::Claim, [Fault::Hang]);
    let _stuck = rig.send();
    pass(10).await;
    assert_eq!(rig.send_as(KEY, OTHER_REQUEST).answer().await, "mismatch at 10");
}

#[tokio::test(start_paused = true)]
async fn past_the_limit_duplicates_are_refused_but_fresh_keys_and_replays_are_served() {
    let rig = Rig::with(|options| options.max_waiters(2));
    let _holder = rig.run_elsewhere().await;
    let (first, _second, third) = (rig.send(), rig.send(), rig.send());
    assert_eq!(third.answer().await, "too-many-waiters at 0");
    assert_eq!(rig.reported(), ["too-many-waiters"]);

    must_run(&rig.keys, numbered(0)).await.complete(response("done")).await.unwrap();
    assert_eq!(rig.send_as(numbered(0), REQUEST).answer().await, "replay done at 0");

    first.disconnect();
    pass(1).await;
    assert_eq!(rig.send().answer().await, "conflict at 10001");
}
