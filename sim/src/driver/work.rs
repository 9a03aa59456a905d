//! The end of a run in which work is committed with its record: what is stored, and what was done.

use std::collections::BTreeMap;
use std::io;

use super::{Driver, World};
use crate::history::What;
use crate::scenario::Send;

/// Well within what the subject contract asks a server to take.
const AT_ONCE: usize = 16;

impl<W: World> Driver<'_, W> {
    /// Sends each key's last request that ran once more, which shows whether its response is
    /// stored, and then reads the table of work.
    pub(super) async fn audit_work(&mut self) -> io::Result<()> {
        let last_runs = self.stage.recorder.read(|events| {
            BTreeMap::from_iter(events.iter().filter_map(|event| {
                let What::RunStarted { request, .. } = event.what else { return None };
                let sent = self.sent.get(&request)?;
                Some((sent.identity?, (request, sent.again.clone()?)))
            }))
        });
        let mut repeats = Vec::from_iter(last_runs.into_values());
        repeats.sort_by_key(|(request, _)| *request);
        for repeats in repeats.chunks(AT_ONCE) {
            for ((_, send), server) in repeats.iter().zip(self.servers().cycle()) {
                self.send(&Send { to: Some(server), ..send.clone() });
            }
            self.drain_clients(self.patience()).await;
        }
        let mut requests = self.world.committed_work().await?;
        // A live server has also been warmed up, by requests that are in no history.
        requests.retain(|&request| self.stage.gate.knows(request));
        self.stage.recorder.record(What::WorkCommitted { requests });
        Ok(())
    }
}

/// What a client that repeats the request called `name` would send.
pub(super) fn repetition(send: &Send, name: &str) -> Send {
    let name = format!("{name}-again");
    Send {
        name,
        copies: None,
        takes: None,
        status: None,
        answer: None,
        hangs_up: None,
        streams_for: None,
        uploads_for: None,
        breaks_off: false,
        ..send.clone()
    }
}
