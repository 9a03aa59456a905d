//! Whether a try that ran out of time had left the process.
//!
//! The engine gives up on a try by dropping it, so the store cannot answer that question. The
//! built-in stores leave a note on the task instead, which also passes through a store that wraps
//! them. A try with no note counts as sent.

use std::cell::Cell;

use futures_util::FutureExt;

tokio::task_local! {
    static SENT: Cell<Option<bool>>;
}

/// Runs a try, and says whether it may have reached the store.
pub(crate) fn observe<F: Future>(work: F) -> impl Future<Output = (F::Output, bool)> {
    let observed = work.map(|output| (output, SENT.with(Cell::get).unwrap_or(true)));
    SENT.scope(Cell::new(None), observed)
}

/// The try is waiting for a connection. That does not take back what it sent earlier.
#[cfg(any(feature = "postgres", feature = "sqlx", feature = "valkey"))]
pub(crate) fn not_yet() {
    let _ = SENT.try_with(|sent| sent.set(sent.get().or(Some(false))));
}

/// The try is about to write its statement or script.
#[cfg(any(feature = "postgres", feature = "sqlx", feature = "valkey"))]
pub(crate) fn now() {
    let _ = SENT.try_with(|sent| sent.set(Some(true)));
}
