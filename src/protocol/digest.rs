//! SHA-256 over length-prefixed fields, and the conversions that both kinds of hash share.

use sha2::{Digest as _, Sha256};

/// The length that stands for a field with no value.
const ABSENT: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct Fields(Sha256);

impl Fields {
    pub fn count(&mut self, count: usize) {
        // A field of 4 GiB has no encoding. Its bytes are hashed all the same.
        self.0.update(u32::try_from(count).unwrap_or(ABSENT - 1).to_be_bytes());
    }

    pub fn field(&mut self, bytes: &[u8]) {
        self.count(bytes.len());
        self.0.update(bytes);
    }

    pub fn optional(&mut self, bytes: Option<&[u8]>) {
        match bytes {
            Some(bytes) => self.field(bytes),
            None => self.0.update(ABSENT.to_be_bytes()),
        }
    }

    pub fn finish(self) -> [u8; 32] {
        self.0.finalize().into()
    }
}

/// Reads exactly `2 * N` lower-case hex digits.
pub(super) fn from_hex<const N: usize>(digits: &[u8]) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(digits, &mut bytes).ok()?;
    (!digits.iter().any(u8::is_ascii_uppercase)).then_some(bytes)
}

/// Gives a newtype over `[u8; $length]` its byte and hex forms.
macro_rules! hex_value {
    ($name:ident, $length:literal) => {
        impl $name {
            /// Wraps the raw bytes.
            pub const fn from_bytes(bytes: [u8; $length]) -> Self {
                Self(bytes)
            }

            /// Reads the lower-case hex digits that `Display` writes, and nothing else.
            pub fn from_hex(digits: impl AsRef<[u8]>) -> Option<Self> {
                super::digest::from_hex(digits.as_ref()).map(Self)
            }

            /// The raw bytes.
            pub const fn as_bytes(&self) -> &[u8; $length] {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut digits = [0; 2 * $length];
                hex::encode_to_slice(self.0, &mut digits).map_err(|_| std::fmt::Error)?;
                formatter.pad(str::from_utf8(&digits).map_err(|_| std::fmt::Error)?)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(formatter, "{}({self})", stringify!($name))
            }
        }
    };
}
pub(super) use hex_value;
