//! Turns test functions into trials that are ignored, with the reason, when a server is missing.

use std::collections::BTreeSet;
use std::time::Duration;

use idemlab::live::databases::{DatabaseError, Kind, servers_required};
use libtest_mimic::Trial;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

/// Only a hang takes this long, even on a heavily loaded machine.
const HANG: Duration = Duration::from_secs(300);

/// A trial that needs no real server.
pub fn plain(name: &str, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        test();
        Ok(())
    })
}

/// A trial that needs a real server of this kind.
pub fn needing(kind: Kind, name: &str, test: impl FnOnce() + Send + 'static) -> Trial {
    match kind.locate(None) {
        Err(missing @ DatabaseError::NotInstalled { .. }) if !servers_required() => {
            let ignored = libtest_mimic::Completion::ignored_with(missing);
            Trial::ignorable_test(name, || Ok(ignored))
        }
        Err(missing) => Trial::test(name, || Err(missing.into())),
        Ok(_) => plain(name, test),
    }
}

/// Runs `test` where the simulated servers can be spawned.
pub fn block_on(test: impl Future<Output = ()>) {
    run(false, async { tokio::time::timeout(HANG, test).await.expect("the test hung") });
}

/// As [`block_on`], with a clock that moves only when the test moves it.
pub fn block_on_paused(test: impl Future<Output = ()>) {
    run(true, test);
}

fn run(paused: bool, test: impl Future<Output = ()>) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().start_paused(paused).build().unwrap();
    tokio::task::LocalSet::new().block_on(&runtime, test);
}

/// The seeds that a differential test plays.
pub fn seeds() -> std::ops::Range<u64> {
    let count = std::env::var("IDEMLAB_DIFFERENTIAL_SEEDS");
    0..count.map_or(8, |count| count.parse().expect("IDEMLAB_DIFFERENTIAL_SEEDS is not a number"))
}

/// One of `choices`.
pub fn pick<T: Clone>(random: &mut ChaCha8Rng, choices: &[T]) -> T {
    choices.choose(random).expect("there is a choice").clone()
}

/// Fails unless each of `wanted` is part of some answer: agreement on nothing would prove nothing.
pub fn assert_all_seen(answers: &BTreeSet<String>, wanted: &[&str]) {
    for wanted in wanted {
        assert!(answers.iter().any(|answer| answer.contains(wanted)), "no answer had {wanted}");
    }
}
