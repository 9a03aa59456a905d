//! When a waiter polls: 50, 150, 350, 750 and 1550 ms after its first try, then every second.

use std::time::Duration;

use tokio::time::Instant;

const FIRST_GAP: Duration = Duration::from_millis(50);
const LONGEST_GAP: Duration = Duration::from_secs(1);

/// Its points are fixed by the first try, so late timers and slow replies do not add up.
pub(super) struct Schedule {
    due: Instant,
    gap: Duration,
}

impl Schedule {
    pub fn after_first_try(sent: Instant) -> Self {
        Self { due: sent + FIRST_GAP, gap: FIRST_GAP }
    }

    pub fn due(&self) -> Instant {
        self.due
    }

    /// A try stands for every point up to the time it was sent, so a pause causes no burst.
    pub fn tried(&mut self, sent: Instant) {
        while self.due <= sent {
            self.gap = (self.gap * 2).min(LONGEST_GAP);
            self.due += self.gap;
        }
    }
}
