//! Endings that are retried in the background, and the release of claims that were given up on.

use idemkeys::{Lifetimes, Store};

use crate::fakes::{Fault, Op};
use crate::rig::*;

/// The tries that an ending makes before its client is answered, at 4750 ms.
const IN_FOREGROUND: usize = 9;

async fn fail_to_complete(rig: &Rig, failures: usize) {
    let attempt = rig.run_here().await;
    rig.store.script(Op::Complete, vec![Fault::Refuse; failures]);
    attempt.complete(response("done")).await.unwrap_err();
    assert_eq!(rig.store.now(), 4750);
}

#[tokio::test(start_paused = true)]
async fn a_response_is_stored_after_the_outage_and_only_a_shutdown_waits_for_it() {
    let rig = Rig::new();
    fail_to_complete(&rig, IN_FOREGROUND + 4).await;
    assert_eq!(rig.keys.stats().pending_endings, 1);
    rig.keys.shutdown().await;
    assert_eq!(rig.store.times(Op::Complete)[IN_FOREGROUND..], [5000, 5500, 6500, 7500, 8500]);
    assert_eq!(rig.seen_elsewhere().await, "replay done");
    assert_eq!((rig.reported(), rig.notifier.announced()), (vec!["complete-failed"], vec![KEY]));
    rig.assert_idle().await;
}

#[tokio::test(start_paused = true)]
async fn retries_end_with_one_at_the_end_of_the_renewed_lease() {
    let rig = Rig::with(|options| options.lease(millis(8000)));
    let attempt = rig.run_here().await;
    pass(100).await;
    attempt.renew().await.unwrap();
    rig.store.script(Op::Release, [Fault::Refuse; 100]);
    attempt.release().await.unwrap_err();
    rig.keys.shutdown().await;
    assert_eq!(rig.store.times(Op::Release)[IN_FOREGROUND..], [5100, 5600, 6600, 7600, 8100]);
    assert_eq!(rig.reported(), ["release-failed", "ending-abandoned"]);
    rig.assert_idle().await;
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_finds_a_successor_reports_the_lost_lease() {
    let rig = Rig::with(|options| options.lease(millis(1000)));
    fail_to_complete(&rig, IN_FOREGROUND).await;
    let _successor = rig.run_elsewhere().await;
    rig.keys.shutdown().await;
    assert_eq!(rig.reported(), ["complete-failed", "lease-lost"]);
}

#[tokio::test(start_paused = true)]
async fn a_permanent_failure_is_left_alone() {
    let rig = Rig::new();
    rig.store.script(Op::Complete, [Fault::Reject]);
    rig.run_here().await.complete(response("done")).await.unwrap_err();
    rig.assert_idle().await;
}

#[tokio::test(start_paused = true)]
async fn too_many_pending_endings_refuse_new_claims_are_paced_and_are_all_stored() {
    const ATTEMPTS: usize = 500;
    let rig = Rig::with(|options| options.max_pending_endings(100));
    let mut endings = Vec::new();
    for number in 0..ATTEMPTS {
        endings.push(must_run(&rig.keys, numbered(number)).await.complete(response("done")));
    }
    rig.store.script(Op::Complete, vec![Fault::Refuse; ATTEMPTS * (IN_FOREGROUND + 2)]);
    futures_util::future::join_all(endings).await;
    assert_eq!(rig.keys.stats().pending_endings, ATTEMPTS as u64);
    assert_eq!(rig.send().answer().await, "overloaded at 4750");
    pass(4100).await;
    assert_eq!(rig.store.times(Op::Complete).len(), ATTEMPTS * (IN_FOREGROUND + 2));
    pass(2000).await;
    assert_eq!(rig.send().answer().await, "run at 10850");
    for number in 0..ATTEMPTS {
        assert_eq!(describe(rig.elsewhere.begin(numbered(number), REQUEST).await), "replay done");
    }
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_was_given_up_on_is_released_once_the_store_is_back() {
    let rig = Rig::new();
    rig.store.script(Op::Claim, [Fault::SlowReply(20_000)]);
    rig.store.script(Op::Release, [Fault::Hang; 3]);
    assert_eq!(rig.send().answer().await, "claim-failed at 5000");
    pass(16_750).await;
    rig.assert_idle().await;
    assert_eq!(rig.seen_elsewhere().await, "run");
}

async fn abandon_a_claim(rig: &Rig) {
    rig.store.script(Op::Claim, [Fault::Hang]);
    assert_eq!(rig.send().answer().await, "claim-failed at 5000");
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_lands_after_its_release_is_released_again() {
    let rig = Rig::new();
    abandon_a_claim(&rig).await;
    pass(2000).await;
    let token = rig.store.calls.lock().unwrap()[0].token;
    let lifetimes = Lifetimes { lease: millis(60_000), ttl: millis(120_000) };
    rig.store.records.claim(KEY, REQUEST, token, lifetimes).await.unwrap();
    pass(1000).await;
    rig.assert_idle().await;
    assert_eq!((rig.seen_elsewhere().await, rig.notifier.announced()), ("run".into(), vec![KEY]));
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_never_lands_is_looked_for_until_its_lease_ends_or_a_shutdown() {
    let whole_lease = Vec::from_iter([5, 6].into_iter().chain((8..65).step_by(4)).chain([65]));
    for (shutdown_after, seconds) in [(100_000, whole_lease), (2000, vec![5, 6, 7])] {
        let rig = Rig::new();
        abandon_a_claim(&rig).await;
        pass(shutdown_after).await;
        rig.keys.shutdown().await;
        let tries: Vec<_> = rig.store.times(Op::Release).iter().map(|at| at / 1000).collect();
        assert_eq!(tries, seconds);
        rig.assert_idle().await;
    }
}
