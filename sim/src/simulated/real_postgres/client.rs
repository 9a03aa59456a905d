//! The simulated end of a session. A broken stream is just another way to close.

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::backend::End;
use crate::wire::postgres::{Backend, FrontendFrame, FrontendSplitter, Report};

const READ_SIZE: usize = 2048;

pub trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for S {}

pub struct Client<S> {
    stream: S,
    splitter: FrontendSplitter,
    input: BytesMut,
}

impl End {
    pub fn silently() -> Self {
        Self::Closed(Bytes::new())
    }

    pub fn fatal(code: &str, message: &str) -> Self {
        Self::Closed(Backend::Error(Report { severity: "FATAL", code, message }).to_bytes())
    }
}

impl<S: Stream> Client<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, splitter: FrontendSplitter::default(), input: BytesMut::new() }
    }

    /// Nothing is lost if this is dropped half way.
    pub async fn next(&mut self) -> Result<FrontendFrame, End> {
        loop {
            let frame = self.splitter.split(&mut self.input);
            if let Some(frame) = frame.map_err(|error| End::fatal("08P01", &error.to_string()))? {
                return Ok(frame);
            }
            self.input.reserve(READ_SIZE);
            if !matches!(self.stream.read_buf(&mut self.input).await, Ok(1..)) {
                return Err(End::silently());
            }
        }
    }

    pub async fn send(&mut self, out: &mut BytesMut) -> Result<(), End> {
        self.stream.write_all_buf(out).await.map_err(|_| End::silently())
    }

    pub async fn close(mut self, last_words: &[u8]) {
        _ = self.stream.write_all(last_words).await;
        _ = self.stream.shutdown().await;
    }
}
