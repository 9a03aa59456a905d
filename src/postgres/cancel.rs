//! Cancelling a statement that was given up on.
//!
//! Closing its connection is not enough: a backend that waits for a lock does not notice, keeps its
//! place among the server's connections, and runs the statement when it gets the lock.

use std::time::Duration;

use tokio::time::timeout;
use tokio_postgres::tls::TlsConnect;
use tokio_postgres::{CancelToken, Client, NoTls};

use super::Address;
use super::failure::plain;
use crate::backend::within;
use crate::engine::spawn_if_possible;
use crate::link::Link;
use crate::{BoxError, BoxFuture, Stream};

const SEND_DEADLINE: Duration = Duration::from_secs(2);

/// How long the connection stays open for the statement to fail. A pooler passes on a cancel
/// request only for a client that is still there.
const GRACE: Duration = Duration::from_millis(250);

/// For a connection of ours, to the address's host of this number.
pub(super) async fn and_close(address: &Address, host: usize, link: Link<Client>) {
    let Link { client, driver } = link;
    let token = client.cancel_token();
    // With no client left, the connection ends after its last reply.
    drop(client);
    if is_sent(address.cancel(host, token)).await {
        let _ = timeout(GRACE, driver.finish()).await;
    }
}

/// For a connection of ours that is closed at once. Forget this when the reply has come.
pub(super) struct OnDrop<'a> {
    pub address: &'a Address,
    pub host: usize,
    pub client: &'a Client,
}

impl Drop for OnDrop<'_> {
    fn drop(&mut self) {
        let (address, host, token) = (self.address.clone(), self.host, self.client.cancel_token());
        spawn_if_possible(async move { is_sent(address.cancel(host, token)).await });
    }
}

/// For a connection of the caller's, whose TLS settings we do not have.
pub(super) fn in_background(token: CancelToken) {
    spawn_if_possible(is_sent(async move {
        let sent = token.cancel_query(NoTls).await;
        #[cfg(feature = "tls")]
        if sent.is_err() {
            let settings = (*crate::link::tls::system()).clone();
            let tls = tokio_postgres_rustls::MakeRustlsConnect::new(settings);
            return token.cancel_query(tls).await.map_err(plain);
        }
        sent.map_err(plain)
    }));
}

async fn is_sent(request: impl Future<Output = Result<(), BoxError>>) -> bool {
    let sent = within(SEND_DEADLINE, "the cancel request", request).await;
    sent.inspect_err(|error| tracing::debug!(%error, "cannot cancel a statement")).is_ok()
}

/// Generic and boxed, for the same reason as [`start`](super::session::start).
pub(super) fn send<S, T>(
    token: CancelToken,
    stream: S,
    tls: T,
) -> BoxFuture<'static, Result<(), BoxError>>
where
    S: Stream + 'static,
    T: TlsConnect<S, Stream: Send + 'static, Future: Send> + Send + 'static,
{
    Box::pin(async move { token.cancel_query_raw(stream, tls).await.map_err(plain) })
}
