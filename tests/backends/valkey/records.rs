//! The hashes: their layout, and the store when the server forgets, fills up or refuses.

use std::collections::BTreeMap;

use idemkeys::Claim;
use libtest_mimic::Trial;

use crate::support::backend::Backend;
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    trials![[Need::Valkey];
        hashes_have_the_shared_layout,
        a_corrupt_hash_is_an_error_that_shows_no_body,
        forgotten_scripts_are_sent_again,
        polls_and_replays_write_nothing_and_work_on_a_full_server,
    ]
}

async fn hashes_have_the_shared_layout() {
    let (server, prefix) = (Backend::Valkey.shared(), unique_name());
    let store = server.store(&prefix).await;
    let (identity, token) = hold(&*store, LASTING).await;
    let fields = async || {
        server.command::<BTreeMap<String, String>>(&format!("HGETALL {prefix}:{identity}")).await
    };
    let key_end = async || server.command::<u64>(&format!("PEXPIRETIME {prefix}:{identity}")).await;
    let text = |fields: BTreeMap<_, _>| {
        fields.iter().map(|(name, value)| format!("{name}={value} ")).collect::<String>()
    };

    let (mut running, end) = (fields().await, key_end().await);
    let lease_end: u64 = running.remove("lease").unwrap().parse().unwrap();
    assert_eq!((end - lease_end + 30_000) / 60_000, 60);
    assert_eq!(text(running), format!("fingerprint={REQUEST} token={token} "));

    assert!(store.complete(identity, token, response("done")).await.unwrap());
    assert_eq!(
        text(fields().await),
        format!("body=done fingerprint={REQUEST} headers=[] status=201 ")
    );
    assert_eq!(key_end().await, end);
}

async fn a_corrupt_hash_is_an_error_that_shows_no_body() {
    let (server, prefix) = (Backend::Valkey.shared(), unique_name());
    let store = server.store(&prefix).await;
    for damage in [
        "HSET @ fingerprint short",
        "HSET @ status 99999",
        "HSET @ headers {}",
        "HDEL @ headers",
        "HDEL @ status",
        "SET @ private",
    ] {
        let (identity, token) = hold(&*store, LASTING).await;
        assert!(store.complete(identity, token, response("private")).await.unwrap());
        server.command::<()>(&damage.replace('@', &format!("{prefix}:{identity}"))).await;
        let error = store.claim(identity, REQUEST, new_token(), LASTING).await.unwrap_err();
        assert!(
            !error.is_retryable() && !format!("{error:?}").contains("private"),
            "{damage}: {error}"
        );
    }
}

async fn forgotten_scripts_are_sent_again() {
    let server = Backend::Valkey.private();
    let store = server.store("keys").await;
    assert_works(&*store).await;
    server.command::<()>("SCRIPT FLUSH").await;
    assert_works(&*store).await;
}

async fn polls_and_replays_write_nothing_and_work_on_a_full_server() {
    let server = Backend::Valkey.private();
    let store = server.store("keys").await;
    let ((running, holder), (completed, token)) =
        (hold(&*store, LASTING).await, hold(&*store, LASTING).await);
    assert!(store.complete(completed, token, response("done")).await.unwrap());
    let others = [hold(&*store, LASTING).await, hold(&*store, LASTING).await];
    let changes = async || {
        let info = server.command::<String>("INFO persistence").await;
        info.lines()
            .find(|line| line.starts_with("rdb_changes_since_last_save"))
            .unwrap()
            .to_owned()
    };
    let before = changes().await;

    server.command::<()>("CONFIG SET maxmemory 1").await;
    let error = refusal(&*store).await;
    assert!(
        error.is_retryable() && !error.is_unknown() && error.to_string().contains("OOM"),
        "{error}"
    );
    assert_eq!(poll(&*store, running).await, Claim::Running(REQUEST));
    assert_eq!(poll(&*store, completed).await, Claim::Completed(REQUEST, response("done")));
    assert_eq!(changes().await, before);

    let batch = crate::batches::claims([running, new_identity()]);
    assert!(store.claim_batch(&batch, LASTING).await.unwrap_err().to_string().contains("OOM"));

    // Work that was let in is seen through.
    let batch = crate::batches::completes(others);
    assert_eq!(store.update_batch(&batch, LASTING).await.unwrap(), [Some(true); 2]);
    assert!(store.renew(running, holder, LASTING).await.unwrap());
    assert!(store.complete(running, holder, response("late")).await.unwrap());
    assert_eq!(poll(&*store, running).await, Claim::Completed(REQUEST, response("late")));
}
