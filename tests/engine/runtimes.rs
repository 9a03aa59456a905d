//! One engine on two runtimes, of which one shuts down.

use std::pin::pin;

use futures_util::FutureExt;
use tokio::runtime::{Builder, Runtime};

use crate::fakes::Fault;
use crate::rig::*;

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

#[test]
fn a_waiter_does_not_hang_for_tries_that_another_runtime_was_sending() {
    let (doomed, lasting) = (runtime(), runtime());
    let rig = doomed.block_on(async { Rig::new() });
    doomed.block_on(async {
        drop(rig.run_elsewhere().await);
        rig.send();
        pass(1).await;
    });
    let _entered = lasting.enter();
    let mut waiter = pin!(rig.keys.begin(KEY, REQUEST));
    assert!(waiter.as_mut().now_or_never().is_none());
    drop(doomed);
    assert_eq!(waiter.now_or_never().map(describe).as_deref(), Some("shutting-down"));
    assert_eq!(rig.keys.stats().watched_keys, 0);
}

#[test]
fn announcing_goes_on_after_its_runtime_has_gone() {
    let doomed = runtime();
    let rig = doomed.block_on(async { Rig::new() });
    let complete = async |number| {
        must_run(&rig.keys, numbered(number)).await.complete(response("done")).await.unwrap();
        pass(1).await;
    };
    rig.notifier.suffer(Fault::Hang);
    doomed.block_on(complete(0));
    drop(doomed);
    runtime().block_on(complete(1));
    assert_eq!(rig.notifier.announced(), [numbered(0), numbered(1)]);
}
