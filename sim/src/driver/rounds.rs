//! A fault with `each_nth`: the scenario is played once for each message that it can act on.

use super::{Driver, World};
use crate::history::{Event, What};

/// Ends a scenario whose subject never runs out of calls, such as one that polls in the background.
const MOST_ROUNDS: u32 = 64;

impl<W: World> Driver<'_, W> {
    /// Gets ready to play the steps again with fresh keys, if such a fault acted in this round.
    pub(super) async fn begin_next_round(&mut self) -> bool {
        let Some(latest) = self.armed.iter().rfind(|armed| armed.plan.each_nth) else {
            return false;
        };
        let is_hit = |event: &Event| matches!(event.what, What::FaultHit { fault, .. } if fault == latest.id);
        let has_hit = self.stage.recorder.read(|events| events.iter().rev().any(is_hit));
        if !has_hit || self.round == MOST_ROUNDS {
            return false;
        }
        self.heal_all().await;
        self.named.clear();
        self.round += 1;
        self.trial = Some(self.round);
        true
    }
}
