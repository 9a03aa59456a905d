//! The queue in front of the store: its order, its limits, and who is refused.

use std::sync::atomic::Ordering::Relaxed;

use idemkeys::Builder;

use crate::fakes::{Fault, Op};
use crate::rig::*;

fn one_at_a_time(options: impl FnOnce(Builder) -> Builder) -> Rig {
    Rig::with(|builder| options(builder.max_store_calls(1)))
}

/// Takes the only slot for this long.
async fn occupy(rig: &Rig, duration: u64) -> Sent {
    rig.store.script(Op::Claim, [Fault::SlowReply(duration)]);
    let sent = rig.send_as(numbered(usize::MAX), REQUEST);
    pass(1).await;
    sent
}

#[tokio::test(start_paused = true)]
async fn endings_and_renewals_overtake_queued_claims() {
    let rig = one_at_a_time(|options| options);
    let (ending, renewing) = (rig.run_here().await, must_run(&rig.keys, numbered(0)).await);
    occupy(&rig, 100).await;
    let claim = rig.send_as(numbered(1), REQUEST);
    pass(1).await;
    let stats = rig.keys.stats();
    assert_eq!((stats.calls_in_flight, stats.queued_calls), (1, 1));
    let (ended, renewed) =
        tokio::join!(biased; ending.complete(response("done")), renewing.renew());
    assert!(ended.is_ok() && renewed.unwrap());
    assert_eq!(claim.answer().await, "run at 100");
    let order: Vec<_> = rig.store.calls.lock().unwrap()[3..].iter().map(|call| call.op).collect();
    assert_eq!(order, [Op::Complete, Op::Renew, Op::Claim]);
}

#[tokio::test(start_paused = true)]
async fn a_poll_gets_its_turn_among_many_claims() {
    let rig = one_at_a_time(|options| options);
    let holder = rig.run_elsewhere().await;
    let waiter = rig.send();
    pass(1).await;
    holder.complete(response("done")).await.unwrap();
    rig.store.link.distance.store(10, Relaxed);
    (0..300).for_each(|number| drop(rig.send_as(numbered(number), REQUEST)));
    assert_eq!(waiter.answer().await, "replay done at 91");
}

#[tokio::test(start_paused = true)]
async fn a_poll_that_finds_no_slot_is_skipped_and_fails_nobody() {
    let rig = one_at_a_time(|options| options);
    let holder = rig.run_elsewhere().await;
    let waiter = rig.send();
    pass(1).await;
    occupy(&rig, 3000).await;
    holder.complete(response("done")).await.unwrap();
    assert_eq!(waiter.answer().await, "replay done at 3001");
    assert_eq!((rig.keys.stats().skipped_polls, rig.reported()), (2, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_refused_first_or_last_try_fails_only_its_own_waiter() {
    let rig = one_at_a_time(|options| options.wait(millis(1000)).max_queued_claims(1));
    let _holder = rig.run_elsewhere().await;
    let oldest = rig.send();
    pass(500).await;
    let younger = rig.send();
    pass(400).await;
    occupy(&rig, 300).await;
    let _queued = rig.send_as(numbered(0), REQUEST);
    assert_eq!(rig.send().answer().await, "overloaded at 901");
    assert_eq!(oldest.answer().await, "overloaded at 1000");
    assert_eq!(younger.answer().await, "conflict at 1500");
    assert_eq!(rig.keys.stats().refusals, 2);
    assert_eq!(
        format!("{:#}", rig.errors()[0]),
        "the store is overloaded: `max_queued_claims` claims are queued \
         (calls in flight: 1, queued: 1, pending endings: 0)"
    );
}

#[tokio::test(start_paused = true)]
async fn a_claim_with_no_time_left_is_neither_sent_nor_released() {
    let rig = one_at_a_time(|options| options);
    occupy(&rig, 4900).await;
    assert_eq!(rig.send().answer().await, "overloaded at 4501");
    pass(400).await;
    rig.assert_idle().await;
    assert_eq!(rig.store.calls.lock().unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn new_claims_are_refused_only_while_the_queue_is_old() {
    let rig = one_at_a_time(|options| options.max_queue_delay(millis(200)));
    occupy(&rig, 1000).await;
    let first = rig.send_as(numbered(0), REQUEST);
    pass(200).await;
    let second = rig.send_as(numbered(1), REQUEST);
    pass(1).await;
    assert_eq!(rig.send().answer().await, "overloaded at 202");
    assert_eq!([first.answer().await, second.answer().await], ["run at 1000"; 2]);
    assert_eq!(rig.send().answer().await, "run at 1000");
}

#[tokio::test(start_paused = true)]
async fn a_short_pause_is_not_taken_for_distance() {
    let rig = Rig::with(|builder| builder.max_store_calls(16));
    rig.store.script(Op::Claim, [Fault::SlowReply(2000); 16]);
    let sent = Vec::from_iter((0..48).map(|number| rig.send_as(numbered(number), REQUEST)));
    for request in sent {
        assert_eq!(request.answer().await, "run at 2000");
    }
}
