//! An engine on a store that goes away or falls silent.

use std::time::Duration;

use idemkeys::{Claim, ErrorKind, IdempotencyKeys};
use libtest_mimic::Trial;
use tokio::net::TcpListener;

use crate::support::backend::{Backend, on_both};
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    let mut trials = on_both![
        a_response_is_stored_once_the_store_is_back,
        a_claim_that_got_no_connection_is_not_released,
    ];
    #[cfg(target_os = "linux")]
    trials.extend(trials![[]; connections_have_the_keepalive_that_their_address_asks_for]);
    trials
}

async fn a_response_is_stored_once_the_store_is_back(backend: Backend) {
    let server = backend.private();
    let store = server.store("keys").await;
    let keys = IdempotencyKeys::builder(store.clone()).lease(HOUR).build().unwrap();
    let identity = new_identity();
    let attempt = run(&keys, identity).await;

    server.database.stop().unwrap();
    attempt.complete(response("done")).await.unwrap_err();
    server.database.start().unwrap();
    keys.shutdown().await;
    assert_eq!(poll(&*store, identity).await, Claim::Completed(REQUEST, response("done")));
}

async fn a_claim_that_got_no_connection_is_not_released(backend: Backend) {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let scheme = backend.choose("postgres://app", "redis://:pass");
    let server = backend.shared().at(format!("{scheme}@{}", silent.local_addr().unwrap()));
    let builder = IdempotencyKeys::builder(server.cold_store("keys"));
    let keys = builder.store_deadline(Duration::from_millis(50)).build().unwrap();
    let error = keys.begin(new_identity(), REQUEST).await.unwrap_err();
    assert_eq!((error.kind(), keys.stats().pending_endings), (ErrorKind::ClaimFailed, 0));
}

/// The kernel lists each socket's running timer: kind 2 is keepalive, in hundredths of a second.
#[cfg(target_os = "linux")]
async fn connections_have_the_keepalive_that_their_address_asks_for() {
    use idemkeys::{Store, postgres, valkey};
    use tokio::io::AsyncReadExt;

    for (url, idle) in [
        ("redis://:pass@PLACE", Some(15)),
        ("postgres://app@PLACE", Some(15)),
        ("postgres://app@PLACE?keepalives_idle=900&keepalives_count=2", Some(900)),
        ("postgres://app@PLACE?keepalives=0", None),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let place = listener.local_addr().unwrap();
        let url = url.replace("PLACE", &place.to_string());
        let store: Box<dyn Store> = match valkey::Address::parse(&url) {
            Ok(address) => Box::new(valkey::ValkeyStore::builder().connect(address).unwrap()),
            Err(_) => {
                let address = postgres::Address::parse(&url).unwrap();
                Box::new(postgres::PostgresStore::builder().connect(address).unwrap())
            }
        };
        let check = async {
            let (mut stream, client) = listener.accept().await.unwrap();
            // The client sets its options before it writes.
            stream.read_u8().await.unwrap();
            let ends = format!(":{:04X} 0100007F:{:04X} ", client.port(), place.port());
            let timer = || {
                let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
                let line = sockets.lines().find(|line| line.contains(&ends))?;
                let (kind, left) = line.split_whitespace().nth(5)?.split_once(':')?;
                // Other kinds hide it until everything has been acknowledged.
                let left =
                    u64::from_str_radix(left, 16).ok().filter(|_| matches!(kind, "00" | "02"))?;
                Some((kind == "02").then_some(left / 100))
            };
            until(async || timer().is_some()).await;
            timer().unwrap()
        };
        let left = tokio::select! {
            _ = refusal(&*store) => panic!("the server never answers"),
            left = check => left,
        };
        assert_eq!(left.is_some(), idle.is_some(), "{url}");
        assert!(left <= idle && left >= idle.map(|idle| idle / 2), "{url}: {left:?}");
    }
}
