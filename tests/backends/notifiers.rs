//! What holds for both notifiers, beyond the contract: healing, and care for the caller's connections.

use std::sync::atomic::Ordering;

use idemkeys::{Health, IdempotencyKeys, Outcome};
use libtest_mimic::Trial;

use crate::support::backend::{ALERT, Backend, GivenListener, PATIENT, on_both};
use crate::support::relay::Relay;
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    on_both![
        heals_after_each_cut_and_each_half_open_link,
        starts_while_its_server_is_down,
        ignores_foreign_payloads_and_hides_its_probes,
        closes_its_own_connections_when_dropped,
        leaves_a_given_listener_open_and_unsubscribed,
        reports_a_given_listener_that_fails_and_can_be_replaced,
    ]
}

async fn heals_after_each_cut_and_each_half_open_link(backend: Backend) {
    let (server, relay, channel) = (backend.shared(), Relay::default(), unique_name());
    let notifier = server.through(&relay).notifier(&channel, ALERT).await;
    let (heard, other) = (Heard::on(&*notifier), server.notifier(&channel, PATIENT).await);
    for fault in [Relay::cut, Relay::freeze, Relay::cut, Relay::freeze] {
        heard.hears(&*notifier).await;
        let reconnects = heard.reconnects.load(Ordering::SeqCst);
        fault(&relay);
        until(async || heard.reconnects.load(Ordering::SeqCst) > reconnects).await;
        heard.hears(&*other).await;
    }
    heard.failure("").await;
    until(async || notifier.health() == Health::Listening && relay.open_connections() <= 2).await;
}

async fn starts_while_its_server_is_down(backend: Backend) {
    let server = backend.private();
    server.database.stop().unwrap();
    let notifier = server.notifier("channel", PATIENT).await;
    let heard = Heard::on(&*notifier);
    assert_eq!(notifier.health(), Health::Connecting);
    heard.failure("cannot connect").await;
    notifier.announce(&[new_identity()]).await.unwrap_err();

    server.database.start().unwrap();
    until(async || heard.reconnects.load(Ordering::SeqCst) == 1).await;
    assert_eq!(notifier.health(), Health::Listening);
    heard.hears(&*notifier).await;
}

async fn ignores_foreign_payloads_and_hides_its_probes(backend: Backend) {
    let (server, channel, identity) = (backend.shared(), unique_name(), new_identity());
    let notifier = server.notifier(&channel, (ALERT.0, HANG)).await;
    let heard = Heard::on(&*notifier);
    for payload in
        ["", "hello", &"é".repeat(32), &"A".repeat(64), &"a".repeat(63), &"a".repeat(7999)]
    {
        server.publish(&channel, payload).await;
    }
    // A second listener takes the first one's probes for keys, which shows that some went by.
    let (bystander, _listener) = server.given_notifier(&channel).await;
    let probes = Heard::on(&*bystander);
    until(async || probes.wakes.lock().unwrap().len() >= 2).await;

    server.publish(&channel, &identity.to_string()).await;
    until(async || heard.has(identity)).await;
    assert_eq!(*heard.wakes.lock().unwrap(), [identity]);
    assert!(heard.failures.lock().unwrap().is_empty());
}

async fn closes_its_own_connections_when_dropped(backend: Backend) {
    let relay = Relay::default();
    let notifier = backend.shared().through(&relay).notifier(&unique_name(), PATIENT).await;
    Heard::on(&*notifier).hears(&*notifier).await;
    assert_eq!(relay.dials(), 2);
    notifier.close().await.unwrap();
    // Closing in the middle of a probe gives up that call, and so the publisher's connection too.
    until(async || relay.open_connections() <= 1).await;
    notifier.announce(&[new_identity()]).await.unwrap();
    until(async || relay.open_connections() == 1).await;
    drop(notifier);
    until(async || relay.open_connections() == 0).await;
}

async fn leaves_a_given_listener_open_and_unsubscribed(backend: Backend) {
    let (server, relay, channel) = (backend.shared(), Relay::default(), unique_name());
    let (notifier, listener) = server.through(&relay).given_notifier(&channel).await;
    let subscriptions = async || match &listener {
        GivenListener::Postgres(client) => {
            client.query("SELECT pg_listening_channels()", &[]).await.unwrap().len()
        }
        GivenListener::Valkey(_) => {
            server.command::<(String, usize)>(&format!("PUBSUB NUMSUB {channel}")).await.1
        }
    };
    assert_eq!(subscriptions().await, 1);
    notifier.close().await.unwrap();
    drop(notifier);
    assert_eq!(subscriptions().await, 0);
    if let GivenListener::Valkey(pubsub) = &listener {
        assert_eq!(pubsub.try_lock().unwrap().ping::<String>().await.unwrap(), "PONG");
    }

    drop(listener);
    until(async || relay.open_connections() == 0).await;
}

async fn reports_a_given_listener_that_fails_and_can_be_replaced(backend: Backend) {
    let (server, relay, name, identity) =
        (backend.shared(), Relay::default(), unique_name(), new_identity());
    let (failing, _listener) = server.through(&relay).given_notifier(&name).await;
    let (heard, store) = (Heard::on(&*failing), server.store(&name).await);
    let engine =
        || IdempotencyKeys::builder(store.clone()).lease(HOUR).wait(HANG).store_deadline(HANG);
    let holder = engine().notifier(server.given_notifier(&name).await.0).build().unwrap();
    let keys = engine().notifier(failing.clone()).build().unwrap();
    let attempt = run(&holder, identity).await;

    let (outcome, ()) = tokio::join!(keys.begin(identity, REQUEST), async {
        until(async || keys.stats().polls > 0).await;
        relay.cut();
        heard.failure("").await;
        assert_eq!((failing.health(), relay.dials()), (Health::Failed, 1));

        let replaced = keys.replace_notifier(server.given_notifier(&name).await.0).unwrap();
        replaced.close().await.unwrap();
        let wakes = keys.stats().wakes;
        server.publish(&name, &identity.to_string()).await;
        until(async || keys.stats().wakes > wakes).await;
        attempt.complete(response("done")).await.unwrap();
    });
    assert!(matches!(outcome.unwrap(), Outcome::Replay(stored) if stored == response("done")));
}
