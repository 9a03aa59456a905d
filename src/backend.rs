//! What every database backend uses, whatever its driver.

use std::time::Duration;

use crate::BoxError;

/// The table, key prefix and channel unless others are set.
pub(crate) const DEFAULT_NAME: &str = "idempotency_keys";

/// Gives `work` a deadline. `what` names it in the error.
pub(crate) async fn within<T>(
    deadline: Duration,
    what: &str,
    work: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, BoxError> {
    let outcome = tokio::time::timeout(deadline, work).await;
    outcome.map_err(|_| BoxError::from(format!("{what} took over {deadline:?}")))?
}

/// Whole milliseconds, capped at a thousand years so that no server's clock arithmetic overflows.
pub(crate) fn millis(duration: Duration) -> i64 {
    const CAP: i64 = 1000 * 365 * 24 * 60 * 60 * 1000;
    i64::try_from(duration.as_millis()).map_or(CAP, |millis| millis.min(CAP))
}
