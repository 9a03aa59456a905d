//! The simulated world.

pub mod postgres;
mod switchboard;
pub mod valkey;
