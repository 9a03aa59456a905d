//! How long a scenario wants a body to be.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::terms::Size;
use crate::terms::size::Written;

const LARGEST: &str = "largest";
/// Room for the JSON around a padded value. It also keeps a body below a server's limit, which may
/// or may not include the limit itself.
const ROOM: usize = 64;

/// A size, or `"largest"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// This many bytes.
    Of(Size),
    /// Just under the least `largest_body` of the fleet.
    Largest,
}

impl Length {
    /// The number of bytes, in a fleet that carries bodies up to `largest_body`.
    pub fn bytes(self, largest_body: Size) -> usize {
        match self {
            Self::Of(size) => size.0,
            Self::Largest => largest_body.min(Size::MAX_BODY).0 - ROOM,
        }
    }
}

impl Serialize for Length {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Of(size) => size.serialize(to),
            Self::Largest => to.serialize_str(LARGEST),
        }
    }
}

impl<'de> Deserialize<'de> for Length {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match Written::deserialize(from)? {
            Written::Text(text) if text == LARGEST => Ok(Self::Largest),
            written => written.size().map(Self::Of),
        }
    }
}

impl JsonSchema for Length {
    fn schema_name() -> Cow<'static, str> {
        "Length".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Size::json_schema(generator)
    }
}
