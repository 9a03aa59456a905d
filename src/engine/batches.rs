//! Sends calls to the store together, and gives each caller its own answer.

use std::sync::Arc;

use super::Engine;
use super::admission::Queued;
use super::calls::Tried;
use super::queueing::{Slot, Turn};
use crate::{Claim, ClaimCall, StoreError, UpdateCall, lock};

/// Ends the wait for the callers of a batch on a server where calls never stop coming.
const MAX_YIELDS: usize = 16;

/// A call that may travel with others.
pub(super) enum Call {
    Claim(ClaimCall),
    Update(UpdateCall),
}

pub(super) enum Answer {
    Claim(Claim),
    Held(bool),
}

impl Call {
    /// Claims and updates go apart, as a full store refuses only claims. So do two calls on one key,
    /// as one statement cannot see its own writes.
    pub fn may_travel_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Claim(one), Self::Claim(other)) => one.identity != other.identity,
            (Self::Update(one), Self::Update(other)) => one.identity != other.identity,
            _ => false,
        }
    }
}

impl Engine {
    pub(super) async fn send_batch(self: Arc<Self>, mut slot: Slot, mut batch: Vec<Queued>) {
        slot.sends_next = true;
        let Some(deadline) = batch.iter().map(|queued| queued.deadline).min() else { return };
        let (mut claims, mut updates) = (Vec::new(), Vec::new());
        for call in batch.iter_mut().filter_map(|queued| queued.call.take()) {
            match call {
                Call::Claim(claim) => claims.push(claim),
                Call::Update(update) => updates.push(update),
            }
        }
        tracing::trace!(claims = claims.len(), updates = updates.len(), "sending a batch");
        let answers = async {
            let answers = if updates.is_empty() {
                each(self.store.claim_batch(&claims, self.lifetimes).await?, Answer::Claim)
            } else {
                each(self.store.update_batch(&updates, self.lifetimes).await?, Answer::Held)
            };
            if answers.len() != batch.len() {
                return Err(StoreError::unknown("the store did not answer each call of a batch"));
            }
            Ok(answers)
        };
        let Tried { result, began, ended } = self.send(&mut slot, deadline, answers).await;
        let (mut answers, error) = match result {
            Ok(answers) => (answers.into_iter(), None),
            // A permanent error may be one record's, and the calls find out alone whose.
            Err(error) => {
                tracing::debug!(%error, "a batch failed");
                (Vec::new().into_iter(), Some(error).filter(StoreError::is_retryable))
            }
        };
        for Queued { turn, .. } in batch {
            let result = error.clone().map_or_else(|| Ok(answers.next().flatten()), Err);
            _ = turn.send(Turn::Batched(Tried { result, began, ended }));
        }
        self.let_callers_run().await;
    }

    /// The callers of a batch may be back at once with their next calls. The first of those would
    /// find the store idle and go alone, so the slot is kept until the queue stops growing.
    async fn let_callers_run(&self) {
        let mut queued = None;
        for _ in 0..MAX_YIELDS {
            tokio::task::yield_now().await;
            let (_, count) = lock(&self.admission).sizes();
            if queued.replace(count) == Some(count) {
                break;
            }
        }
    }
}

fn each<T>(answers: Vec<Option<T>>, wrap: fn(T) -> Answer) -> Vec<Option<Answer>> {
    answers.into_iter().map(|answer| answer.map(wrap)).collect()
}
