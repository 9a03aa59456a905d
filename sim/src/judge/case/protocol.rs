//! The protocol's key syntax and hashes, written apart from the engine's so that each checks the other.

use sha2::{Digest, Sha256};

use crate::history::{Octets, Request};
use crate::profile::KeySyntax;

pub(in crate::judge) const MAX_KEY_LENGTH: usize = 255;

/// What a request's `Idempotency-Key` headers amount to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::judge) enum Key {
    Absent,
    Valid(Vec<u8>),
    /// With what is wrong with it.
    Malformed(&'static str),
}

impl Key {
    pub fn read(headers: &[Octets], syntax: KeySyntax) -> Self {
        if headers.is_empty() {
            return Self::Absent;
        }
        // HTTP itself drops the white space around a value.
        let values: Vec<&[u8]> = headers.iter().map(|value| value.trim_ascii()).collect();
        let value = values.join(&b", "[..]);
        match syntax {
            KeySyntax::Opaque => Self::Valid(value),
            KeySyntax::Spec => parse(value).map_or_else(Self::Malformed, Self::Valid),
        }
    }

    pub fn text(&self) -> Option<&[u8]> {
        match self {
            Self::Valid(text) => Some(text),
            _ => None,
        }
    }
}

fn parse(value: Vec<u8>) -> Result<Vec<u8>, &'static str> {
    let key = match value.strip_prefix(b"\"") {
        Some(quoted) => unquote(quoted)?,
        None if value.contains(&b',') => return Err("has a comma outside quotes, or is repeated"),
        None => value,
    };
    match key.len() {
        0 => Err("is empty"),
        length if length > MAX_KEY_LENGTH => Err("is longer than 255 bytes"),
        _ if key.iter().any(|byte| !(0x20..=0x7E).contains(byte)) => Err("is not printable ASCII"),
        _ => Ok(key),
    }
}

fn unquote(mut rest: &[u8]) -> Result<Vec<u8>, &'static str> {
    let mut key = Vec::with_capacity(rest.len());
    loop {
        rest = match rest {
            [] => return Err("has no closing quote"),
            [b'"'] => return Ok(key),
            [b'"', ..] => return Err("goes on after its closing quote"),
            [b'\\', byte @ (b'"' | b'\\'), rest @ ..] => {
                key.push(*byte);
                rest
            }
            [b'\\', ..] => return Err("escapes something other than a quote or a backslash"),
            [byte, rest @ ..] => {
                key.push(*byte);
                rest
            }
        };
    }
}

/// The identity of `key` in the shared layout, in hex.
pub(in crate::judge) fn identity(scope: &str, key: &[u8]) -> String {
    digest(&[scope.as_bytes(), b"conformance", key])
}

/// The fingerprint of `request` in the shared layout, in hex.
pub(in crate::judge) fn fingerprint(request: &Request) -> String {
    // A count of no headers is four zero bytes, and so is an empty field.
    digest(&[
        request.method().name().as_bytes(),
        request.target.as_bytes(),
        b"",
        request.body.as_bytes(),
    ])
}

fn digest(fields: &[&[u8]]) -> String {
    let mut hash = Sha256::new();
    for field in fields {
        hash.update((field.len() as u32).to_be_bytes());
        hash.update(field);
    }
    hex::encode(hash.finalize())
}
