//! The engine and the layer, over a memory store with scripted faults, on paused time.

mod announcing;
mod claims;
mod crowds;
mod endings;
mod fakes;
mod handlers;
mod layer;
mod load;
mod operations;
mod overload;
mod pending;
mod properties;
mod rig;
mod runtimes;
mod sharing;
mod waiting;
mod web;
