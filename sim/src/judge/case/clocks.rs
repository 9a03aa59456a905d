//! What wrong clocks do to the times in a record.

use super::Facts;
use crate::history::Setup;
use crate::judge::time::{Time, micros};
use crate::terms::Site;

/// How far a lease or a lifetime may be off because of skew. That is nothing, unless a profile says
/// that its subject goes by the servers' clocks. The server that writes a time and the one that
/// reads it can be off in opposite directions, so the skews add up.
pub(super) fn margin(facts: &Facts<'_>, setup: &Setup) -> Time {
    if setup.servers.iter().all(|server| server.behaviour.max_clock_skew.is_none()) {
        return 0;
    }
    let skews = facts.faults.iter().filter(|fault| fault.plan.kind.site() == Site::Clock);
    skews.map(|fault| micros(fault.plan.delay())).sum()
}
