//! The part of an `expect` step that is left to the judge: a status, a number of runs, and times.

use super::{Driver, Played, World};
use crate::history::What;
use crate::scenario::Expect;

impl<W: World> Driver<'_, W> {
    /// Plays step number `step`, and records what it expects of each of its requests.
    pub(super) async fn expect_in_full(&self, step: usize, expect: &Expect) -> Played {
        let Some(expectation) = expect.expectation() else { return self.expect(expect).await };
        let requests = &self.named[&expect.name];
        let stated = expectation.within.max(expectation.after).unwrap_or_default();
        let endings =
            requests.iter().map(|&id| self.ending_within(id, self.patience_for(id) + stated));
        let endings = futures_util::future::join_all(endings).await;
        for &request in requests {
            let is_reference = self.setup.server(self.sent[&request].server).is_reference;
            if is_reference || !expect.reference_only {
                let expectation = Box::new(expectation);
                self.stage.recorder.record(What::Expected { step, request, expectation });
            }
        }
        match endings.contains(&None) {
            true => Played::Stuck(format!("`{}` was never answered", expect.name)),
            false => self.expect(expect).await,
        }
    }
}
