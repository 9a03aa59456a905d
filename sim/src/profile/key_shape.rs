//! The one shape of key that some libraries accept.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The fewest random digits that keep the keys of a long run apart.
const MIN_DIGITS: usize = 16;
const MAX_LENGTH: usize = 255;
const UUID: &str = "uuid";
/// Version 4, in lower case.
const UUID_PATTERN: &str = "########-####-4###-a###-############";

/// `"uuid"`, or a pattern in which each `#` stands for a digit, such as `"req_################"`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct KeyShape(String);

impl KeyShape {
    /// Version 4 UUIDs.
    pub fn uuid() -> Self {
        Self(UUID.to_owned())
    }

    /// The key of this shape that stands for `name`. Equal names give equal keys.
    pub fn key_for(&self, name: &str) -> String {
        let (pattern, radix) = if self.0 == UUID { (UUID_PATTERN, 16) } else { (&*self.0, 10) };
        let digest = Sha256::digest(name);
        let digits = digest.iter().filter_map(|&it| char::from_digit(u32::from(it) % radix, radix));
        let mut digits = digits.cycle();
        pattern.chars().filter_map(|it| if it == '#' { digits.next() } else { Some(it) }).collect()
    }
}

impl std::fmt::Display for KeyShape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl TryFrom<String> for KeyShape {
    type Error = String;

    fn try_from(shape: String) -> Result<Self, String> {
        if shape.eq_ignore_ascii_case(UUID) {
            return Ok(Self::uuid());
        }
        let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"\",".contains(&byte);
        if shape.matches('#').count() < MIN_DIGITS {
            Err(format!(
                "`key_shape` must be \"uuid\", or a pattern with a `#` for each of at least \
                 {MIN_DIGITS} digits, such as \"req_{}\"",
                "#".repeat(MIN_DIGITS)
            ))
        } else if shape.len() > MAX_LENGTH || !shape.bytes().all(is_plain) {
            Err(format!(
                "`key_shape` can have {MAX_LENGTH} characters of printable ASCII at most, and no \
                 space, quote or comma"
            ))
        } else {
            Ok(Self(shape))
        }
    }
}
