//! One store call: a few tries under one token, all within one deadline.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, timeout_at};

use super::Engine;
use crate::{BoxFuture, StoreError};

/// The pause before each retry, in milliseconds.
#[derive(Clone, Copy)]
pub(super) struct Retries(&'static [u64]);

impl Retries {
    /// Enough to get past a dead connection. A refused request can safely be sent again.
    pub const BRIEF: Self = Self(&[0, 50, 200]);
    /// Enough to outlast a quick restart, since a response that is not stored means a second run.
    pub const PATIENT: Self = Self(&[0, 50, 200, 500, 1000, 1000, 1000, 1000]);
}

pub(super) struct Called<T> {
    pub result: Result<T, StoreError>,
    /// Whether a try that gave no answer may have taken effect.
    pub in_doubt: bool,
}

impl Engine {
    pub(super) async fn call<'a, T>(
        &self,
        retries: Retries,
        try_once: impl Fn() -> BoxFuture<'a, Result<T, StoreError>>,
    ) -> Called<T> {
        let deadline = Instant::now() + self.store_deadline;
        let mut pauses = retries.0.iter().copied().map(Duration::from_millis);
        let mut in_doubt = false;
        loop {
            let caught = AssertUnwindSafe(async { try_once().await }).catch_unwind();
            let error = match timeout_at(deadline, caught).await {
                Ok(Ok(Ok(answer))) => return Called { result: Ok(answer), in_doubt },
                Ok(Ok(Err(error))) => error,
                Ok(Err(_)) => StoreError::unknown("the store panicked"),
                Err(_) => StoreError::unknown(format!(
                    "the store gave no answer within {:?}",
                    self.store_deadline
                )),
            };
            in_doubt |= error.is_unknown();
            let Some(pause) = pauses
                .next()
                .filter(|pause| error.is_retryable() && Instant::now() + *pause < deadline)
            else {
                return Called { result: Err(error), in_doubt };
            };
            tracing::debug!(%error, ?pause, "retrying a store call");
            if !pause.is_zero() {
                sleep(pause).await;
            }
        }
    }
}
