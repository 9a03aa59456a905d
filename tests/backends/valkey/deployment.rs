//! Valkey as people run it: TLS, passwords, ACL users, sockets, databases and failovers.

use idemkeys::valkey::{Address, ValkeyNotifier, ValkeyStore};
use idemkeys::{Health, ListenError, Notifier};
use idemlab::live::databases::free_port;
use libtest_mimic::Trial;

use crate::support::backend::{Backend, PATIENT};
use crate::support::relay::Relay;
use crate::support::tls::Authority;
use crate::support::*;

/// The rights that the manual gives a user, for the default prefix and channel.
pub fn rights() -> String {
    let manual = include_str!("../../../docs/backends.md");
    let listed = manual.split_once("An ACL user needs `").unwrap().1.split_once('`').unwrap().0;
    let listed = listed.split_whitespace().collect::<Vec<_>>().join(" ");
    listed.replace("PREFIX", "idempotency_keys").replace("CHANNEL", "idempotency_keys")
}

pub fn trials() -> Vec<Trial> {
    trials![[Need::Valkey];
        tls_verifies_the_certificate_and_its_name,
        passwords_work_and_are_never_shown,
        a_channel_that_is_revoked_is_reported_and_heard_again_when_granted,
        every_form_of_address_connects,
        the_rights_of_release_1_are_enough_for_batches,
        a_connection_to_a_replica_is_not_kept,
    ]
}

async fn assert_both_work(address: Address) {
    assert_works(&ValkeyStore::builder().connect(address.clone()).unwrap()).await;
    let notifier =
        ValkeyNotifier::builder().heartbeat(PATIENT.0, PATIENT.1).connect(address).await.unwrap();
    assert_eq!(notifier.health(), Health::Listening);
    Heard::on(&notifier).hears(&notifier).await;
}

async fn tls_verifies_the_certificate_and_its_name() {
    let (authority, port) = (Authority::new(), free_port().unwrap());
    let (certificate, key) = authority.issue("127.0.0.1");
    let server = Backend::Valkey.launch(|options| {
        let options = options
            .file("server.crt", certificate)
            .file("server.key", key)
            .setting("tls-port", port);
        options
            .setting("tls-cert-file", "server.crt")
            .setting("tls-key-file", "server.key")
            .setting("tls-auth-clients", "no")
    });
    let at = |host: &str| {
        server.at(format!("rediss://{host}:{port}")).through(&Relay::default()).valkey_address()
    };
    assert_both_work(at("127.0.0.1").tls(authority.trusted())).await;

    for (address, cause) in [
        (at("127.0.0.1"), "UnknownIssuer"),
        (at("127.0.0.1").tls(Authority::new().trusted()), "UnknownIssuer"),
        (at("localhost").tls(authority.trusted()), "not valid for name"),
    ] {
        let error = refusal(&ValkeyStore::builder().connect(address).unwrap()).await.to_string();
        assert!(error.contains(cause), "{error}");
    }
}

async fn the_rights_of_release_1_are_enough_for_batches() {
    let rights = "~idempotency_keys:* &idempotency_keys +evalsha +eval +time +exists +pexpire +hget \
                  +hmget +hset +hdel +del +publish +subscribe +unsubscribe +ping";
    let server =
        Backend::Valkey.launch(|it| it.setting("user", format!("app on >sesame {rights}")));
    let as_app = server.at(format!("redis://app:sesame@{}", server.database.address()));
    crate::batches::assert_answers_every_kind_of_call(&*as_app.store("idempotency_keys").await)
        .await;
}

async fn passwords_work_and_are_never_shown() {
    let server = Backend::Valkey.launch(|options| {
        options
            .setting("requirepass", "sesame")
            .setting("user", format!("app on >sesame@/ {}", rights()))
    });
    let (place, socket) =
        (server.database.address(), server.database.socket().display().to_string());
    for url in [
        format!("redis://:sesame@{place}"),
        format!("redis://app:sesame%40%2F@{place}"),
        format!("redis://app:sesame%40%2F@{place}/2"),
        format!("redis://app:sesame%40%2F@{place}?protocol=resp3"),
        format!("unix://{socket}?user=app&pass=sesame%40%2F"),
    ] {
        assert_both_work(Address::parse(&url).unwrap()).await;
    }
    for protocol in ["resp2", "resp3"] {
        let wrong =
            Address::parse(&format!("redis://app:sesame@{place}?protocol={protocol}")).unwrap();
        let store = ValkeyStore::builder().connect(wrong.clone()).unwrap();
        let notifier = ValkeyNotifier::builder().connect(wrong.clone()).await.unwrap();
        let mut shown = format!("{store:?} {notifier:?} {wrong:?}");
        shown += &logs::failures_of(store, notifier, "WRONGPASS").await;
        logs::assert_lacks(&shown, "sesame");
    }
}

async fn a_channel_that_is_revoked_is_reported_and_heard_again_when_granted() {
    let server = Backend::Valkey
        .launch(|options| options.setting("user", format!("app on >pass {}", rights())));
    let user = server.at(format!("redis://app:pass@{}", server.database.address()));
    let notifier = user.notifier("idempotency_keys", PATIENT).await;
    let heard = Heard::on(&*notifier);

    server.command::<()>("ACL SETUSER app resetchannels").await;
    heard.failure("NOPERM").await;
    assert_eq!(notifier.health(), Health::Connecting);
    assert!(
        notifier
            .announce(&[new_identity(), new_identity()])
            .await
            .unwrap_err()
            .to_string()
            .contains("NOPERM")
    );
    let subscriber = redis::Client::open(&*user.url).unwrap().get_async_pubsub().await.unwrap();
    let refused = ValkeyNotifier::builder()
        .heartbeat(HANG, HANG)
        .listen(user.connection().await, std::sync::Arc::new(subscriber.into()))
        .await;
    assert!(
        matches!(refused, Err(ListenError::Subscribe(error)) if error.to_string().contains("NOPERM"))
    );

    server.command::<()>("ACL SETUSER app &idempotency_keys").await;
    heard.hears(&*notifier).await;
}

async fn every_form_of_address_connects() {
    let server = Backend::Valkey.private();
    let (place, socket) =
        (server.database.address(), server.database.socket().display().to_string());
    for (database, url) in [
        (1, format!("valkey://{place}/1")),
        (2, format!("redis://{place}/2?protocol=3")),
        (3, format!("redis+unix://{socket}?db=3")),
    ] {
        assert_both_work(Address::parse(&url).unwrap()).await;
        assert_eq!(
            server.at(format!("redis://{place}/{database}")).command::<u32>("DBSIZE").await,
            1
        );
    }
    assert_both_work(Address::try_from(&redis::Client::open(&*server.url).unwrap()).unwrap()).await;
}

async fn a_connection_to_a_replica_is_not_kept() {
    // A primary that never answers.
    let (server, relay, primary) = (
        Backend::Valkey.private(),
        Relay::default(),
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let store = server.through(&relay).store("keys").await;
    assert_works(&*store).await;
    server
        .command::<()>(&format!("REPLICAOF 127.0.0.1 {}", primary.local_addr().unwrap().port()))
        .await;
    let error = refusal(&*store).await;
    assert!(
        error.is_retryable() && !error.is_unknown() && error.to_string().contains("READONLY"),
        "{error}"
    );
    until(async || relay.open_connections() == 0).await;

    server.command::<()>("REPLICAOF NO ONE").await;
    assert_works(&*store).await;
}
