//! The key `forbid_second_runs`.

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::terms::SecondRunCause;

/// Which lawful second runs a scenario forbids.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Forbidden {
    /// All of them, or none.
    All(bool),
    /// Those with these causes.
    Only(Vec<SecondRunCause>),
}

impl Default for Forbidden {
    fn default() -> Self {
        Self::All(false)
    }
}

/// Written by hand, because an untagged enum would hide which name is misspelt.
impl<'de> Deserialize<'de> for Forbidden {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(from)? {
            toml::Value::Boolean(all) => Ok(Self::All(all)),
            causes @ toml::Value::Array(_) => {
                causes.try_into().map(Self::Only).map_err(|it| D::Error::custom(it.message()))
            }
            _ => Err(D::Error::custom("expected true, false or a list of causes")),
        }
    }
}

impl Forbidden {
    pub(super) fn causes(&self) -> Vec<SecondRunCause> {
        match self {
            Self::All(true) => SecondRunCause::ALL.to_vec(),
            Self::All(false) => Vec::new(),
            Self::Only(causes) => causes.clone(),
        }
    }
}
