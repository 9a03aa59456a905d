//! What a handler and the layer share: who is to end the attempt, and how.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::Response;

use super::IdempotencyLayer;
use crate::{Attempt, Identity, lock};

/// An extension on each request that runs under a key.
///
/// Most handlers ignore it. One whose work is a Postgres transaction calls
/// [`exactly_once`](Self::exactly_once), to commit the response with the work.
#[derive(Clone)]
pub struct CurrentAttempt {
    pub(super) identity: Identity,
    pub(super) layer: Arc<IdempotencyLayer>,
    pub(super) state: Arc<Mutex<State>>,
}

// The options are never changed, and the state only under its lock.
impl UnwindSafe for CurrentAttempt {}
impl RefUnwindSafe for CurrentAttempt {}

#[derive(Default)]
pub(super) enum State {
    /// The layer will end the attempt, by its policy.
    Running(Attempt),
    /// All the work is in a transaction that has not committed. There is no attempt while a commit
    /// has it, or once one has failed and seen to the key.
    Uncommitted(Option<Attempt>),
    /// This response was committed with the work.
    Committed(Response<Bytes>),
    /// The handler took the attempt, or has returned.
    #[default]
    Taken,
}

impl CurrentAttempt {
    pub(super) fn new(layer: Arc<IdempotencyLayer>, attempt: Attempt) -> Self {
        let identity = attempt.identity();
        Self { identity, layer, state: Arc::new(Mutex::new(State::Running(attempt))) }
    }

    /// Makes the caller responsible for ending the attempt: the layer passes the handler's response
    /// on and stores nothing, and an early return holds the key until its lease ends. For work in a
    /// transaction, prefer [`exactly_once`](Self::exactly_once).
    ///
    /// Gives `None` if either was called before, or the handler has already returned.
    pub fn take(&self) -> Option<Attempt> {
        let mut state = lock(&self.state);
        match std::mem::take(&mut *state) {
            State::Running(attempt) => Some(attempt),
            other => {
                *state = other;
                None
            }
        }
    }

    /// Called when the handler is over, so that a clone which it left somewhere can do nothing.
    pub(super) fn finish(&self) -> State {
        std::mem::take(&mut lock(&self.state))
    }
}

impl fmt::Debug for CurrentAttempt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("CurrentAttempt");
        fields.field("identity", &self.identity).finish_non_exhaustive()
    }
}
