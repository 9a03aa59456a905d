//! Finds the boundaries of Postgres messages. Only a frame's tag and length are checked here.

use bytes::{Bytes, BytesMut};

use super::{Backend, Frontend};
use crate::wire::{MAX_FRAME, WireError};

/// The longest opening message, in bytes. Postgres has the same limit.
pub const MAX_STARTUP: usize = 10_000;

const TAG_AND_LENGTH: usize = 5;
const LENGTH_AND_CODE: usize = 8;

/// Splits what a client sends, from the first byte of its connection.
#[derive(Debug, Default)]
pub struct FrontendSplitter {
    /// Messages have no tag up to and including `Startup`.
    started: bool,
}

impl FrontendSplitter {
    /// Takes the first frame off `buffer`, or leaves it alone if that frame is not yet whole.
    pub fn split(&mut self, buffer: &mut BytesMut) -> Result<Option<FrontendFrame>, WireError> {
        if self.started {
            return Ok(split_tagged(buffer)?.map(|raw| FrontendFrame { tagged: true, raw }));
        }
        let Some(raw) = split_opening(buffer)? else {
            return Ok(None);
        };
        let frame = FrontendFrame { tagged: false, raw };
        self.started =
            !matches!(frame.message(), Ok(Frontend::SslRequest | Frontend::GssEncRequest));
        Ok(Some(frame))
    }
}

/// One whole message from a client.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FrontendFrame {
    tagged: bool,
    raw: Bytes,
}

impl FrontendFrame {
    /// A message with a type byte, from the [`raw`](Self::raw) bytes of one that was split before.
    pub fn tagged(raw: Bytes) -> Self {
        Self { tagged: true, raw }
    }

    /// The type byte, which the messages that open a connection lack.
    pub fn tag(&self) -> Option<u8> {
        self.tagged.then(|| self.raw[0])
    }

    /// The frame as it was sent.
    pub fn raw(&self) -> &Bytes {
        &self.raw
    }

    /// Reads the frame.
    pub fn message(&self) -> Result<Frontend<'_>, WireError> {
        match self.tag() {
            Some(tag) => Frontend::read(tag, &self.raw[TAG_AND_LENGTH..]),
            None => Frontend::read_opening(&self.raw[size_of::<u32>()..]),
        }
    }
}

/// One whole message from a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BackendFrame {
    raw: Bytes,
}

impl BackendFrame {
    /// Takes the first frame off `buffer`, or leaves it alone if that frame is not yet whole.
    pub fn split(buffer: &mut BytesMut) -> Result<Option<Self>, WireError> {
        Ok(split_tagged(buffer)?.map(|raw| Self { raw }))
    }

    /// The type byte.
    pub fn tag(&self) -> u8 {
        self.raw[0]
    }

    /// The frame as it was sent.
    pub fn raw(&self) -> &Bytes {
        &self.raw
    }

    /// Reads the frame.
    pub fn message(&self) -> Result<Backend<'_>, WireError> {
        Backend::read(self.tag(), &self.raw[TAG_AND_LENGTH..])
    }
}

fn split_tagged(buffer: &mut BytesMut) -> Result<Option<Bytes>, WireError> {
    let Some(&[_tag, length @ ..]) = buffer.first_chunk::<TAG_AND_LENGTH>() else {
        return Ok(None);
    };
    let length = (u32::from_be_bytes(length) as usize).saturating_add(1);
    take(buffer, length, TAG_AND_LENGTH, MAX_FRAME)
}

fn split_opening(buffer: &mut BytesMut) -> Result<Option<Bytes>, WireError> {
    let Some(&length) = buffer.first_chunk() else {
        return Ok(None);
    };
    let length = u32::from_be_bytes(length) as usize;
    take(buffer, length, LENGTH_AND_CODE, MAX_STARTUP)
}

fn take(
    buffer: &mut BytesMut,
    length: usize,
    header: usize,
    limit: usize,
) -> Result<Option<Bytes>, WireError> {
    if length < header {
        return Err(WireError::Malformed("a length is less than its own header"));
    }
    if length > limit {
        return Err(WireError::TooLong { limit });
    }
    Ok((buffer.len() >= length).then(|| buffer.split_to(length).freeze()))
}
