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
mod cancel;
mod connections;
#[cfg(feature = "deadpool")]
mod deadpool;
mod failure;
mod notifier;
mod pool;
mod session;
mod statements;
mod store;
mod tls_files;
mod transaction;
mod unlogged;
mod url;

pub use address::Address;
pub use connections::{Connections, Pool, Pooled};
pub use notifier::{PostgresNotifier, PostgresNotifierBuilder};
pub use store::{PostgresStore, PostgresStoreBuilder};

use crate::OptionError;

/// Postgres would cut a longer name short without a word, and two names could then meet.
fn check_name(option: &'static str, name: &str) -> Result<(), OptionError> {
    if !(1..=63).contains(&name.len()) {
        return Err(OptionError::new(
            option,
            format!("must be 1 to 63 bytes long, and is {}", name.len()),
        ));
    }
    if name.contains('\0') {
        return Err(OptionError::new(option, "must not hold a NUL character"));
    }
    Ok(())
}
