//! Checks for a [`Store`](crate::Store) or [`Notifier`](crate::Notifier) of your own, to call from
//! a test. The stores and notifiers in this crate pass the same ones.
//!
//! ```
//! use idemkeys::contract::{NotifierContract, StoreContract, Violation};
//! use idemkeys::memory::{MemoryNotifier, MemoryStore};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Violation> {
//! StoreContract::new(MemoryStore::new()).check().await?;
//!
//! let notifier = MemoryNotifier::new();
//! NotifierContract::new(notifier.clone(), notifier).check().await?;
//! # Ok(())
//! # }
//! ```
//!
//! A slow machine makes the checks less sharp, but does not make them fail, short of a call that
//! takes a minute. They inject no faults: `idemlab conform` does that.

mod batch;
mod model;
mod notifier;
mod script;
mod store;

use std::fmt;
use std::time::Duration;

pub use notifier::NotifierContract;
pub use store::StoreContract;

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// A broken promise, with the calls that show it. `Debug` is as readable as `Display`, so a test can
/// unwrap it.
#[derive(Clone, thiserror::Error)]
#[error("{0}")]
pub struct Violation(String);

impl fmt::Debug for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Bytes that no earlier run against the same server has used.
fn fresh<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    crate::Random::fill(&crate::random::SystemRandom, &mut bytes);
    bytes
}
