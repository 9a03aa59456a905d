//! Completing, releasing and renewing, and telling a lost lease from a lost reply.

use idemkeys::{Ending, ErrorKind};
use tokio::time::timeout;

use crate::fakes::{Fault, Op};
use crate::rig::*;

fn short_lease() -> Rig {
    Rig::with(|options| options.lease(millis(300)))
}

#[tokio::test(start_paused = true)]
async fn a_holder_past_its_lease_completes_if_nobody_took_over() {
    let rig = short_lease();
    let attempt = rig.run_here().await;
    pass(1000).await;
    assert_eq!(attempt.complete(response("late")).await.unwrap(), Ending::Completed);
    assert_eq!(rig.seen_elsewhere().await, "replay late");
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_was_taken_over_changes_nothing_announces_nothing_and_is_reported() {
    for completes in [true, false] {
        let rig = short_lease();
        let overtaken = rig.run_here().await;
        pass(300).await;
        let _successor = rig.run_elsewhere().await;
        let ending = if completes {
            overtaken.complete(response("stale")).await
        } else {
            overtaken.release().await
        };
        assert_eq!(ending.unwrap(), Ending::Lost);
        assert_eq!(rig.seen_elsewhere().await, "conflict");
        rig.assert_idle().await;
        assert_eq!((rig.reported(), rig.keys.stats().lost_leases), (vec!["lease-lost"], 1));
        assert!(rig.notifier.announced().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_no_after_a_lost_reply_is_announced_and_is_no_lost_lease() {
    for op in [Op::Complete, Op::Release] {
        let rig = Rig::new();
        let attempt = rig.run_here().await;
        rig.store.script(op, [Fault::LoseReply]);
        let ending = if op == Op::Complete {
            attempt.complete(response("done")).await
        } else {
            attempt.release().await
        };
        assert_eq!(ending.unwrap(), Ending::Unknown);
        rig.assert_idle().await;
        assert_eq!(rig.notifier.announced(), [KEY]);
        assert!(rig.reported().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_no_after_a_plain_refusal_is_a_lost_lease() {
    let rig = short_lease();
    let overtaken = rig.run_here().await;
    pass(300).await;
    let _successor = rig.run_elsewhere().await;
    rig.store.script(Op::Complete, [Fault::Refuse]);
    assert_eq!(overtaken.complete(response("stale")).await.unwrap(), Ending::Lost);
}

#[tokio::test(start_paused = true)]
async fn an_ending_outlasts_a_short_outage() {
    let rig = Rig::new();
    let attempt = rig.run_here().await;
    rig.store.script(Op::Complete, [Fault::Refuse; 6]);
    assert_eq!(attempt.complete(response("done")).await.unwrap(), Ending::Completed);
    assert_eq!(rig.store.times(Op::Complete), [0, 0, 50, 250, 750, 1750, 2750]);
}

#[tokio::test(start_paused = true)]
async fn an_ending_that_hangs_fails_at_the_deadline_and_is_announced_in_case() {
    let rig = Rig::new();
    let attempt = rig.run_here().await;
    rig.store.script(Op::Complete, [Fault::Hang]);
    assert_eq!(
        attempt.complete(response("done")).await.unwrap_err().kind(),
        ErrorKind::CompleteFailed
    );
    assert_eq!(rig.store.now(), 5000);
    pass(1).await;
    assert_eq!((rig.reported(), rig.notifier.announced()), (vec!["complete-failed"], vec![KEY]));
}

#[tokio::test(start_paused = true)]
async fn an_ending_that_is_dropped_half_way_still_happens() {
    let rig = Rig::new();
    let attempt = rig.run_here().await;
    rig.store.script(Op::Complete, [Fault::SlowRequest(100)]);
    assert!(timeout(millis(10), attempt.complete(response("done"))).await.is_err());
    pass(90).await;
    rig.assert_idle().await;
    assert_eq!(rig.seen_elsewhere().await, "replay done");
    assert_eq!(rig.notifier.announced(), [KEY]);
}

#[tokio::test(start_paused = true)]
async fn renewing_keeps_the_key_and_announces_nothing() {
    let rig = short_lease();
    let attempt = rig.run_here().await;
    pass(200).await;
    assert!(attempt.renew().await.unwrap());
    pass(299).await;
    assert_eq!(rig.seen_elsewhere().await, "conflict");
    pass(1).await;
    assert_eq!(rig.seen_elsewhere().await, "run");
    assert!(!attempt.renew().await.unwrap());
    assert!(rig.notifier.announced().is_empty());
}

#[tokio::test(start_paused = true)]
async fn automatic_renewal_goes_on_through_a_failure_and_a_slow_ending_then_stops() {
    let rig = short_lease();
    let mut attempt = rig.run_here().await;
    attempt.keep_renewed();
    rig.store.script(Op::Renew, [Fault::Reject]);
    rig.store.script(Op::Complete, [Fault::SlowRequest(200)]);
    pass(350).await;
    assert_eq!(rig.seen_elsewhere().await, "conflict");
    attempt.complete(response("done")).await.unwrap();
    rig.assert_idle().await;
    assert_eq!(rig.store.times(Op::Renew), [100, 200, 300, 400, 500]);
    assert_eq!(rig.reported(), ["renew-failed"]);
}

#[tokio::test(start_paused = true)]
async fn automatic_renewal_stops_when_the_store_says_no_and_the_loss_is_reported_once() {
    let rig = short_lease();
    let mut attempt = rig.run_here().await;
    attempt.keep_renewed();
    rig.store.script(Op::Renew, [Fault::SlowRequest(400)]);
    pass(300).await;
    let _successor = rig.run_elsewhere().await;
    pass(1000).await;
    assert_eq!((rig.store.times(Op::Renew), rig.reported()), (vec![100], vec!["lease-lost"]));
    assert_eq!(attempt.complete(response("stale")).await.unwrap(), Ending::Lost);
    assert_eq!(rig.reported(), ["lease-lost"]);
}

#[tokio::test(start_paused = true)]
async fn a_renewal_that_the_ending_overtakes_is_no_lost_lease() {
    let rig = short_lease();
    let mut attempt = rig.run_here().await;
    attempt.keep_renewed();
    rig.store.script(Op::Renew, [Fault::SlowRequest(50)]);
    pass(120).await;
    attempt.complete(response("done")).await.unwrap();
    pass(30).await;
    rig.assert_idle().await;
    assert_eq!((rig.store.times(Op::Renew), rig.reported()), (vec![100], vec![]));
}
