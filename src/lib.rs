//! The reference implementation.

pub mod postgres;
