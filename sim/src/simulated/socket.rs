//! A server's sockets, with what turmoil lacks: freezing, resets, and an orderly death.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use turmoil::net::TcpStream;

/// All the sockets of one host.
#[derive(Default)]
pub struct Sockets(Mutex<State>);

#[derive(Default)]
struct State {
    is_frozen: bool,
    sleepers: Vec<Waker>,
    opened: u64,
    open: u64,
    /// Dropped while frozen, by order of opening. The order in which a dying runtime drops its
    /// tasks differs from process to process, and must not decide the order of the FINs.
    parked: BTreeMap<u64, TcpStream>,
    reset_ports: BTreeSet<u16>,
}

impl Sockets {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn adopt(self: &Arc<Self>, stream: TcpStream) -> Socket {
        let mut state = self.state();
        state.opened += 1;
        state.open += 1;
        Socket { stream: Some(stream), number: state.opened, sockets: self.clone() }
    }

    pub fn open(&self) -> u64 {
        self.state().open
    }

    /// From now on no byte and no close gets in or out.
    pub fn freeze(&self) {
        self.state().is_frozen = true;
    }

    /// Must be called on the host itself, since it closes sockets.
    pub fn thaw(&self) {
        let mut state = self.state();
        state.is_frozen = false;
        state.parked.clear();
        state.sleepers.drain(..).for_each(Waker::wake);
    }

    pub fn poll_thawed(&self, context: &Context<'_>) -> Poll<()> {
        let mut state = self.state();
        if !state.is_frozen {
            return Poll::Ready(());
        }
        state.sleepers.push(context.waker().clone());
        Poll::Pending
    }

    pub async fn thawed(&self) {
        std::future::poll_fn(|context| self.poll_thawed(context)).await;
    }

    /// Makes the end of the connection from `port` read as a reset.
    pub fn reset(&self, port: u16) {
        self.state().reset_ports.insert(port);
    }
}

/// One of a host's sockets.
pub struct Socket {
    /// `None` only while it is dropped.
    stream: Option<TcpStream>,
    number: u64,
    sockets: Arc<Sockets>,
}

impl Socket {
    fn poll_stream(&mut self, context: &Context<'_>) -> Poll<Pin<&mut TcpStream>> {
        ready!(self.sockets.poll_thawed(context));
        Poll::Ready(Pin::new(self.stream.as_mut().expect("the socket is not being dropped")))
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let mut stream = ready!(self.poll_stream(context));
        ready!(stream.as_mut().poll_read(context, buffer))?;
        let port = stream.local_addr()?.port();
        let is_reset =
            buffer.filled().len() == before && self.sockets.state().reset_ports.remove(&port);
        Poll::Ready(if is_reset { Err(io::ErrorKind::ConnectionReset.into()) } else { Ok(()) })
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_stream(context)).poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_stream(context)).poll_shutdown(context)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let mut state = self.sockets.state();
        state.open -= 1;
        if state.is_frozen {
            state.parked.extend(self.stream.take().map(|stream| (self.number, stream)));
        }
    }
}
