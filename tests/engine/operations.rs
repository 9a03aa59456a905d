//! Options, counters, logs and shutdown.

use std::io::{Read, Seek};
use std::sync::Arc;
use std::time::Duration;

use idemkeys::memory::MemoryStore;
use idemkeys::{Builder, IdempotencyKeys, Identity, Key};

use crate::fakes::{Fault, Op};
use crate::rig::*;
use crate::web::{Site, post};

fn refusal(options: impl FnOnce(Builder) -> Builder) -> idemkeys::OptionError {
    options(IdempotencyKeys::builder(MemoryStore::new())).build().unwrap_err()
}

#[test]
fn a_bad_option_is_named() {
    assert_eq!(refusal(|options| options.lease(Duration::ZERO)).option(), "lease");
    assert_eq!(refusal(|options| options.ttl(Duration::MAX)).option(), "ttl");
    assert_eq!(refusal(|options| options.wait(Duration::from_micros(1500))).option(), "wait");
    assert_eq!(
        refusal(|options| options.store_deadline(Duration::ZERO)).option(),
        "store_deadline"
    );
    assert_eq!(
        refusal(|options| options.announce_deadline(Duration::ZERO)).option(),
        "announce_deadline"
    );
    assert_eq!(refusal(|options| options.max_store_calls(0)).option(), "max_store_calls");
    assert_eq!(refusal(|options| options.max_queued_claims(0)).option(), "max_queued_claims");
    assert_eq!(refusal(|options| options.max_queue_delay(millis(0))).option(), "max_queue_delay");
    assert_eq!(refusal(|options| options.max_pending_endings(0)).option(), "max_pending_endings");
    assert_eq!(
        refusal(|options| options.ttl(millis(60_000))).to_string(),
        "`lease` (60s) must be below `ttl` (60s)"
    );

    let key = Key::new("k").unwrap();
    assert_eq!(Identity::new("", None, &key).unwrap_err().option(), "scope");
    assert_eq!(Identity::new("caller", Some(""), &key).unwrap_err().option(), "operation");
}

#[tokio::test(start_paused = true)]
async fn each_outcome_is_counted() {
    let rig = Rig::with(|options| options.wait(millis(100)));
    let holder = rig.run_here().await;
    assert_eq!(rig.keys.stats().running_attempts, 1);
    rig.send().answer().await;
    rig.send_as(KEY, OTHER_REQUEST).answer().await;
    let waiters = [rig.send(), rig.send()];
    pass(10).await;
    holder.complete(response("done")).await.unwrap();
    futures_util::future::join_all(waiters.map(Sent::answer)).await;
    let stats = rig.keys.stats();
    assert_eq!([stats.runs, stats.replays, stats.conflicts, stats.mismatches], [1, 2, 1, 1]);
    assert_eq!([stats.wakes, stats.polls, stats.errors], [1, 3, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_refuses_new_requests_and_waits_for_attempts_waiters_and_announcements() {
    let rig = Rig::new();
    rig.notifier.suffer(Fault::SlowReply(30));
    let holder = rig.run_here().await;
    let duplicate = rig.send();
    pass(10).await;
    let meanwhile = async {
        assert_eq!(rig.send_as(numbered(0), REQUEST).answer().await, "shutting-down at 10");
        pass(90).await;
        holder.complete(response("done")).await.unwrap();
        assert_eq!(duplicate.answer().await, "replay done at 100");
    };
    tokio::join!(biased; rig.keys.shutdown(), meanwhile);
    assert_eq!((rig.store.now(), rig.notifier.announced()), (130, vec![KEY]));
    rig.assert_idle().await;
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_on_error_costs_no_request_its_answer() {
    let rig = Rig::with(|options| options.on_error(|_| panic!("a scripted panic in on_error")));
    rig.store.script(Op::Claim, [Fault::Reject]);
    assert_eq!(rig.send().answer().await, "claim-failed at 0");
    assert_eq!(rig.send().answer().await, "run at 0");
}

#[tokio::test(start_paused = true)]
async fn an_idle_engine_is_freed_with_its_last_handle() {
    let Rig { keys, store, notifier, .. } = Rig::new();
    must_run(&keys, KEY).await.complete(response("done")).await.unwrap();
    drop(keys);
    pass(1).await;
    assert_eq!((Arc::strong_count(&store), Arc::strong_count(&notifier)), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn logs_name_the_identity_and_never_the_key_the_caller_or_a_body() {
    let mut file = Arc::new(tempfile::tempfile().unwrap());
    let logger = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_writer(Arc::clone(&file));
    // With a single scoped subscriber, another test's thread can switch a log line off for all.
    let _second =
        tracing::Dispatch::new(tracing_subscriber::fmt().with_writer(std::io::sink).finish());
    let _logging = tracing::subscriber::set_default(logger.finish());

    let site = Site::new(|layer| layer);
    site.rig.store.script(Op::Complete, [Fault::Refuse, Fault::Reject]);
    for (path, key) in [
        ("/echo", "secret-1"),
        ("/fail", "secret-2"),
        ("/panic", "secret-3"),
        ("/echo", "\"secret"),
    ] {
        let _ = site.try_send(post(path, key, "secret body")).await;
    }

    let mut log = String::new();
    file.rewind().unwrap();
    file.read_to_string(&mut log).unwrap();
    let identity = Identity::new("alice", None, &Key::new("secret-1").unwrap()).unwrap();
    assert!(log.contains(&identity.to_string()) && log.contains("complete-failed"), "{log}");
    assert!(!log.contains("secret") && !log.contains("alice"), "{log}");
    assert!(!format!("{:?} {:?}", Key::new("secret"), response("secret")).contains("secret"));
}
