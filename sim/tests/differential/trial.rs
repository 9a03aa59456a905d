//! Turns test functions into trials that are ignored, with the reason, when a server is missing.

use std::time::Duration;

use idemlab::live::databases::{DatabaseError, Kind, servers_required};
use libtest_mimic::Trial;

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
        _ => plain(name, test),
    }
}

/// Runs `test` where the simulated servers can be spawned.
pub fn block_on(test: impl Future<Output = ()>) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().unwrap();
    tokio::task::LocalSet::new().block_on(&runtime, async {
        tokio::time::timeout(HANG, test).await.expect("the test hung");
    });
}
