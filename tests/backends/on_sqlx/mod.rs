//! The store, the notifier and the example service on sqlx.

pub mod conformance;
mod exactly_once;
pub mod payments;
mod proxy;
mod store;

use idemkeys::sqlx::SqlxStore;
use libtest_mimic::Trial;
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;

use crate::support::HANG;

pub fn trials() -> Vec<Trial> {
    [conformance::trials(), exactly_once::trials(), payments::trials(), store::trials()]
        .into_iter()
        .flatten()
        .collect()
}

pub fn pool(url: &str, size: u32) -> PgPool {
    PgPoolOptions::new().max_connections(size).acquire_timeout(HANG).connect_lazy(url).unwrap()
}

pub async fn store(pool: &PgPool, table: &str) -> SqlxStore {
    let store = SqlxStore::builder().table(table).build_on(pool.clone()).unwrap();
    store.create_table().await.unwrap();
    store
}
