//! A bare Valkey connection, which takes any command.

use std::io;

use bytes::{Bytes, BytesMut};
use idemkeys::{BoxError, Stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Backends;
use crate::wire::resp::{Protocol, Splitter, Value};

pub(crate) struct Line {
    stream: Box<dyn Stream>,
    splitter: Splitter,
    buffer: BytesMut,
}

impl Line {
    pub async fn open(backends: &Backends) -> Result<Self, BoxError> {
        let stream = backends.dial(&backends.config.valkey_url, 6379).await?;
        Ok(Self { stream, splitter: Splitter::replies(), buffer: BytesMut::new() })
    }

    pub async fn send(&mut self, command: &[&[u8]]) -> io::Result<()> {
        let words = command.iter().map(|word| Value::bulk(Bytes::copy_from_slice(word)));
        self.stream.write_all(&Value::Array(words.collect()).to_bytes(Protocol::Resp2)).await
    }

    /// The next value from the server. Nothing is lost if the future is dropped.
    pub async fn receive(&mut self) -> io::Result<Value> {
        loop {
            match self.splitter.split(&mut self.buffer)?.map(|frame| frame.value()).transpose()? {
                Some(Value::Error(message)) => {
                    return Err(io::Error::other(String::from_utf8_lossy(&message)));
                }
                Some(value) => return Ok(value),
                None if self.stream.read_buf(&mut self.buffer).await? == 0 => {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                None => {}
            }
        }
    }
}
