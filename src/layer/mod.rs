//! The tower layer, for axum, hyper and anything else built on `http` and `tower`.
//!
//! ```
//! use axum::{Router, routing::post};
//! use idemkeys::IdempotencyKeys;
//! use idemkeys::layer::IdempotencyLayer;
//! use idemkeys::memory::{MemoryNotifier, MemoryStore};
//!
//! /// What your authentication layer, further out, puts in each request.
//! #[derive(Clone)]
//! struct Account(String);
//!
//! let keys = IdempotencyKeys::builder(MemoryStore::new()).notifier(MemoryNotifier::new()).build()?;
//! let layer = IdempotencyLayer::new(keys, |request| Some(request.extensions.get::<Account>()?.0.clone()));
//!
//! let app: Router = Router::new()
//!     .route("/notes", post(async || "noted").layer(layer.clone()))
//!     .route("/payments", post(async || "paid").layer(layer.require_key(true)));
//! # Ok::<(), idemkeys::OptionError>(())
//! ```
//!
//! A request with a key is read whole before it is claimed, and its response is read whole and
//! stored before any of it is sent. Other requests stream through untouched.

#[cfg(feature = "axum")]
mod axum;
mod body;
mod current;
mod exactly_once;
mod fingerprint;
mod headers;
mod json;
mod options;
mod policy;
mod refusal;
mod run;
mod service;

pub use body::Body;
pub use current::CurrentAttempt;
pub use exactly_once::ExactlyOnce;
pub use fingerprint::LegacyFingerprints;
pub use json::json_by_value;
pub use options::IdempotencyLayer;
pub use policy::{NothingDone, refused_before_work};
pub use refusal::Refusal;
pub use service::Idempotency;
