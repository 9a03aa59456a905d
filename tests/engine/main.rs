//! The engine and the layer, over a memory store with scripted faults, on paused time.

mod announcing;
mod batches;
mod claims;
mod crowds;
mod endings;
mod fakes;
mod handlers;
mod json;
mod layer;
mod load;
#[cfg(feature = "metrics")]
mod metrics;
mod nesting;
mod operations;
mod overload;
mod pending;
mod properties;
mod responses;
mod rig;
mod runtimes;
mod sharing;
mod waiting;
mod web;
