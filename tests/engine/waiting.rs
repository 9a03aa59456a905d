//! One waiter: its schedule, its deadline, and what wakes may and may not do to it.

use std::sync::Arc;

use idemkeys::memory::MemoryNotifier;
use idemkeys::{IdempotencyKeys, Notifier};

use crate::fakes::{FakeNotifier, Fault, Op};
use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_duplicate_polls_on_schedule_with_or_without_a_notifier_then_conflicts() {
    for make in [Rig::polling, Rig::with] {
        let rig = make(|options: idemkeys::Builder| options.wait(millis(4000)));
        let _holder = rig.run_elsewhere().await;
        assert_eq!(rig.send().answer().await, "conflict at 4000");
        assert_eq!(rig.store.times(Op::Claim), [0, 50, 150, 350, 750, 1550, 2550, 3550, 4000]);
        assert_eq!(rig.keys.stats().polls, 8);
        rig.assert_idle().await;
    }
}

#[tokio::test(start_paused = true)]
async fn slow_replies_do_not_stretch_the_schedule_or_cause_a_burst() {
    let rig = Rig::with(|options| options.wait(millis(2000)));
    let _holder = rig.run_elsewhere().await;
    rig.store
        .script(Op::Claim, [Fault::SlowReply(20), Fault::SlowReply(20), Fault::SlowReply(700)]);
    rig.send().answer().await;
    assert_eq!(rig.store.times(Op::Claim), [0, 50, 150, 850, 1550, 2000]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_of_zero_answers_after_one_try() {
    let rig = Rig::with(|options| options.wait(millis(0)));
    let _holder = rig.run_elsewhere().await;
    assert_eq!(rig.send().answer().await, "conflict at 0");
    assert_eq!(rig.store.times(Op::Claim), [0]);
}

#[tokio::test(start_paused = true)]
async fn a_notification_is_answered_at_once_and_a_lost_one_at_the_next_poll() {
    for (delivered, expected) in [(true, "replay done at 400"), (false, "replay done at 750")] {
        let rig = Rig::new();
        let holder = rig.run_elsewhere().await;
        let duplicate = rig.send();
        pass(400).await;
        holder.complete(response("done")).await.unwrap();
        if delivered {
            rig.notify();
        }
        assert_eq!(duplicate.answer().await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_wake_during_the_first_claim_is_remembered() {
    let rig = Rig::new();
    let holder = rig.run_elsewhere().await;
    rig.store.script(Op::Claim, [Fault::SlowReply(20)]);
    let duplicate = rig.send();
    pass(10).await;
    holder.complete(response("done")).await.unwrap();
    rig.notify();
    assert_eq!(duplicate.answer().await, "replay done at 20");
}

#[tokio::test(start_paused = true)]
async fn a_forged_wake_moves_neither_schedule_nor_deadline() {
    let rig = Rig::with(|options| options.wait(millis(500)));
    let _holder = rig.run_elsewhere().await;
    let duplicate = rig.send();
    for gap in [30, 170, 290] {
        pass(gap).await;
        rig.notify();
    }
    assert_eq!(duplicate.answer().await, "conflict at 500");
    assert_eq!(rig.store.times(Op::Claim), [0, 30, 50, 150, 200, 350, 490, 500]);
}

#[tokio::test(start_paused = true)]
async fn a_flood_costs_one_try_at_a_time_and_foreign_identities_none() {
    let rig = Rig::with(|options| options.wait(millis(40)));
    let _holder = rig.run_elsewhere().await;
    rig.store.script(Op::Claim, [Fault::SlowReply(10)]);
    let duplicate = rig.send();
    pass(5).await;
    (0..1000).for_each(|_| rig.notify());
    pass(15).await;
    (0..1000).for_each(|number| rig.notifier.sink().wake(numbered(number)));
    assert_eq!(duplicate.answer().await, "conflict at 40");
    assert_eq!(rig.store.times(Op::Claim), [0, 10, 40]);
    rig.assert_idle().await;
}

#[tokio::test(start_paused = true)]
async fn a_failed_try_that_only_a_wake_caused_is_reported_and_fails_nobody() {
    let rig = Rig::new();
    let holder = rig.run_elsewhere().await;
    let duplicate = rig.send();
    pass(200).await;
    rig.store.script(Op::Claim, [Fault::Reject]);
    holder.complete(response("done")).await.unwrap();
    rig.notify();
    assert_eq!(duplicate.answer().await, "replay done at 350");
    assert_eq!(rig.reported(), ["wake-failed"]);
    assert_eq!(rig.errors()[0].identity(), Some(KEY));
}

#[tokio::test(start_paused = true)]
async fn a_failed_poll_fails_the_waiter() {
    let rig = Rig::new();
    let _holder = rig.run_elsewhere().await;
    let duplicate = rig.send();
    pass(200).await;
    rig.store.script(Op::Claim, [Fault::Reject]);
    assert_eq!(duplicate.answer().await, "claim-failed at 350");
}

#[tokio::test(start_paused = true)]
async fn the_fingerprint_is_checked_again_after_waiting() {
    let rig = Rig::new();
    let holder = rig.run_elsewhere().await;
    let duplicate = rig.send();
    pass(10).await;
    holder.release().await.unwrap();
    let Ok(idemkeys::Outcome::Run(other)) = rig.elsewhere.begin(KEY, OTHER_REQUEST).await else {
        panic!()
    };
    other.complete(response("not yours")).await.unwrap();
    assert_eq!(duplicate.answer().await, "mismatch at 50");
}

#[tokio::test(start_paused = true)]
async fn a_waiter_takes_over_within_a_poll_of_a_dead_holders_lease() {
    let rig = Rig::with(|options| options.lease(millis(500)));
    drop(rig.run_here().await);
    assert_eq!(rig.send().answer().await, "run at 750");
}

#[tokio::test(start_paused = true)]
async fn a_reconnect_wakes_every_waiter() {
    let rig = Rig::new();
    let holders =
        [must_run(&rig.elsewhere, numbered(0)).await, must_run(&rig.elsewhere, numbered(1)).await];
    let duplicates = [0, 1].map(|number| rig.send_as(numbered(number), REQUEST));
    pass(400).await;
    rig.notifier.sink().failed("connection reset".into());
    for holder in holders {
        holder.complete(response("done")).await.unwrap();
    }
    rig.notifier.sink().reconnected();
    for duplicate in duplicates {
        assert_eq!(duplicate.answer().await, "replay done at 400");
    }
    assert_eq!((rig.reported(), rig.keys.stats().reconnects), (vec!["listener-failed"], 1));
}

#[tokio::test(start_paused = true)]
async fn a_notifier_put_in_while_a_request_waits_wakes_it() {
    let rig = Rig::new();
    let holder = rig.run_elsewhere().await;
    let duplicate = rig.send();
    pass(400).await;
    let fresh = Arc::new(FakeNotifier::default());
    rig.keys.replace_notifier(Arc::clone(&fresh)).unwrap().close().await.unwrap();
    pass(100).await;
    holder.complete(response("done")).await.unwrap();
    fresh.sink().wake(KEY);
    assert_eq!(duplicate.answer().await, "replay done at 500");
    assert_eq!(rig.store.times(Op::Claim), [0, 50, 150, 350, 400, 500]);
    assert_eq!(rig.notifier.health(), idemkeys::Health::Closed);
}

#[tokio::test(start_paused = true)]
async fn the_memory_notifier_joins_two_engines_until_it_is_closed() {
    for (closed, expected) in [(false, "replay done at 400"), (true, "replay done at 750")] {
        let notifier = MemoryNotifier::new();
        let rig = Rig::polling(|options| options.notifier(notifier.clone()));
        let other = IdempotencyKeys::builder(rig.store.records.clone())
            .notifier(notifier.clone())
            .build()
            .unwrap();
        let holder = must_run(&other, KEY).await;
        let duplicate = rig.send();
        pass(400).await;
        if closed {
            notifier.close().await.unwrap();
        }
        holder.complete(response("done")).await.unwrap();
        assert_eq!(duplicate.answer().await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_is_dropped_leaves_nothing_behind() {
    let rig = Rig::new();
    let _holder = rig.run_elsewhere().await;
    let duplicate = rig.send();
    pass(400).await;
    assert_eq!((rig.keys.stats().waiters, rig.keys.stats().watched_keys), (1, 1));
    duplicate.disconnect();
    rig.assert_idle().await;
}
