//! What Postgres and Valkey connections have in common: dialling, the task that drives one, TLS,
//! and a connection that many calls share.

mod shared;
#[cfg(feature = "tls")]
pub(crate) mod tls;

use std::time::Duration;

use tokio::task::JoinHandle;

use crate::{BoxError, Dialer, Endpoint, Stream};
pub(crate) use shared::{Link, Shared};

/// The table, key prefix and channel unless others are set.
pub(crate) const DEFAULT_NAME: &str = "idempotency_keys";

/// The task that moves a connection's bytes. Ending it closes the socket at once, where a client
/// that is only dropped would wait for replies that may never come.
pub(crate) struct Driver(JoinHandle<()>);

impl Driver {
    pub fn spawn(connection: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(connection))
    }

    pub fn is_running(&self) -> bool {
        !self.0.is_finished()
    }

    /// Waits for the connection to end by itself.
    #[cfg(feature = "postgres")]
    pub async fn finish(mut self) {
        let _ = (&mut self.0).await;
    }

    pub fn stop(&self) {
        self.0.abort();
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Dials, and names the endpoint if that fails.
pub(crate) async fn dial(
    dialer: &dyn Dialer,
    endpoint: &Endpoint,
) -> Result<Box<dyn Stream>, BoxError> {
    dialer.dial(endpoint).await.map_err(|error| match endpoint {
        Endpoint::Tcp { host, port } => {
            format!("cannot connect to {host} port {port}: {error}").into()
        }
        Endpoint::Unix(path) => format!("cannot connect to {}: {error}", path.display()).into(),
    })
}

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
