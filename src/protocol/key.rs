//! Reading the `Idempotency-Key` header.

use std::borrow::Cow;
use std::fmt;

use http::{HeaderMap, HeaderName};

pub(crate) const KEY_HEADER: HeaderName = HeaderName::from_static("idempotency-key");
const LONGEST: usize = 255;

/// What a client sent to name a request: 1 to 255 printable ASCII characters. `Debug` hides it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key(String);

/// Why a key was refused. The message never holds the key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// It has no characters.
    #[error("the idempotency key is empty")]
    Empty,
    /// It has more than 255.
    #[error("the idempotency key is longer than {LONGEST} bytes")]
    TooLong,
    /// It has a byte outside `0x20..=0x7E`.
    #[error("the idempotency key is not printable ASCII")]
    NotPrintable,
    /// The header starts with a quote, and is not exactly one Structured Field string.
    #[error("the idempotency key starts with a quote, but is not exactly one quoted string")]
    BadQuoting,
    /// The header is repeated, or has a comma outside quotes.
    #[error("there is more than one idempotency key, or a comma outside quotes")]
    Several,
}

impl Key {
    /// Takes `text` as the key itself, with no unquoting: for keys that do not come from a header.
    ///
    /// # Errors
    /// If it is empty, too long or not printable ASCII.
    pub fn new(text: impl Into<String>) -> Result<Self, KeyError> {
        let text = text.into();
        match text.len() {
            0 => Err(KeyError::Empty),
            length if length > LONGEST => Err(KeyError::TooLong),
            _ if !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
                Err(KeyError::NotPrintable)
            }
            _ => Ok(Self(text)),
        }
    }

    /// Reads the `Idempotency-Key` header, quoted or bare. Gives `None` if there is none.
    ///
    /// # Errors
    /// If the header is there and does not hold exactly one key.
    pub fn from_headers(headers: &HeaderMap) -> Result<Option<Self>, KeyError> {
        Self::from_header(headers, &KEY_HEADER)
    }

    /// Like [`from_headers`](Self::from_headers), for a header of another name.
    ///
    /// # Errors
    /// If the header is there and does not hold exactly one key.
    pub fn from_header(headers: &HeaderMap, name: &HeaderName) -> Result<Option<Self>, KeyError> {
        joined(headers, name).map(|value| Self::from_field(&value)).transpose()
    }

    fn from_field(value: &[u8]) -> Result<Self, KeyError> {
        let text = str::from_utf8(value).map_err(|_| KeyError::NotPrintable)?;
        if text.starts_with('"') {
            Self::new(unquoted(text).ok_or(KeyError::BadQuoting)?)
        } else if text.contains(',') {
            Err(KeyError::Several)
        } else {
            Self::new(text)
        }
    }

    /// The key, without quotes or escapes.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Key(..)")
    }
}

fn unquoted(text: &str) -> Option<String> {
    let item: sfv::Item = sfv::Parser::new(text).parse().ok()?;
    let string = item.bare_item.as_string().filter(|_| item.params.is_empty())?;
    Some(string.as_str().to_owned())
}

/// Every value of one header as a single field value, which has no white space at its ends.
pub(super) fn joined<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<Cow<'a, [u8]>> {
    let mut values = headers.get_all(name).iter().map(|value| value.as_bytes().trim_ascii());
    let first = Cow::Borrowed(values.next()?);
    Some(values.fold(first, |mut all, value| {
        all.to_mut().extend(b", ".iter().chain(value));
        all
    }))
}
