//! The smallest unit of RESP: one scalar, or the header of an aggregate.

use crate::wire::{MAX_FRAME, WireError};

/// The longest line, in bytes: an inline command, a status or an error. Valkey has the same limit
/// on inline commands.
pub const MAX_LINE: usize = 64 << 10;

pub(super) enum Token<'a> {
    /// A type byte and its content.
    Scalar(u8, &'a [u8]),
    /// A type byte and the number of values that follow.
    Aggregate(u8, usize),
    Null,
}

/// The first token of `input` and its length, once it is whole.
pub(super) fn read(input: &[u8]) -> Result<Option<(Token<'_>, usize)>, WireError> {
    let Some(length) = line_length(input)? else {
        return Ok(None);
    };
    let [kind, content @ .., b'\r', b'\n'] = &input[..length] else {
        return Err(WireError::Malformed("a line does not end with CR LF"));
    };
    let token = match (*kind, content) {
        (b'_', b"") | (b'$' | b'*', b"-1") => Token::Null,
        (b'+' | b'-' | b':' | b',' | b'#' | b'(', _) => Token::Scalar(*kind, content),
        (b'*' | b'~' | b'>', _) => Token::Aggregate(*kind, size(content)?),
        (b'%', _) => Token::Aggregate(*kind, 2 * size(content)?),
        // Attributes are pairs, then the value that they describe.
        (b'|', _) => Token::Aggregate(*kind, 2 * size(content)? + 1),
        (b'$' | b'=' | b'!', _) => return read_blob(*kind, input, length, size(content)?),
        _ => return Err(WireError::Malformed("unknown RESP type")),
    };
    Ok(Some((token, length)))
}

fn read_blob(
    kind: u8,
    input: &[u8],
    start: usize,
    size: usize,
) -> Result<Option<(Token<'_>, usize)>, WireError> {
    let end = start + size + 2;
    match input.get(start..end) {
        None => Ok(None),
        Some([blob @ .., b'\r', b'\n']) => Ok(Some((Token::Scalar(kind, blob), end))),
        Some(_) => Err(WireError::Malformed("a string is longer than it says")),
    }
}

/// The length of the first line with its line feed, once it is whole.
pub(super) fn line_length(input: &[u8]) -> Result<Option<usize>, WireError> {
    match input.iter().take(MAX_LINE).position(|&byte| byte == b'\n') {
        None if input.len() >= MAX_LINE => Err(WireError::TooLong { limit: MAX_LINE }),
        end => Ok(end.map(|end| end + 1)),
    }
}

pub(super) fn number<T: std::str::FromStr>(digits: &[u8]) -> Result<T, WireError> {
    str::from_utf8(digits)
        .ok()
        .and_then(|digits| digits.parse().ok())
        .ok_or(WireError::Malformed("a number or length is not valid"))
}

fn size(digits: &[u8]) -> Result<usize, WireError> {
    match number(digits)? {
        size @ ..=MAX_FRAME => Ok(size),
        _ => Err(WireError::TooLong { limit: MAX_FRAME }),
    }
}
