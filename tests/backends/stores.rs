//! What holds for both stores, beyond the contract: round trips, failures of the link, odd names.

use std::time::Duration;

use futures_util::future::join_all;
use idemkeys::{Claim, IdempotencyKeys, Outcome};
use libtest_mimic::Trial;
use tokio::time::timeout;

use crate::support::backend::{Backend, PATIENT, on_both};
use crate::support::relay::Relay;
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    on_both![
        each_operation_is_one_round_trip,
        no_hung_connection_is_used_after_one_misses_its_deadline,
        a_link_cut_during_a_call_is_an_unknown_outcome,
        records_and_the_store_outlive_a_restart,
        renewal_keeps_a_key_past_its_first_lease,
        odd_names_stay_text,
    ]
}

async fn each_operation_is_one_round_trip(backend: Backend) {
    let relay = Relay::default();
    let store = backend.shared().through(&relay).store(&unique_name()).await;
    assert_works(&*store).await;
    let before = relay.requests();
    assert_works(&*store).await;
    assert_eq!((relay.requests() - before, relay.dials()), (6, 1));
}

async fn no_hung_connection_is_used_after_one_misses_its_deadline(backend: Backend) {
    let relay = Relay::default();
    let store = backend.shared().through(&relay).store(&unique_name()).await;
    join_all((0..8).map(|_| hold(&*store, LASTING))).await;
    assert!(relay.open_connections() >= backend.choose(2, 1));

    relay.freeze();
    timeout(Duration::from_millis(50), hold(&*store, LASTING)).await.unwrap_err();
    until(async || relay.open_connections() == 0).await;
    join_all((0..8).map(|_| assert_works(&*store))).await;
}

async fn a_link_cut_during_a_call_is_an_unknown_outcome(backend: Backend) {
    let relay = Relay::default();
    let store = backend.shared().through(&relay).store(&unique_name()).await;
    assert_works(&*store).await;

    relay.freeze();
    let before = relay.requests();
    let (error, ()) = tokio::join!(refusal(&*store), async {
        until(async || relay.requests() > before).await;
        relay.cut();
    });
    assert!(error.is_unknown(), "{error}");
    assert_works(&*store).await;
}

async fn records_and_the_store_outlive_a_restart(backend: Backend) {
    let server = backend.private();
    let store = server.store("keys").await;
    let (identity, token) = hold(&*store, LASTING).await;

    server.database.stop().unwrap();
    // The first try may still find the old connection.
    assert!(refusal(&*store).await.is_retryable());
    let error = refusal(&*store).await;
    assert!(
        error.is_retryable()
            && !error.is_unknown()
            && error.to_string().contains("cannot connect to 127.0.0.1"),
        "{error}"
    );

    server.database.start().unwrap();
    assert!(store.complete(identity, token, response("late")).await.unwrap());
    assert_eq!(poll(&*store, identity).await, Claim::Completed(REQUEST, response("late")));
}

async fn renewal_keeps_a_key_past_its_first_lease(backend: Backend) {
    let store = backend.shared().store(&unique_name()).await;
    let (identity, token) = hold(&*store, BRIEF_LEASE).await;
    outlive_brief().await;
    assert!(store.renew(identity, token, LASTING).await.unwrap());

    let keys =
        IdempotencyKeys::builder(store).wait(Duration::ZERO).store_deadline(HANG).build().unwrap();
    assert!(matches!(keys.begin(identity, REQUEST).await.unwrap(), Outcome::Conflict));
    assert!(run(&keys, new_identity()).await.renew().await.unwrap());
}

async fn odd_names_stay_text(backend: Backend) {
    let server = backend.shared();
    let longest = "é".repeat(31) + "!";
    let names = [
        "Mixed Case",
        "mixed case",
        "a\"; SELECT 1/0; --",
        "'); return 7 --]]",
        "ключи.$1\\*",
        "obstacle",
        "calls",
        "held",
        "completed",
        "c",
        "won",
        "r",
        &longest,
    ];
    let identity = new_identity();
    for name in names {
        let store = server.store(name).await;
        crate::batches::assert_answers_every_kind_of_call(&*store).await;
        assert_eq!(
            poll(&*store, identity).await,
            Claim::Claimed,
            "{name} shares records with another name"
        );
        assert_works(&*store).await;
        let exists = match backend {
            Backend::Postgres => {
                let found = server
                    .client()
                    .await
                    .query("SELECT FROM pg_tables WHERE tablename::text = $1", &[&name])
                    .await;
                found.unwrap().len() == 1
            }
            Backend::Valkey => redis::cmd("EXISTS")
                .arg(format!("{name}:{identity}"))
                .query_async(&mut server.connection().await)
                .await
                .unwrap(),
        };
        assert!(exists, "{name}");

        let notifier = server.notifier(name, PATIENT).await;
        let heard = Heard::on(&*notifier);
        server.publish(name, &identity.to_string()).await;
        until(async || heard.has(identity)).await;
        heard.hears(&*notifier).await;
    }
}
