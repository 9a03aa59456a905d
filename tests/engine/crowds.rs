//! What many waiters cost, in store calls and in memory.

use idemkeys::layer::IdempotencyLayer;
use idemkeys::memory::MemoryStore;
use idemkeys::{Attempt, IdempotencyKeys};
use tower::{Layer, ServiceExt};

use crate::fakes::{Fault, Op};
use crate::rig::*;
use crate::web::post;

const CROWD: usize = 10_000;

async fn hold_all(keys: &IdempotencyKeys, count: usize) -> Vec<Attempt> {
    let mut holders = Vec::new();
    for number in 0..count {
        holders.push(must_run(keys, numbered(number)).await);
    }
    holders
}

#[tokio::test(start_paused = true)]
async fn a_crowd_on_one_key_or_on_many_is_answered_at_once_and_leaves_nothing() {
    for key_count in [1, CROWD] {
        let rig = Rig::new();
        let holders = hold_all(&rig.elsewhere, key_count).await;
        let crowd: Vec<_> =
            (0..CROWD).map(|number| rig.send_as(numbered(number % key_count), REQUEST)).collect();
        pass(100).await;
        assert_eq!(
            (rig.keys.stats().waiters, rig.keys.stats().watched_keys),
            (CROWD as u64, key_count as u64)
        );
        for holder in holders {
            let identity = holder.identity();
            holder.complete(response("done")).await.unwrap();
            rig.notifier.sink().wake(identity);
        }
        for duplicate in crowd {
            assert_eq!(duplicate.answer().await, "replay done at 100");
        }
        rig.assert_idle().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_crowd_that_times_out_or_disconnects_leaves_nothing() {
    let rig = Rig::with(|options| options.wait(millis(100)));
    let _holders = hold_all(&rig.elsewhere, 100).await;
    let mut crowd: Vec<_> =
        (0..1000).map(|number| rig.send_as(numbered(number % 100), REQUEST)).collect();
    pass(20).await;
    crowd.drain(250..750).for_each(Sent::disconnect);
    for duplicate in crowd {
        assert_eq!(duplicate.answer().await, "conflict at 100");
    }
    rig.assert_idle().await;
}

#[tokio::test(start_paused = true)]
async fn two_hundred_duplicates_poll_no_more_than_one_would() {
    let rig = Rig::new();
    let holder = rig.run_elsewhere().await;
    rig.store.script(Op::Claim, [Fault::SlowReply(1); 300]);
    let mut crowd = Vec::new();
    for _ in 0..200 {
        crowd.push(rig.send());
        pass(1).await;
    }
    pass(1800).await;
    holder.complete(response("done")).await.unwrap();
    rig.notify();
    for duplicate in crowd {
        assert_eq!(duplicate.answer().await, "replay done at 2001");
    }
    assert!(rig.store.times(Op::Claim).len() <= 200 + 6);
    assert_eq!(rig.keys.stats().polls, 6);
}

/// Checks the heap that each of `CROWD` requests takes once it is parked, with its task.
fn assert_small<F>(key_count: usize, prepare: impl Fn(&IdempotencyKeys) -> Vec<F>)
where
    F: Future<Output: Send> + Send + 'static,
{
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    let store = MemoryStore::new();
    let [keys, elsewhere] =
        [(); 2].map(|()| IdempotencyKeys::builder(store.clone()).build().unwrap());
    let park = |requests: &mut Vec<F>| {
        runtime.block_on(async {
            requests.drain(..).for_each(|request| drop(tokio::spawn(request)));
            pass(60).await;
        });
    };
    park(&mut prepare(&elsewhere));
    let mut duplicates = prepare(&keys);
    let bytes = allocation_counter::measure(|| park(&mut duplicates)).bytes_current / CROWD as i64;
    println!("{bytes} bytes for each waiter, on {key_count} keys");
    assert_eq!((keys.stats().waiters, keys.stats().watched_keys), (CROWD as u64, key_count as u64));
    assert!((100..=2048).contains(&bytes), "{bytes} bytes on {key_count} keys");
}

#[test]
fn a_waiter_takes_at_most_two_kibibytes() {
    for key_count in [1, CROWD] {
        assert_small(key_count, |keys| {
            let request = |number| {
                let (keys, identity) = (keys.clone(), numbered(number % key_count));
                async move { keys.begin(identity, REQUEST).await }
            };
            (0..CROWD).map(request).collect()
        });
    }
}

/// The requests are made beforehand, since their headers and bodies are not the library's.
#[test]
fn a_waiter_in_the_layer_takes_at_most_two_kibibytes() {
    for key_count in [1, CROWD] {
        assert_small(key_count, |keys| {
            let handler =
                tower::service_fn(|_| std::future::pending::<Result<http::Response<String>, ()>>());
            let service =
                IdempotencyLayer::new(keys.clone(), |_| Some("alice".into())).layer(handler);
            let request = |number| {
                let request = post("/", &format!("{}", number % key_count), "");
                // Boxed, so that the request does not count as part of its task.
                Box::pin(service.clone().oneshot(request))
            };
            (0..CROWD).map(request).collect()
        });
    }
}
