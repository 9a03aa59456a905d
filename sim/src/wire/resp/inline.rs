//! Inline commands: one line of words, as typed into `telnet` or sent by a health check.
//!
//! A word may be in quotes, to hold spaces. Backslash escapes are not decoded.

use bytes::Bytes;

use crate::wire::WireError;

pub(super) fn words(line: &Bytes) -> Result<Vec<Bytes>, WireError> {
    let mut words = Vec::new();
    let mut rest = line.trim_ascii();
    while !rest.is_empty() {
        let (word, after) = first_word(rest)?;
        words.push(line.slice_ref(word));
        rest = after.trim_ascii_start();
    }
    Ok(words)
}

fn first_word(text: &[u8]) -> Result<(&[u8], &[u8]), WireError> {
    if let [quote @ (b'"' | b'\''), quoted @ ..] = text {
        let end = quoted.iter().position(|byte| byte == quote);
        let end = end.ok_or(WireError::Malformed("a quote is not closed"))?;
        return Ok((&quoted[..end], &quoted[end + 1..]));
    }
    let end = text.iter().position(u8::is_ascii_whitespace);
    Ok(text.split_at(end.unwrap_or(text.len())))
}
