//! The live world: real databases, and subjects as real processes.
//!
//! Every run has a thread, a fleet, proxies and a share of the databases to itself, so that many
//! can be played at once. Unix only.

mod backing;
mod campaign;
mod confirm;
mod contract;
mod error;
mod first_check;
mod handler;
mod lab;
mod measure;
mod process;
mod reaper;
mod resources;
mod serve;
mod soak;
mod sockets;
mod watchdog;
mod world;

pub use backing::{Origin, without_password};
pub use campaign::{Campaign, Case};
pub use error::LiveError;
pub use lab::{Lab, LabOptions, Played};
pub use measure::Measurement;
pub use serve::serve;

pub use crate::databases;
