//! A raw connection to a real or a simulated server.

use bytes::BytesMut;
use idemlab::live::databases::Database;
use idemlab::wire::WireError;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::net::TcpStream;

trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for S {}

pub struct Link {
    stream: Box<dyn Stream>,
    received: BytesMut,
}

impl Link {
    pub async fn real(database: &Database) -> Self {
        let stream = TcpStream::connect(database.address()).await.unwrap();
        stream.set_nodelay(true).unwrap();
        Self { stream: Box::new(stream), received: BytesMut::new() }
    }

    pub fn simulated(serve: impl AsyncFnOnce(DuplexStream) + 'static) -> Self {
        let (near, far) = tokio::io::duplex(1 << 20);
        tokio::task::spawn_local(async { serve(far).await });
        Self { stream: Box::new(near), received: BytesMut::new() }
    }

    /// A closed connection shows when it is next read.
    pub async fn send(&mut self, bytes: &[u8]) {
        _ = self.stream.write_all(bytes).await;
    }

    /// The next frame, or `None` once the server has closed.
    pub async fn receive<Frame>(
        &mut self,
        mut split: impl FnMut(&mut BytesMut) -> Result<Option<Frame>, WireError>,
    ) -> Option<Frame> {
        loop {
            if let Some(frame) = split(&mut self.received).unwrap() {
                return Some(frame);
            }
            self.stream.read_buf(&mut self.received).await.ok().filter(|&count| count > 0)?;
        }
    }
}
