//! Checks a running service from the outside, with no contract server.
//!
//! The harness is neither the handler nor the network to the store here, so there is no history for
//! the judge. `plan` fixes every request before the first is sent, `play` sends them, and `judge`
//! holds the answers to the part of each rule that a client can see.

mod client;
mod judge;
mod plan;
mod play;
mod profile;
mod report;
mod runs;
mod secrets;

pub use plan::{Check, Plan};
pub use profile::ServiceProfile;
pub use report::ServiceReport;

/// Sends the requests of `plan`, and judges the answers. An error means that nothing could be checked.
pub fn check(plan: &Plan<'_>) -> Result<ServiceReport, String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| format!("the harness could not do its part: {error}"))?;
    let transcript = runtime.block_on(play::play(plan))?;
    Ok(ServiceReport::new(plan, &transcript))
}
