//! What Postgres and Valkey connections have in common: dialling, the task that drives one, TLS,
//! and a connection that many calls share.

mod shared;
#[cfg(feature = "tls")]
pub(crate) mod tls;

use tokio::task::JoinHandle;

use crate::{BoxError, Dialer, Endpoint, Stream};
pub(crate) use shared::{Link, Shared};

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
