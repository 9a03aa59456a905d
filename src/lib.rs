//! The reference implementation.

mod dial;
mod engine;
mod error;
#[cfg(any(feature = "postgres", feature = "valkey"))]
mod link;
#[cfg(any(feature = "postgres", feature = "valkey"))]
mod listener;
mod notifier;
mod options;
mod protocol;
mod random;
mod store;

#[cfg(feature = "layer")]
pub mod layer;
#[cfg(feature = "memory")]
pub mod memory;
#[cfg(feature = "postgres")]
pub mod postgres;
#[cfg(feature = "valkey")]
pub mod valkey;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use dial::{Dialer, Endpoint, Stream};
pub use engine::{Attempt, Builder, Ending, IdempotencyKeys, Outcome, Stats};
pub use error::{Error, ErrorKind};
#[cfg(any(feature = "postgres", feature = "valkey"))]
pub use listener::ListenError;
pub use notifier::{Health, Notifier, Sink};
pub use options::OptionError;
pub use protocol::{Fingerprint, Identity, Key, KeyError, ResponseError, StoredResponse, Token};
pub use random::Random;
pub use store::{Claim, Lifetimes, Store, StoreError};

/// The future that a method of [`Store`], [`Notifier`] or [`Dialer`] returns.
pub type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Any error.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Ignores poisoning, so that one request's panic does not spread to the others.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
