//! A store and a notifier on Postgres, through your `sqlx::PgPool`.
//!
//! They use the statements, table and channel of the `postgres` feature, so servers on either
//! driver can share keys. TLS is the pool's: enable one of sqlx's own features for it.
//!
//! ```no_run
//! use idemkeys::IdempotencyKeys;
//! use idemkeys::sqlx::{SqlxNotifier, SqlxStore};
//!
//! # async fn start(pool: sqlx::PgPool) -> Result<(), idemkeys::BoxError> {
//! let store = SqlxStore::builder().build_on(pool.clone())?;
//! store.check_table().await?;
//! let notifier = SqlxNotifier::builder().connect(&pool).await?;
//! let keys = IdempotencyKeys::builder(store).notifier(notifier).build()?;
//! # Ok(())
//! # }
//! ```

mod batch;
mod cancel;
mod connections;
#[cfg(feature = "layer")]
mod exactly_once;
mod failure;
mod notifier;
mod store;
mod table;
mod transaction;

#[cfg(feature = "layer")]
pub use exactly_once::SqlxTransaction;
pub use notifier::{SqlxNotifier, SqlxNotifierBuilder};
pub use store::{SqlxStore, SqlxStoreBuilder};
