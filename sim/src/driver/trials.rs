//! The `prove` step: plays one wait again and again, with and without its notification.

use std::io;
use std::time::Duration;

use super::{Driver, Played, World, client};
use crate::history::What;
use crate::judge;
use crate::scenario::{Plain, Step};
use crate::terms::{Fault, FaultKind};

/// How long a waiter waits before the try that a trial looks for, and how long its notification is
/// then held back. Short trials are quick. After each pair that shows no wake they get longer, which
/// gives a polling waiter longer gaps, and the difference more room above a busy machine's noise.
const PACES: [(Duration, Duration); 4] = [
    (Duration::ZERO, Duration::from_millis(100)),
    (Duration::from_millis(60), Duration::from_millis(200)),
    (Duration::from_millis(160), Duration::from_millis(400)),
    (Duration::from_millis(500), Duration::from_millis(400)),
];
/// Time for the rest of a poll that takes several statements, so that the ending comes after it.
const REST_OF_A_POLL: Duration = Duration::from_millis(5);
/// Trials that an allowance waives do not count, so this bounds a step whose trials all are.
const MOST_PLAYED: u32 = 200;

impl<W: World> Driver<'_, W> {
    /// Plays `steps` in pairs of trials until the judge has seen enough. `step` counts from 1.
    pub(super) async fn prove(
        &mut self,
        step: usize,
        waiter: &str,
        steps: &[Step],
    ) -> io::Result<Played> {
        let named = self.named.clone();
        let mut played = Played::AsWritten;
        let mut pace = PACES[0];
        'pairs: for pair in 0..MOST_PLAYED {
            // The order must be one that the subject cannot foresee, and the same for one seed.
            let coin = client::identity(self.key_suffix, &pair.to_string())[0].is_multiple_of(2);
            for is_held in [coin, !coin] {
                self.trials += 1;
                self.trial = Some(self.trials);
                played = self.play_trial(step, waiter, steps, pace, is_held).await?;
                if !matches!(played, Played::AsWritten) {
                    break 'pairs;
                }
            }
            let evidence = self.stage.recorder.read(|events| judge::evidence(self.setup, events));
            if evidence.is_enough {
                break;
            }
            pace = PACES[evidence.unclear.min(PACES.len() - 1)];
        }
        (self.named, self.trial) = (named, None);
        Ok(played)
    }

    async fn play_trial(
        &mut self,
        step: usize,
        waiter: &str,
        steps: &[Step],
        (wait, hold): (Duration, Duration),
        is_held: bool,
    ) -> io::Result<Played> {
        steps.iter().filter_map(Step::introduces).for_each(|name| _ = self.named.remove(name));
        let holding = Fault { by: Some(hold), ..Fault::new(FaultKind::DelayNotifications) };
        let mut held_by = None;
        let mut played = Played::AsWritten;
        for next in steps {
            let is_a_try = matches!(next, Step::Plain(Plain::Tried(_)));
            if is_a_try {
                tokio::time::sleep(wait).await;
            }
            if is_held && held_by.is_none() && matches!(next, Step::Finish(_)) {
                held_by = Some(self.stage.faults.arm(holding.clone(), None));
            }
            played = self.step(next).await?;
            if !matches!(played, Played::AsWritten) {
                break;
            }
            if is_a_try {
                tokio::time::sleep(REST_OF_A_POLL).await;
            }
        }
        if matches!(played, Played::AsWritten) {
            played = self.answered(waiter).await;
        }
        if let Some(fault) = held_by {
            self.stage.faults.heal(fault);
            self.ended(fault).await;
        }
        let waiters = self.named.get(waiter).cloned().unwrap_or_default();
        self.stage.recorder.record(What::Trial { step, waiters, held_by });
        Ok(played)
    }
}
