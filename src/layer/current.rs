//! The way for a handler to end its own attempt.

use std::sync::{Arc, Mutex};

use crate::{Attempt, Identity, lock};

/// An extension on each request that runs under a key.
///
/// Most handlers ignore it. One that completes inside its own database transaction takes the
/// attempt, and the layer then passes its response on and stores nothing.
#[derive(Debug, Clone)]
pub struct CurrentAttempt {
    pub(super) identity: Identity,
    attempt: Arc<Mutex<Option<Attempt>>>,
}

impl CurrentAttempt {
    pub(super) fn new(attempt: Attempt) -> Self {
        Self { identity: attempt.identity(), attempt: Arc::new(Mutex::new(Some(attempt))) }
    }

    /// Makes the caller responsible for ending the attempt. Gives `None` if it was taken before, or
    /// the handler has already returned.
    pub fn take(&self) -> Option<Attempt> {
        lock(&self.attempt).take()
    }
}
