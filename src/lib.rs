//! Runs a request that carries an `Idempotency-Key` once, across any number of servers.
//!
//! The first request *claims* its key in a [`Store`] and runs. A duplicate waits for it, and is
//! given the same response. A holder that dies is taken over when its lease ends, and is fenced off
//! if it comes back. An optional [`Notifier`] wakes waiters early; when it fails they poll, and
//! nothing else changes.
//!
//! ```
//! use axum::{Router, body::Body, http::Request, routing::post};
//! use idemkeys::IdempotencyKeys;
//! use idemkeys::layer::IdempotencyLayer;
//! use idemkeys::memory::{MemoryNotifier, MemoryStore};
//! use tower::ServiceExt;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), idemkeys::BoxError> {
//! let keys = IdempotencyKeys::builder(MemoryStore::new()).notifier(MemoryNotifier::new()).build()?;
//! let layer = IdempotencyLayer::new(keys.clone(), |_| Some("the authenticated caller".into()));
//! let app = Router::new().route("/payments", post(async || "paid")).layer(layer);
//!
//! let pay = || Request::post("/payments").header("idempotency-key", "17").body(Body::empty());
//! app.clone().oneshot(pay()?).await?;
//! let retry = app.oneshot(pay()?).await?;
//!
//! assert_eq!(retry.headers()["idempotent-replayed"], "true");
//! assert_eq!(keys.stats().runs, 1);
//! # Ok(())
//! # }
//! ```
//!
//! Start at [`IdempotencyKeys`] and [`Builder`]. Everything runs on tokio, with its timer enabled.
//!
//! | Feature | Adds |
//! |---|---|
//! | `layer`, `axum` (default) | The module `layer`: a tower layer for axum and hyper. With `axum`, it tells nested routes apart. |
//! | `memory` (default), `postgres`, `sqlx`, `valkey` | A module each, with a store and a notifier. Any store goes with any notifier. |
//! | `deadpool`, `cluster`, `tls` | `deadpool-postgres` pools, Valkey Cluster, and rustls |
//! | `metrics` | Counters and histograms through the `metrics` crate |
//! | `contract` | The module `contract`: checks for a store or notifier of your own |

#[cfg(any(feature = "postgres", feature = "sqlx", feature = "valkey"))]
mod backend;
mod batch;
#[cfg(any(feature = "postgres", feature = "valkey"))]
mod dial;
mod engine;
mod error;
#[cfg(any(feature = "postgres", feature = "valkey"))]
mod link;
#[cfg(any(feature = "postgres", feature = "sqlx", feature = "valkey"))]
mod listener;
mod notifier;
mod options;
mod protocol;
mod random;
mod sent;
mod store;

#[cfg(feature = "contract")]
pub mod contract;
#[cfg(feature = "layer")]
pub mod layer;
#[cfg(feature = "memory")]
pub mod memory;
#[cfg(feature = "postgres")]
pub mod postgres;
pub mod sql;
#[cfg(feature = "sqlx")]
pub mod sqlx;
#[cfg(feature = "valkey")]
pub mod valkey;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use batch::{ClaimCall, Update, UpdateCall};
#[cfg(any(feature = "postgres", feature = "valkey"))]
pub use dial::{Dialer, Endpoint, Stream};
pub use engine::{Attempt, Builder, Ending, IdempotencyKeys, Outcome, Stats};
pub use error::{Error, ErrorKind};
#[cfg(any(feature = "postgres", feature = "sqlx", feature = "valkey"))]
pub use listener::ListenError;
pub use notifier::{Health, Notifier, Sink};
pub use options::OptionError;
pub use protocol::{Fingerprint, Identity, Key, KeyError, ResponseError, StoredResponse, Token};
pub use random::Random;
pub use store::{Claim, Lifetimes, Store, StoreError};

/// The future that a method of one of this crate's traits returns.
pub type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Any error.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Ignores poisoning, so that one request's panic does not spread to the others.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct ManualSamples;

#[cfg(doctest)]
#[doc = include_str!("../docs/backends.md")]
struct BackendSamples;
