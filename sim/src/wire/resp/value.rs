//! RESP values, read from frames and written in either protocol.
//!
//! Attributes are skipped. RESP2's two nulls both read as [`Value::Null`], which is written as
//! the null string. To pass a value on unchanged, forward its frame.

use std::fmt::Write;

use bytes::{BufMut, Bytes, BytesMut};

use super::token::{self, Token};
use crate::wire::WireError;

/// The version that a connection speaks. It is RESP2 until `HELLO 3`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    /// Strings, integers and arrays.
    #[default]
    Resp2,
    /// Adds maps, pushes and more.
    Resp3,
}

/// A command, a reply, a push or a part of one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    Null,
    /// A status such as `OK`.
    Simple(Bytes),
    /// An error, whose first word is its code.
    Error(Bytes),
    /// An integer.
    Integer(i64),
    /// Any bytes.
    Bulk(Bytes),
    /// A list.
    Array(Vec<Value>),
    /// An integer in RESP2.
    Boolean(bool),
    /// A floating-point number, as written. A string in RESP2.
    Double(Bytes),
    /// A long integer, as written. A string in RESP2.
    BigNumber(Bytes),
    /// Text after its format, such as `txt:`. A string without the format in RESP2.
    Verbatim(Bytes),
    /// A flat array in RESP2.
    Map(Vec<(Value, Value)>),
    /// An array in RESP2.
    Set(Vec<Value>),
    /// Sent unasked, or to confirm a subscription. An array in RESP2.
    Push(Vec<Value>),
}

impl Value {
    /// The status `OK`.
    pub const OK: Self = Self::Simple(Bytes::from_static(b"OK"));

    /// A bulk string.
    pub fn bulk(bytes: impl Into<Bytes>) -> Self {
        Self::Bulk(bytes.into())
    }

    /// An error, such as `ERR syntax error`.
    pub fn error(message: impl Into<Bytes>) -> Self {
        Self::Error(message.into())
    }

    /// The content of a bulk or simple string.
    pub fn as_bytes(&self) -> Option<&Bytes> {
        match self {
            Self::Bulk(bytes) | Self::Simple(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The items of an array, set or push.
    pub fn as_items(&self) -> Option<&[Self]> {
        match self {
            Self::Array(items) | Self::Set(items) | Self::Push(items) => Some(items),
            _ => None,
        }
    }

    /// Reads the value at `offset`, and moves past it. The splitter has bounded the recursion.
    pub(super) fn read(frame: &Bytes, offset: &mut usize) -> Result<Self, WireError> {
        const ENDS_EARLY: WireError = WireError::Malformed("a value ends early");
        let (token, length) = token::read(&frame[*offset..])?.ok_or(ENDS_EARLY)?;
        *offset += length;
        match token {
            Token::Null => Ok(Self::Null),
            Token::Scalar(kind, content) => Self::scalar(kind, frame.slice_ref(content)),
            Token::Aggregate(kind, count) => {
                let mut items = Vec::with_capacity(count);
                for _ in 0..count {
                    items.push(Self::read(frame, offset)?);
                }
                Ok(match kind {
                    b'~' => Self::Set(items),
                    b'>' => Self::Push(items),
                    b'%' => Self::Map(pairs(items)),
                    b'|' => items.pop().ok_or(ENDS_EARLY)?,
                    _ => Self::Array(items),
                })
            }
        }
    }

    fn scalar(kind: u8, content: Bytes) -> Result<Self, WireError> {
        Ok(match (kind, &content[..]) {
            (b'+', _) => Self::Simple(content),
            (b'-' | b'!', _) => Self::Error(content),
            (b':', digits) => Self::Integer(token::number(digits)?),
            (b'#', b"t") => Self::Boolean(true),
            (b'#', b"f") => Self::Boolean(false),
            (b'#', _) => return Err(WireError::Malformed("a boolean is neither t nor f")),
            (b',', _) => Self::Double(content),
            (b'(', _) => Self::BigNumber(content),
            (b'=', _) => Self::Verbatim(content),
            _ => Self::Bulk(content),
        })
    }

    /// The value as one frame.
    pub fn to_bytes(&self, protocol: Protocol) -> Bytes {
        let mut out = BytesMut::new();
        self.encode(protocol, &mut out);
        out.freeze()
    }

    /// Appends the value to `out` as one frame. Line breaks in a status or error become spaces.
    pub fn encode(&self, protocol: Protocol, out: &mut BytesMut) {
        let resp3 = protocol == Protocol::Resp3;
        match self {
            Self::Null if resp3 => out.put_slice(b"_\r\n"),
            Self::Null => out.put_slice(b"$-1\r\n"),
            Self::Simple(text) => put_line(out, b'+', text),
            Self::Error(text) => put_line(out, b'-', text),
            Self::Integer(number) => put_number(out, b':', *number),
            Self::Boolean(truth) if resp3 => put_line(out, b'#', if *truth { b"t" } else { b"f" }),
            Self::Boolean(truth) => put_number(out, b':', i64::from(*truth)),
            Self::Double(text) if resp3 => put_line(out, b',', text),
            Self::BigNumber(text) if resp3 => put_line(out, b'(', text),
            Self::Verbatim(text) if resp3 => put_blob(out, b'=', text),
            Self::Verbatim(text) => put_blob(out, b'$', text.get(4..).unwrap_or_default()),
            Self::Bulk(text) | Self::Double(text) | Self::BigNumber(text) => {
                put_blob(out, b'$', text);
            }
            Self::Set(items) if resp3 => put_items(out, b'~', items, protocol),
            Self::Push(items) if resp3 => put_items(out, b'>', items, protocol),
            Self::Array(items) | Self::Set(items) | Self::Push(items) => {
                put_items(out, b'*', items, protocol);
            }
            Self::Map(pairs) => {
                let (kind, per_pair) = if resp3 { (b'%', 1) } else { (b'*', 2) };
                put_number(out, kind, per_pair * pairs.len() as i64);
                for (key, value) in pairs {
                    key.encode(protocol, out);
                    value.encode(protocol, out);
                }
            }
        }
    }
}

fn pairs(items: Vec<Value>) -> Vec<(Value, Value)> {
    let mut items = items.into_iter();
    std::iter::from_fn(|| items.next().zip(items.next())).collect()
}

fn put_line(out: &mut BytesMut, kind: u8, text: &[u8]) {
    out.put_u8(kind);
    out.extend(text.iter().map(|&byte| match byte {
        b'\r' | b'\n' => b' ',
        other => other,
    }));
    out.put_slice(b"\r\n");
}

fn put_number(out: &mut BytesMut, kind: u8, number: i64) {
    out.put_u8(kind);
    // Writing to memory cannot fail.
    _ = write!(out, "{number}\r\n");
}

fn put_blob(out: &mut BytesMut, kind: u8, blob: &[u8]) {
    put_number(out, kind, blob.len() as i64);
    out.put_slice(blob);
    out.put_slice(b"\r\n");
}

fn put_items(out: &mut BytesMut, kind: u8, items: &[Value], protocol: Protocol) {
    put_number(out, kind, items.len() as i64);
    for item in items {
        item.encode(protocol, out);
    }
}
