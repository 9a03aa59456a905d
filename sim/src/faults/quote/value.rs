//! Spells the values of commands, parameters and replies, each in a few characters.

use bytes::Bytes;

use super::redact::{MASK, mentions_password, redact};

const MAX_VALUE_BYTES: usize = 60;
const MAX_MESSAGE_BYTES: usize = 200;
/// Once the values of a statement or a reply take this much, the rest are left out.
const MAX_LINE_BYTES: usize = 300;
/// How much of a value is searched for passwords. It is more than is kept, so none is cut in two.
const SEARCHED_BYTES: usize = 1_000;
/// Of a token, an identity or a fingerprint, this many hex digits tell it from the others.
const KEPT_DIGITS: usize = 8;
const SHORTEST_DIGEST: usize = 24;

/// A value on the wire.
pub enum Quoted {
    Null,
    Text(Bytes),
    /// From Postgres or for it, in a format that may be binary and a type that is not known.
    Untyped(Bytes),
    /// The database's own words: an error, a status or a command's tag.
    Message(String),
    List(Vec<Quoted>),
}

/// Puts values on one line.
pub struct Writer<'a> {
    pub text: String,
    secrets: &'a [String],
    /// The last value was a word such as `password`, so the next may be one.
    hides_next: bool,
}

impl<'a> Writer<'a> {
    pub fn new(secrets: &'a [String], text: String) -> Self {
        Self { text, secrets, hides_next: false }
    }

    /// Adds `value` after a space.
    pub fn word(&mut self, value: &Quoted) {
        self.after(if self.text.is_empty() { "" } else { " " }, value);
    }

    fn after(&mut self, separator: &str, value: &Quoted) {
        // A tag such as `UPDATE 1` follows the rows, and is what matters most.
        let limit = MAX_LINE_BYTES + usize::from(matches!(value, Quoted::Message(_))) * 100;
        if self.text.len() >= limit {
            return self.text.extend((!self.text.ends_with('…')).then_some('…'));
        }
        self.text += separator;
        match value {
            _ if std::mem::take(&mut self.hides_next) => self.text += MASK,
            Quoted::Null => self.text += "NULL",
            Quoted::Message(text) => {
                self.text += &clip(redact(text, self.secrets), MAX_MESSAGE_BYTES)
            }
            Quoted::Text(bytes) => self.bytes(bytes),
            Quoted::Untyped(bytes) => match (scalar(bytes), &bytes[..]) {
                (Some(scalar), _) => self.text += &scalar,
                // `jsonb` is text after the number of its version.
                (None, [1, json @ ..]) if as_text(json).is_some() => self.bytes(json),
                (None, bytes) => self.bytes(bytes),
            },
            Quoted::List(items) => {
                self.text.push('[');
                for (index, item) in items.iter().enumerate() {
                    self.after(if index == 0 { "" } else { ", " }, item);
                }
                self.text.push(']');
            }
        }
    }

    fn bytes(&mut self, bytes: &[u8]) {
        let Some(text) = as_text(bytes) else {
            let start = &bytes[..bytes.len().min(KEPT_DIGITS / 2)];
            self.text.extend(["\\x", &hex::encode(start)]);
            return self.text.extend((start.len() < bytes.len()).then_some('…'));
        };
        let text = redact(text, self.secrets);
        self.hides_next = !text.ends_with(MASK) && mentions_password(&text);
        let text = clip(shorten_digests(&text), MAX_VALUE_BYTES);
        let quote = if text.is_empty() || text.contains(' ') { "'" } else { "" };
        self.text.extend([quote, &text, quote]);
    }
}

/// The start of `bytes`, if that is text.
fn as_text(bytes: &[u8]) -> Option<&str> {
    let start = &bytes[..bytes.len().min(SEARCHED_BYTES)];
    let text = start.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let is_whole = text.len() == bytes.len() || text.len() + char::MAX.len_utf8() > SEARCHED_BYTES;
    let has_control = text.bytes().any(|byte| byte < b' ' && !byte.is_ascii_whitespace());
    (is_whole && !has_control).then_some(text)
}

/// A boolean or a number in Postgres's binary format. Text has no zero byte, and these have.
fn scalar(bytes: &[u8]) -> Option<String> {
    match bytes {
        [truth @ (0 | 1)] => Some((*truth == 1).to_string()),
        [0..=3, _] | [0, _, _, _] | [0, 0, _, _, _, _, _, _] => {
            Some(bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)).to_string())
        }
        _ => {
            let float = f64::from_be_bytes(bytes.try_into().ok()?);
            (bytes[7] == 0 && (1e-3..1e12).contains(&float)).then(|| float.to_string())
        }
    }
}

fn shorten_digests(text: &str) -> String {
    let mut short = String::new();
    for part in text.split_inclusive(|c: char| !c.is_ascii_hexdigit()) {
        let digits = part.trim_end_matches(|c: char| !c.is_ascii_hexdigit()).len();
        match digits >= SHORTEST_DIGEST {
            true => short.extend([&part[..KEPT_DIGITS], "…", &part[digits..]]),
            false => short += part,
        }
    }
    short
}

pub fn clip(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        let end = (0..=limit).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
        text.replace_range(end.., "…");
    }
    text
}
