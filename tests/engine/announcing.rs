//! Announcements: off the response path, batched, bounded, and flushed by a shutdown.

use idemkeys::Notifier;

use crate::fakes::Fault;
use crate::rig::*;

async fn complete_keys(rig: &Rig, numbers: std::ops::Range<usize>) {
    for number in numbers {
        must_run(&rig.keys, numbered(number)).await.complete(response("done")).await.unwrap();
    }
}

fn batch_sizes(rig: &Rig) -> Vec<usize> {
    rig.notifier.batches.lock().unwrap().iter().map(Vec::len).collect()
}

#[tokio::test(start_paused = true)]
async fn a_broken_notifier_delays_and_fails_no_ending_and_is_reported() {
    for fault in [Fault::Hang, Fault::Refuse, Fault::Panic] {
        let rig = Rig::new();
        rig.notifier.suffer(fault);
        complete_keys(&rig, 0..1).await;
        assert_eq!(rig.store.now(), 0);
        pass(2000).await;
        rig.assert_idle().await;
        assert_eq!(
            (rig.reported(), rig.keys.stats().dropped_announcements),
            (vec!["announce-failed"], 1)
        );

        *rig.notifier.fault.lock().unwrap() = None;
        complete_keys(&rig, 1..2).await;
        rig.assert_idle().await;
        assert_eq!(rig.notifier.announced(), [numbered(0), numbered(1)]);
    }
}

#[tokio::test(start_paused = true)]
async fn endings_during_a_batch_form_the_next_and_each_is_announced_once() {
    let rig = Rig::new();
    rig.notifier.suffer(Fault::SlowReply(10));
    complete_keys(&rig, 0..1).await;
    pass(1).await;
    complete_keys(&rig, 1..301).await;
    pass(8).await;
    assert_eq!(batch_sizes(&rig), [1], "one batch at a time, so one connection");
    rig.keys.shutdown().await;
    assert_eq!(batch_sizes(&rig), [1, 256, 44]);
    assert_eq!(rig.notifier.announced(), (0..301).map(numbered).collect::<Vec<_>>());
}

/// When the second batch is sent, if `count` keys end `after` the first batch, which takes 2 ms.
async fn second_batch_at(after: u64, count: usize) -> u64 {
    let rig = Rig::new();
    rig.notifier.suffer(Fault::SlowReply(2));
    complete_keys(&rig, 0..1).await;
    pass(after).await;
    complete_keys(&rig, 1..1 + count).await;
    for now in after.. {
        tokio::task::yield_now().await;
        if batch_sizes(&rig).len() > 1 {
            return now;
        }
        pass(1).await;
    }
    unreachable!()
}

#[tokio::test(start_paused = true)]
async fn a_batch_is_left_to_fill_only_while_endings_overlap_and_it_has_room() {
    assert_eq!(second_batch_at(3, 1).await, 3);
    assert_eq!(second_batch_at(1, 1).await, 10);
    assert_eq!(second_batch_at(1, 255).await, 10);
    assert_eq!(second_batch_at(1, 256).await, 2);
}

#[tokio::test(start_paused = true)]
async fn the_queue_is_bounded_and_an_overflow_is_reported_once() {
    let rig = Rig::new();
    rig.notifier.suffer(Fault::SlowReply(100));
    complete_keys(&rig, 0..1).await;
    pass(1).await;
    complete_keys(&rig, 1..16_395).await;
    let stats = rig.keys.stats();
    assert_eq!((stats.queued_announcements, stats.dropped_announcements), (16_384, 10));
    rig.keys.shutdown().await;
    assert_eq!(rig.reported(), ["announcements-dropped"]);
    assert_eq!(rig.notifier.announced()[1], numbered(11));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_waits_for_a_hung_notifier_only_once() {
    let rig = Rig::with(|options| options.announce_deadline(millis(100)));
    rig.notifier.suffer(Fault::Hang);
    complete_keys(&rig, 0..1000).await;
    rig.keys.shutdown().await;
    assert_eq!((rig.store.now(), rig.keys.stats().dropped_announcements), (100, 1000));
}

async fn local_duplicate(rig: &Rig) -> String {
    let holder = rig.run_here().await;
    let duplicate = rig.send();
    pass(400).await;
    holder.complete(response("done")).await.unwrap();
    duplicate.answer().await
}

#[tokio::test(start_paused = true)]
async fn an_open_notifier_wakes_local_waiters_directly_even_when_it_hangs() {
    let rig = Rig::new();
    rig.notifier.suffer(Fault::Hang);
    assert_eq!(local_duplicate(&rig).await, "replay done at 400");
}

#[tokio::test(start_paused = true)]
async fn with_no_notifier_local_waiters_only_poll() {
    assert_eq!(local_duplicate(&Rig::polling(|options| options)).await, "replay done at 750");
}

#[tokio::test(start_paused = true)]
async fn after_a_close_local_waiters_poll_and_other_servers_are_still_told() {
    let rig = Rig::new();
    rig.notifier.close().await.unwrap();
    assert_eq!(local_duplicate(&rig).await, "replay done at 750");
    assert_eq!(rig.notifier.announced(), [KEY]);
}
