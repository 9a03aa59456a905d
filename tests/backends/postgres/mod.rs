//! What is particular to Postgres.

mod batches;
mod deployment;
mod locks;
mod races;
mod savepoints;
mod table;
pub mod transaction;
mod upkeep;

use libtest_mimic::Trial;
use tokio_postgres::types::FromSqlOwned;
use tokio_postgres::{Client, NoTls};

use crate::support::backend::Server;

pub fn trials() -> Vec<Trial> {
    [
        batches::trials(),
        deployment::trials(),
        locks::trials(),
        races::trials(),
        savepoints::trials(),
        table::trials(),
        transaction::trials(),
        upkeep::trials(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

pub fn pool(server: &Server, size: usize) -> deadpool_postgres::Pool {
    let manager = deadpool_postgres::Manager::new(server.url.parse().unwrap(), NoTls);
    deadpool_postgres::Pool::builder(manager).max_size(size).build().unwrap()
}

/// The same server, with another default isolation level.
pub fn isolated(server: &Server, level: &str) -> Server {
    server.at(format!(
        "{}?options=-cdefault_transaction_isolation%3D{}",
        server.url,
        level.replace(' ', "%5C%20")
    ))
}

pub async fn scalar<T: FromSqlOwned>(client: &Client, query: &str) -> T {
    client.query_one(query, &[]).await.unwrap().get(0)
}
