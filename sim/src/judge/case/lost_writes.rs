//! Which writes a failover can have lost.

use super::Case;
use crate::judge::allowance::{Allowance, Kind};
use crate::judge::time::{Span, instant, span};
use crate::terms::{FaultKind, ServerId};

impl Case<'_> {
    /// The allowance for a write that reached the store within `window` to be undone. It starts
    /// with the failover: until then the write stands.
    pub fn lost_write(&self, server: ServerId, window: Span) -> Option<Allowance> {
        let losses = self.facts.faults.iter().filter(|fault| {
            fault.plan.kind == FaultKind::LoseWrites
                && fault.is_on_store(self.setup.pair)
                && fault.began.is_some_and(|began| span(began.at, fault.ended).meets(window))
        });
        let first = losses.map(|fault| fault.ended).min()?;
        self.allowed(server).find(&[Kind::LostWrites], instant(first))
    }
}
