//! The live world: real databases and real processes.

pub mod databases;
