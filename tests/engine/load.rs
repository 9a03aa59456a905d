//! Steady load and bursts with the default options, on a store that states no limit of its own.

use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join_all;
use idemkeys::Outcome;
use tokio::task::JoinHandle;

use crate::rig::*;

/// Times are milliseconds.
#[derive(Debug)]
struct Answer {
    sent: u64,
    took: u64,
    ran: bool,
}

/// A request with a new key.
fn request(rig: &Rig, number: usize) -> JoinHandle<Answer> {
    let (keys, store) = (rig.keys.clone(), rig.store.clone());
    tokio::spawn(async move {
        let sent = store.now();
        let ran = match keys.begin(numbered(number), REQUEST).await {
            Ok(Outcome::Run(attempt)) => {
                let _ = attempt.complete(response("done")).await;
                true
            }
            _ => false,
        };
        Answer { sent, took: store.now() - sent, ran }
    })
}

async fn offer(rig: &Rig, requests: usize, gap: u64) -> Vec<Answer> {
    let mut sent = Vec::new();
    for number in 0..requests {
        sent.push(request(rig, number));
        if gap > 0 {
            pass(gap).await;
        }
    }
    join_all(sent).await.into_iter().map(Result::unwrap).collect()
}

fn store_that(distance: u64, service: u64) -> Rig {
    let rig = Rig::polling(|options| options);
    rig.store.link.distance.store(distance, Relaxed);
    rig.store.link.service.store(service, Relaxed);
    rig
}

#[tokio::test(start_paused = true)]
async fn past_its_capacity_the_store_stays_busy_and_the_rest_is_refused_quickly() {
    // A key takes two calls, so the store can take a request every 20 ms.
    for gap in [10, 4] {
        let rig = store_that(40, 10);
        let answers = offer(&rig, 30_000 / gap as usize, gap).await;
        let settled = || answers.iter().filter(|answer| answer.sent >= 10_000);
        let served = settled().filter(|answer| answer.ran).count();
        assert!(served >= 900, "{served} of the 1000 that fit in 20 s");
        // In an overload a claim queues for two fifths of `max_queue_delay` at most.
        assert!(settled().all(|answer| answer.took <= if answer.ran { 3000 } else { 400 }));
        let refused = || settled().filter(|answer| !answer.ran);
        assert!(refused().filter(|answer| answer.took == 0).count() > refused().count() / 2);
        let failure = rig.errors().into_iter().find(|error| error.kind().as_str() != "overloaded");
        assert!(failure.is_none(), "a request every {gap} ms: {failure:?}");
        rig.assert_idle().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_was_paused_serves_everything_soon_after() {
    let rig = store_that(40, 3);
    let pause = async {
        pass(2000).await;
        rig.store.link.busy_until.store(9000, Relaxed);
    };
    let (answers, ()) = tokio::join!(biased; offer(&rig, 2000, 8), pause);
    assert!(answers.iter().all(|answer| answer.ran || answer.sent < 10_000));
    for (number, _) in answers.iter().enumerate().filter(|(_, answer)| answer.ran) {
        assert_eq!(describe(rig.elsewhere.begin(numbered(number), REQUEST).await), "replay done");
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_served_whole_by_a_store_that_is_distant_or_busy() {
    for (distance, service, burst) in [(300, 0, 5000), (1, 1, 2000)] {
        let rig = store_that(distance, service);
        assert!(offer(&rig, burst, 0).await.iter().all(|answer| answer.ran));
    }
}

#[tokio::test(start_paused = true)]
async fn a_distant_store_is_not_held_to_a_fixed_number_of_calls() {
    // At 1000 keys a second, this needs 400 and 1600 calls in flight.
    for distance in [200, 800] {
        let rig = store_that(distance, 0);
        let answers = offer(&rig, 12_000, 1).await;
        let mut settled = answers.iter().filter(|answer| answer.sent >= 10_000);
        assert!(settled.all(|answer| answer.ran && answer.took == 2 * distance), "{distance}");
    }
}
