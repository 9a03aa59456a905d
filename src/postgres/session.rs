//! Starting a session on a stream, and driving it to its end.

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_postgres::tls::TlsConnect;
use tokio_postgres::{AsyncMessage, Client, Config, Connection, Notification};

use super::failure::plain;
use crate::{BoxError, Stream};

/// What a server says unasked. Polling it is what moves the connection's bytes.
pub(super) type Messages = BoxStream<'static, Result<AsyncMessage, tokio_postgres::Error>>;

pub(super) fn messages<S, T>(mut connection: Connection<S, T>) -> Messages
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    T: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    stream::poll_fn(move |context| connection.poll_message(context)).boxed()
}

/// Generic and boxed, because rustc cannot prove a TLS handshake over a `dyn` stream to be `Send`.
pub(super) fn start<S, T>(
    config: &Config,
    stream: S,
    tls: T,
) -> crate::BoxFuture<'_, Result<(Client, Messages), tokio_postgres::Error>>
where
    S: Stream + 'static,
    T: TlsConnect<S, Stream: Send + 'static, Future: Send> + Send + 'static,
{
    Box::pin(async move {
        let (client, connection) = config.connect_raw(stream, tls).await?;
        Ok((client, messages(connection)))
    })
}

/// Drives a connection to its end, and says what that was.
pub(super) async fn pump(mut messages: Messages, heard: impl Fn(&Notification)) -> BoxError {
    loop {
        match messages.next().await {
            Some(Ok(AsyncMessage::Notification(notification))) => heard(&notification),
            Some(Ok(_)) => {}
            Some(Err(error)) => return plain(error),
            None => return "postgres: connection closed".into(),
        }
    }
}
