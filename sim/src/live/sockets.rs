//! Sockets with no Nagle delay, which would add 40 ms to what is being timed.

use std::io;
use std::net::{IpAddr, Ipv4Addr};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket, TcpStream, ToSocketAddrs};
use tokio::task::JoinSet;

use super::resources;

const BACKLOG: u32 = 1024;

/// Listens on a free port of loopback.
pub(super) fn listen() -> io::Result<TcpListener> {
    listen_on(Ipv4Addr::LOCALHOST.into())
}

/// Listens on a free port of `address`.
pub(super) fn listen_on(address: IpAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.bind((address, 0).into())?;
    socket.listen(BACKLOG)
}

pub(super) async fn accept(listener: &TcpListener) -> io::Result<TcpStream> {
    let (stream, _) = listener.accept().await?;
    // This fails only on a connection that is gone already, as its first read will show.
    let _ = stream.set_nodelay(true);
    Ok(stream)
}

pub(super) async fn dial(address: impl ToSocketAddrs) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await.inspect_err(resources::note)?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Serves each connection in a local task, until accepting fails. A task's panic is passed on, so
/// that a bug in the harness is never taken for a subject's broken connection.
pub(super) async fn serve_each<F: Future + 'static>(
    listener: TcpListener,
    serve: impl Fn(TcpStream) -> F,
) -> io::Error {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = accept(&listener) => match accepted {
                Ok(stream) => _ = connections.spawn_local(serve(stream)),
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => return error,
            },
            Some(ended) = connections.join_next() => if let Err(error) = ended {
                std::panic::resume_unwind(error.into_panic());
            }
        }
    }
}

/// Sends one request, on a connection that ends with it.
pub(super) async fn send(
    stream: TcpStream,
    request: Request<Full<Bytes>>,
) -> hyper::Result<Response<Incoming>> {
    client(stream).await?.send_request(request).await
}

/// An HTTP/1.1 client, whose connection ends when it is dropped.
pub(super) async fn client(stream: TcpStream) -> hyper::Result<SendRequest<Full<Bytes>>> {
    let (sender, connection) = handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender)
}
