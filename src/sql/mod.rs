//! The Postgres table, whatever the driver: its SQL for your migrations, the sweep of ended rows,
//! and what it takes to commit a record in a transaction of your own.
//!
//! The `postgres` and `sqlx` stores are both built on this, so they can share one table.

#[cfg(any(feature = "postgres", feature = "sqlx"))]
pub(crate) mod batch;
#[cfg(any(feature = "postgres", feature = "sqlx"))]
pub(crate) mod check;
mod commit;
#[cfg(any(feature = "postgres", feature = "sqlx"))]
pub(crate) mod driver;
#[cfg(any(feature = "postgres", feature = "sqlx"))]
pub(crate) mod statements;
#[cfg(any(feature = "postgres", feature = "sqlx"))]
mod sweep;
mod table;

pub use commit::Completion;
#[cfg(any(feature = "postgres", feature = "sqlx"))]
pub use sweep::{Sweep, Sweeper};
#[cfg(any(feature = "postgres", feature = "sqlx"))]
pub(crate) use table::check_name;
#[cfg(feature = "postgres")]
pub(crate) use table::quoted;
pub use table::{CREATE_TABLE, Table};
