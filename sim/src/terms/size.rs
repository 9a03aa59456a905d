//! Sizes as people write them: `4096`, `"256 KiB"`, `"1.5 MB"`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The greatest comes first, so that a size is written in the greatest unit that divides it.
const UNITS: [(&str, usize); 7] = [
    ("GiB", 1 << 30),
    ("GB", 1_000_000_000),
    ("MiB", 1 << 20),
    ("MB", 1_000_000),
    ("KiB", 1 << 10),
    ("kB", 1_000),
    ("B", 1),
];

/// A number of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Size(pub usize);

impl Size {
    /// Every server carries a body of this size, and every library stores it.
    pub const CONTRACT_BODY: Self = Self(256 << 10);
    /// The harness sends no larger body, whatever a server can carry.
    pub const MAX_BODY: Self = Self(16 << 20);
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim().trim_end_matches(char::is_alphabetic);
        let name = &text.trim()[number.len()..];
        let unit = UNITS.iter().find(|(unit, _)| unit.eq_ignore_ascii_case(name));
        let unit = if name.is_empty() { Some(1) } else { unit.map(|&(_, bytes)| bytes) };
        let count = number.trim().parse::<f64>().ok().filter(|count| *count >= 0.0);
        let size = count.zip(unit).map(|(count, unit)| Self((count * unit as f64) as usize));
        size.ok_or_else(|| format!("`{text}` is not a size such as \"256 KiB\" or \"2 MiB\""))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = UNITS.into_iter().find(|&(_, bytes)| self.0.is_multiple_of(bytes));
        let (name, bytes) = unit.unwrap_or(("B", 1));
        write!(f, "{} {name}", self.0 / bytes)
    }
}

impl Serialize for Size {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

/// A size as it stands in a file.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number of bytes, or a size such as \"2 MiB\"")]
pub(crate) enum Written {
    Bytes(usize),
    Text(String),
}

impl Written {
    pub fn size<E: Error>(self) -> Result<Size, E> {
        match self {
            Self::Bytes(bytes) => Ok(Size(bytes)),
            Self::Text(text) => text.parse().map_err(E::custom),
        }
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Written::deserialize(from)?.size()
    }
}

impl JsonSchema for Size {
    fn schema_name() -> Cow<'static, str> {
        "Size".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "integer"] })
    }
}

#[cfg(test)]
mod tests {
    use super::Size;

    #[test]
    fn sizes_take_the_usual_spellings_and_survive_being_written() {
        let spellings =
            [("256 KiB", 262_144), ("2MiB", 2 << 20), ("1.5 mb", 1_500_000), ("4097", 4_097)];
        for (text, bytes) in spellings {
            assert_eq!(text.parse(), Ok(Size(bytes)));
            assert_eq!(Size(bytes).to_string().parse(), Ok(Size(bytes)));
        }
        for text in ["", "MiB", "-1 MiB", "2 miles", "NaN B"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }
}
