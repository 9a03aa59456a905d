//! Finds the boundaries of RESP values. What a scalar holds is not checked here.

use bytes::{Bytes, BytesMut};

use super::token::{self, Token};
use super::{Value, inline};
use crate::wire::{MAX_DEPTH, MAX_FRAME, WireError};

/// Splits one direction of a connection.
///
/// It remembers how far it got, so between calls the buffer may only be added to.
#[derive(Debug)]
pub struct Splitter {
    allows_inline: bool,
    scanned: usize,
    /// How many values each open aggregate still lacks, outermost first.
    lacking: Vec<usize>,
}

impl Splitter {
    /// For what a client sends: arrays, and inline commands.
    pub fn commands() -> Self {
        Self { allows_inline: true, ..Self::replies() }
    }

    /// For what a server sends, in either protocol.
    pub fn replies() -> Self {
        Self { allows_inline: false, scanned: 0, lacking: Vec::new() }
    }

    /// Takes the first frame off `buffer`, or leaves it alone if that frame is not yet whole.
    pub fn split(&mut self, buffer: &mut BytesMut) -> Result<Option<Frame>, WireError> {
        let inline = self.allows_inline && !buffer.starts_with(b"*");
        let length = if inline { token::line_length(buffer)? } else { self.scan(buffer)? };
        Ok(length.map(|length| Frame { inline, raw: buffer.split_to(length).freeze() }))
    }

    fn scan(&mut self, buffer: &[u8]) -> Result<Option<usize>, WireError> {
        while let Some((token, length)) =
            token::read(buffer.get(self.scanned..).unwrap_or_default())?
        {
            self.scanned += length;
            if self.scanned > MAX_FRAME {
                return Err(WireError::TooLong { limit: MAX_FRAME });
            }
            match token {
                Token::Aggregate(..) if self.lacking.len() == MAX_DEPTH => {
                    return Err(WireError::TooDeep);
                }
                Token::Aggregate(_, count @ 1..) => self.lacking.push(count),
                _ => self.count_value(),
            }
            if self.lacking.is_empty() {
                return Ok(Some(std::mem::take(&mut self.scanned)));
            }
        }
        Ok(None)
    }

    /// A value may end its aggregate, which is in turn a value of the next one out.
    fn count_value(&mut self) {
        while let Some(lacking) = self.lacking.pop() {
            if lacking > 1 {
                return self.lacking.push(lacking - 1);
            }
        }
    }
}

/// One whole command, reply or push.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    inline: bool,
    raw: Bytes,
}

impl Frame {
    /// The frame as it was sent.
    pub fn raw(&self) -> &Bytes {
        &self.raw
    }

    /// Reads the frame. Strings share its memory. An inline command reads as an array.
    pub fn value(&self) -> Result<Value, WireError> {
        if self.inline {
            let words = inline::words(&self.raw)?;
            return Ok(Value::Array(words.into_iter().map(Value::Bulk).collect()));
        }
        Value::read(&self.raw, &mut 0)
    }

    /// Reads the frame as a command, name first. Servers do not answer an empty one.
    pub fn arguments(&self) -> Result<Vec<Bytes>, WireError> {
        const NOT_A_COMMAND: WireError = WireError::Malformed("a command is not a list of strings");
        let Value::Array(values) = self.value()? else {
            return Err(NOT_A_COMMAND);
        };
        values
            .into_iter()
            .map(|value| match value {
                Value::Bulk(argument) => Ok(argument),
                _ => Err(NOT_A_COMMAND),
            })
            .collect()
    }
}
