//! The Postgres store and notifier.

#[doc(hidden)]
pub mod statements;
