//! A protocol that the proxy does not know, or cannot read for TLS. Whatever bytes arrive together
//! count as one message, and nothing is known of calls, their replies or their keys.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};

use super::{Conditions, Dialect, Effects, Frame, Meaning, Quoted, Request, Role};
use crate::faults::keys::Keys;
use crate::history::About;
use crate::wire::WireError;

#[derive(Default)]
pub struct Plain {
    /// Read from the server, and not yet forwarded.
    kept: VecDeque<BytesMut>,
    unwritten: BytesMut,
}

impl Dialect for Plain {
    fn read_request(
        &mut self,
        buffer: &mut BytesMut,
        _: &mut Keys,
    ) -> Result<Option<Request>, WireError> {
        if buffer.is_empty() {
            return Ok(None);
        }
        self.kept.push_back(buffer.split());
        Ok(Some(Request { role: Role::Unknown, ..Request::default() }))
    }

    fn forward(&mut self, _: Conditions) {
        self.unwritten.unsplit(self.kept.pop_front().expect("it was read first"));
    }

    fn write(&mut self, out: &mut BytesMut) -> Option<About> {
        out.unsplit(self.unwritten.split());
        None
    }

    fn has_more_to_write(&self) -> bool {
        !self.unwritten.is_empty()
    }

    fn read_frame(
        &mut self,
        buffer: &mut BytesMut,
        _: &mut Keys,
    ) -> Result<Option<Frame>, WireError> {
        let bytes = buffer.split().freeze();
        let frame = Frame { bytes, meaning: Meaning::Unknown, effects: Effects::default() };
        Ok(Some(frame).filter(|frame| !frame.bytes.is_empty()))
    }

    fn quote_reply(&self, _: &Bytes) -> Option<Quoted> {
        None
    }

    fn notification(&self, _: &str) -> Bytes {
        unreachable!("it never listens")
    }

    fn termination(&self) -> Bytes {
        Bytes::new()
    }

    fn is_listening(&self) -> bool {
        false
    }
}
