//! The harness.
pub mod live;
pub mod wire;
pub mod history;
pub mod judge;
pub mod profile;
pub mod source;
pub mod terms;
