//! Waits for servers to get over a fault, and asks them whether they serve again.

use std::time::Duration;

use super::{Driver, World};
use crate::history::{Event, What};
use crate::judge;
use crate::scenario::Send;
use crate::terms::ServerId;

/// How often, and how far apart, a server is asked.
const PROBES: u32 = 5;
const FIRST_GAP: Duration = Duration::from_millis(400);
/// How many more may be spent on connections that a fault has closed or left on a demoted node.
const SPARE_PROBES: u32 = 64;

impl<W: World> Driver<'_, W> {
    /// Sends each of `doubtful` a fresh key until it serves one. The last is sent only when its
    /// profile no longer lets it back off.
    pub(super) async fn probe(&mut self, mut doubtful: Vec<ServerId>) {
        let (mut attempt, mut spare) = (1, SPARE_PROBES);
        loop {
            let stale_before = self.stale_connections_used();
            let mut probes = Vec::new();
            for &server in &doubtful {
                let name = (attempt..)
                    .map(|n| format!("probe-{server}-{n}"))
                    .find(|it| !self.named.contains_key(it));
                let name = name.unwrap_or_default();
                self.send(&Send {
                    key: Some(name.clone()),
                    name: name.clone(),
                    to: Some(server),
                    ..Send::default()
                });
                probes.push(self.named[&name][0]);
            }
            let patience = self.store_deadline() + Duration::from_secs(1);
            let answers = probes.iter().map(|&probe| self.ending_within(probe, patience));
            let answers = futures_util::future::join_all(answers).await;
            let is_served = |it: &Option<What>| matches!(it, Some(What::Answered { response, .. }) if response.status < 300);
            let failed = probes.iter().zip(answers).filter(|(_, answer)| !is_served(answer));
            doubtful = failed.map(|(probe, _)| self.sent[probe].server).collect();
            // A pool that lends its connections in turn learns of one stale connection per request.
            if !doubtful.is_empty() && spare > 0 && self.stale_connections_used() > stale_before {
                (attempt, spare) = (attempt.min(PROBES - 1), spare - 1);
                continue;
            }
            if doubtful.is_empty() || attempt == PROBES {
                return;
            }
            let gap = FIRST_GAP * (1 << (attempt - 1));
            let back_off =
                if attempt == PROBES - 1 { self.back_off_left(&doubtful) } else { Duration::ZERO };
            tokio::time::sleep(gap.max(back_off + FIRST_GAP)).await;
            attempt += 1;
        }
    }

    fn stale_connections_used(&self) -> usize {
        let is_one = |event: &&Event| matches!(event.what, What::StaleConnectionUsed { .. });
        self.stage.recorder.read(|events| events.iter().filter(is_one).count())
    }

    /// Waits once, so a fault that is still in force does not hold the step up for good.
    pub(super) async fn recovered(&self, server: ServerId) {
        let recorder = &self.stage.recorder;
        let end = recorder.read(|events| judge::recovery_end(self.setup, events, server));
        tokio::time::sleep((end + FIRST_GAP).saturating_sub(recorder.now())).await;
    }

    fn back_off_left(&self, servers: &[ServerId]) -> Duration {
        let recorder = &self.stage.recorder;
        let end = |&server| recorder.read(|events| judge::back_off_end(self.setup, events, server));
        servers.iter().filter_map(end).max().unwrap_or_default().saturating_sub(recorder.now())
    }
}
