//! Every store and notifier, made in every way, under the contract kit.

use std::sync::Arc;

use idemkeys::contract::{NotifierContract, StoreContract};
use idemkeys::memory::{MemoryNotifier, MemoryStore};
use idemkeys::postgres::PostgresStore;
use idemkeys::valkey::ValkeyStore;
use libtest_mimic::Trial;

use crate::support::backend::{Backend, PATIENT, on_both};
use crate::support::{Need, trials, unique_name};

pub fn trials() -> Vec<Trial> {
    [
        trials![[]; memory_store, memory_notifier],
        on_both![
            store_from_an_address,
            store_on_the_callers_connections,
            notifier_from_an_address,
            notifier_on_the_callers_connections
        ],
        trials![[Need::Postgres]; postgres_store_under_stricter_isolation],
    ]
    .into_iter()
    .flatten()
    .collect()
}

async fn memory_store() {
    StoreContract::new(MemoryStore::new()).check().await.unwrap();
}

async fn memory_notifier() {
    let notifier = MemoryNotifier::new();
    NotifierContract::new(notifier.clone(), notifier).check().await.unwrap();
}

async fn store_from_an_address(backend: Backend) {
    let (server, name) = (backend.shared(), unique_name());
    StoreContract::new(server.store(&name).await)
        .peer(server.store(&name).await)
        .seed(1)
        .check()
        .await
        .unwrap();
}

async fn store_on_the_callers_connections(backend: Backend) {
    let (server, name) = (backend.shared(), unique_name());
    let contract = match backend {
        Backend::Postgres => {
            let builder = PostgresStore::builder().table(name);
            let on_client = builder.clone().build_on(Arc::new(server.client().await)).unwrap();
            on_client.create_table().await.unwrap();
            StoreContract::new(on_client)
                .peer(builder.build_on(crate::postgres::pool(&server, 4)).unwrap())
        }
        Backend::Valkey => {
            let builder = ValkeyStore::builder().prefix(name);
            let resp3 = server.at(format!("{}?protocol=resp3", server.url)).connection().await;
            StoreContract::new(builder.clone().build_on(server.connection().await).unwrap())
                .peer(builder.build_on(resp3).unwrap())
        }
    };
    contract.seed(2).check().await.unwrap();
}

async fn postgres_store_under_stricter_isolation() {
    let (server, table) = (Backend::Postgres.shared(), unique_name());
    let repeatable = crate::postgres::isolated(&server, "repeatable read").store(&table).await;
    let serializable = crate::postgres::isolated(&server, "serializable").store(&table).await;
    StoreContract::new(repeatable).peer(serializable).seed(3).check().await.unwrap();
}

async fn notifier_from_an_address(backend: Backend) {
    let (server, channel) = (backend.shared(), unique_name());
    NotifierContract::new(
        server.notifier(&channel, PATIENT).await,
        server.notifier(&channel, PATIENT).await,
    )
    .check()
    .await
    .unwrap();
}

async fn notifier_on_the_callers_connections(backend: Backend) {
    let (server, channel) = (backend.shared(), unique_name());
    NotifierContract::new(
        server.given_notifier(&channel).await.0,
        server.given_notifier(&channel).await.0,
    )
    .check()
    .await
    .unwrap();
}
