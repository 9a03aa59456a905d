//! A notifier in memory, and one on streams.

use std::sync::Weak;

use idemkeys::memory::MemoryNotifier;
use idemkeys::valkey::{self, ValkeyNotifier};
use idemkeys::{BoxError, BoxFuture, Health, Identity, Notifier, Sink};
use idemlab::testing::{Database, Server, Simulation};

use super::failure_of;

/// Keeps only the sink that was attached last.
#[derive(Default)]
struct OneSink(std::sync::Mutex<MemoryNotifier>);

impl Notifier for OneSink {
    fn attach(&self, sink: Weak<dyn Sink>) {
        let fresh = MemoryNotifier::new();
        fresh.attach(sink);
        *self.0.lock().unwrap() = fresh;
    }

    fn announce<'a>(&'a self, identities: &'a [Identity]) -> BoxFuture<'a, Result<(), BoxError>> {
        let notifier = self.0.lock().unwrap().clone();
        Box::pin(async move { notifier.announce(identities).await })
    }

    fn health(&self) -> Health {
        Health::Listening
    }

    fn close(&self) -> BoxFuture<'_, Result<(), BoxError>> {
        Box::pin(async { Ok(()) })
    }
}

#[test]
fn the_librarys_notifier_passes_in_memory() {
    let simulation = Simulation::engine().notifier_in_memory(MemoryNotifier::new);
    simulation.scenarios(&["notifications", "publisher", "wakes/complete"]).seeds(2).check();
}

#[test]
fn one_that_wakes_a_single_server_fails() {
    let simulation = Simulation::engine().notifier_in_memory(OneSink::default);
    let failure = failure_of(simulation.scenarios(&["wakes/every-waiter"]).seeds(0));
    assert_eq!(failure.rule(), Some("prompt-wake"), "{failure}");
}

#[test]
fn one_on_streams_has_to_come_back() {
    let healing = |server: Server| async move {
        let address = valkey::Address::parse(server.url(Database::Valkey))?.dialer(server.clone());
        Ok(ValkeyNotifier::builder().random(server).connect(address).await?)
    };
    let fragile = |server: Server| async move {
        let info = redis::RedisConnectionInfo::default();
        let stream = server.connect(Database::Valkey).await?;
        let (publisher, driver) =
            redis::aio::MultiplexedConnection::new_with_config(&info, stream, Default::default())
                .await?;
        tokio::spawn(driver);
        let subscriber = redis::aio::PubSub::new(&info, server.connect(Database::Valkey).await?);
        let subscriber = std::sync::Arc::new(subscriber.await?.into());
        Ok(ValkeyNotifier::builder().listen(publisher, subscriber).await?)
    };
    let engine = || Simulation::engine().scenarios(&["recovery/closed"]).seeds(0);
    engine().notifier(Database::Valkey, healing).check();
    let failure = failure_of(engine().notifier(Database::Valkey, fragile));
    assert_eq!(failure.rule(), Some("recovery"), "{failure}");
}
