//! A store and a notifier for one process: for tests, development, and services with one replica.
//!
//! Keys are lost when the process ends, and a request sent again after that runs again.
//!
//! ```
//! use idemkeys::IdempotencyKeys;
//! use idemkeys::memory::{MemoryNotifier, MemoryStore};
//!
//! let keys = IdempotencyKeys::builder(MemoryStore::new()).notifier(MemoryNotifier::new()).build()?;
//! # Ok::<(), idemkeys::OptionError>(())
//! ```

mod notifier;
mod store;

pub use notifier::MemoryNotifier;
pub use store::MemoryStore;
