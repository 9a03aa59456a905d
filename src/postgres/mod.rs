//! A store and a notifier on Postgres.
//!
//! Each is made from an [`Address`], and then looks after its own connections, or on connections
//! of yours. It closes none of those, but has a [`Pool`] discard one that failed or hung.
//!
//! ```no_run
//! use idemkeys::postgres::{Address, PostgresNotifier, PostgresStore};
//!
//! # async fn start() -> Result<(), idemkeys::BoxError> {
//! let address = Address::parse("postgres://app@db.example/shop?sslmode=verify-full")?;
//! let store = PostgresStore::builder().connect(address.clone())?;
//! store.create_table().await?;
//! let notifier = PostgresNotifier::builder().connect(address).await?;
//! # Ok(())
//! # }
//! ```

mod address;
mod batch;
mod cancel;
mod connections;
#[cfg(feature = "deadpool")]
mod deadpool;
#[cfg(feature = "layer")]
mod exactly_once;
mod failure;
mod notifier;
mod pool;
mod session;
mod statements;
mod store;
mod table;
mod tls_files;
mod transaction;
mod unlogged;
mod url;

pub use address::Address;
pub use connections::{Connections, Pool, Pooled};
#[cfg(feature = "layer")]
pub use exactly_once::PostgresTransaction;
pub use notifier::{PostgresNotifier, PostgresNotifierBuilder};
pub use store::{PostgresStore, PostgresStoreBuilder};
