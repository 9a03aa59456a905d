//! A failover behind one address, which leaves connections open to the demoted node.

use std::sync::atomic::{AtomicUsize, Ordering};

use idemkeys::valkey::{Address, ValkeyStore};
use libtest_mimic::Trial;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::deployment::rights;
use crate::support::backend::{ALERT, Backend, Server};
use crate::support::relay::Relay;
use crate::support::*;

const CHANNEL: &str = "idempotency_keys";

pub fn trials() -> Vec<Trial> {
    let on_servers = trials![[Need::Valkey];
        the_notifier_follows_to_the_new_primary,
        a_notifier_that_was_pointed_at_a_replica_keeps_its_listener,
    ];
    on_servers.into_iter().chain(trials![[]; a_wrapped_refusal_makes_the_store_redial]).collect()
}

async fn demote(old: &Server, new: &Server) {
    old.command::<()>(&format!("REPLICAOF 127.0.0.1 {}", new.database.port())).await;
}

async fn the_notifier_follows_to_the_new_primary() {
    let user = format!("app on >pass {}", rights().replace(" +select", ""));
    for protocol in ["resp2", "resp3"] {
        let [old, new] =
            [(); 2].map(|()| Backend::Valkey.launch(|options| options.setting("user", &user)));
        let relay = Relay::default();
        let url = format!("redis://app:pass@{}?protocol={protocol}", old.database.address());
        let notifier = old.at(url).through(&relay).notifier(CHANNEL, (ALERT.0, HANG)).await;
        let heard = Heard::on(&*notifier);
        until(async || old.command::<String>("INFO commandstats").await.contains("publish")).await;

        relay.redirect(new.database.port());
        demote(&old, &new).await;
        heard.failure("failover").await;
        let peer = new.notifier(CHANNEL, (ALERT.0, HANG)).await;
        Heard::on(&*peer).hears(&*notifier).await;
        heard.hears(&*peer).await;
        let listeners = format!("PUBSUB NUMSUB {CHANNEL}");
        until(async || old.command::<(String, u32)>(&listeners).await.1 == 0).await;
    }
}

async fn a_notifier_that_was_pointed_at_a_replica_keeps_its_listener() {
    let (replica, relay) = (Backend::Valkey.private(), Relay::default());
    demote(&replica, &Backend::Valkey.private()).await;
    let notifier = replica.through(&relay).notifier(CHANNEL, (ALERT.0, HANG)).await;
    let heard = Heard::on(&*notifier);
    until(async || relay.dials() > 5).await;
    heard.hears(&*notifier).await;
    assert!(heard.failures.lock().unwrap().is_empty());
}

/// The server is a stand-in that words its refusal as Redis 6.2 does.
async fn a_wrapped_refusal_makes_the_store_redial() {
    const REFUSAL: &str = "-ERR Error running script (call to f_0): @user_script:18: \
        @user_script: 18: -READONLY You can't write against a read only replica.\r\n";
    let (listener, dials) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), AtomicUsize::new(0));
    let address = Address::parse(&format!("redis://{}", listener.local_addr().unwrap())).unwrap();
    let serve = async {
        while let Ok((mut stream, _)) = listener.accept().await {
            dials.fetch_add(1, Ordering::SeqCst);
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = stream.read(&mut buffer).await {
                let sent = String::from_utf8_lossy(&buffer[..length]);
                let reply = "+OK\r\n".repeat(sent.matches("SETINFO").count())
                    + &REFUSAL.repeat(sent.matches("EVALSHA").count());
                stream.write_all(reply.as_bytes()).await.unwrap();
            }
        }
    };
    let store = ValkeyStore::builder().connect(address).unwrap();
    let errors = tokio::select! {
        () = serve => panic!("cannot accept"),
        errors = async { [refusal(&store).await, refusal(&store).await] } => errors,
    };
    assert!(errors.iter().all(|error| error.is_retryable() && !error.is_unknown()), "{errors:?}");
    assert_eq!(dials.load(Ordering::SeqCst), 2);
}
