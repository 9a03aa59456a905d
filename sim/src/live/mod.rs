//! The live world: real databases, and subjects as real processes.
//!
//! Every fleet has a thread, proxies and a share of the databases to itself, so that many can play
//! at once. Unix only.

mod backing;
mod campaign;
mod census;
mod clock;
mod confirm;
mod contract;
mod error;
mod first_check;
mod fleet;
mod handler;
mod lab;
mod measure;
mod process;
mod reaper;
mod resources;
mod serve;
mod skew;
mod soak;
mod sockets;
mod starts;
mod watchdog;
mod world;

pub use backing::{Origin, without_password};
pub use campaign::{Campaign, Case, Search};
pub use error::LiveError;
pub use lab::{Lab, LabOptions};
pub use measure::Measurement;
pub use serve::serve;

pub use crate::databases;
