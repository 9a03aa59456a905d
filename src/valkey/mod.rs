//! A store and a notifier on Valkey or Redis.
//!
//! Each is made from an [`Address`], and then looks after its own connections, or on connections
//! of yours, which it never closes.
//!
//! **Valkey can forget.** Eviction, a flush, a restart without persistence or a failover that loses
//! writes drops keys, and their requests can then run again. Set `maxmemory-policy noeviction`.
//!
//! ```no_run
//! use idemkeys::valkey::{Address, ValkeyNotifier, ValkeyStore};
//!
//! # async fn start() -> Result<(), idemkeys::BoxError> {
//! let address = Address::parse("rediss://app:secret@cache.example:6380")?;
//! let store = ValkeyStore::builder().connect(address.clone())?;
//! let notifier = ValkeyNotifier::builder().connect(address).await?;
//! # Ok(())
//! # }
//! ```

mod address;
mod batch;
mod commands;
mod notifier;
mod scripts;
mod store;

pub use address::Address;
pub use notifier::{ValkeyNotifier, ValkeyNotifierBuilder};
pub use store::{ValkeyStore, ValkeyStoreBuilder};
