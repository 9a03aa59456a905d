//! A simulation and conformance harness for `Idempotency-Key` systems.
//!
//! One [`scenario`], one [`faults`] layer and one [`judge`] serve two worlds, [`simulated`] and
//! `live`. The modules are listed from the top layer down, and each imports only from below.
//!
//! To test your own Rust from `cargo test`, start at [`testing`]. That module stays compatible, as do
//! the program's commands, files and JSON. The others exist for the program and this workspace's tests.
//!
//! | Feature | Adds |
//! |---|---|
//! | `cli` (default) | The `idemlab` program, and both of the next |
//! | `live` | The live harness |
//! | `real-postgres` | A private, real Postgres inside the simulation, for SQL of your own |

#[cfg(feature = "cli")]
pub mod cli;
pub mod testing;

#[cfg(feature = "live")]
pub mod discover;
pub mod search;

#[cfg(feature = "live")]
pub mod live;
#[cfg(feature = "cli")]
pub mod service;
pub mod simulated;

pub mod mutants;

pub mod driver;
pub mod report;
pub mod subject;

pub mod faults;
pub mod judge;

pub mod scenario;

pub mod history;

#[cfg(feature = "real-postgres")]
pub mod databases;
pub mod profile;
pub mod wire;

pub mod source;
pub mod terms;
