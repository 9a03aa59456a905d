//! Sets of HTTP statuses, written as `["429", "5xx"]`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Statuses such as `"429"`, and classes such as `"5xx"`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<Written>")]
pub struct Statuses(Vec<String>);

/// A status or a class. A status needs no quotes.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a status such as \"429\" or a class such as \"5xx\"")]
enum Written {
    Number(u16),
    Text(String),
}

impl Statuses {
    pub(crate) fn of(names: &[&str]) -> Self {
        Self(names.iter().map(|&name| name.to_owned()).collect())
    }

    /// Whether `status` is listed, itself or by its class.
    pub fn contains(&self, status: u16) -> bool {
        let names = [status.to_string(), format!("{}xx", status / 100)];
        self.0.iter().any(|listed| names.contains(listed))
    }
}

impl TryFrom<Vec<Written>> for Statuses {
    type Error = String;

    fn try_from(list: Vec<Written>) -> Result<Self, String> {
        let check = |written: Written| {
            let text = match written {
                Written::Number(status) => status.to_string(),
                Written::Text(text) => text.to_ascii_lowercase(),
            };
            match text.as_bytes() {
                [b'2'..=b'5', b'x', b'x'] | [b'2'..=b'5', b'0'..=b'9', b'0'..=b'9'] => Ok(text),
                _ => {
                    Err(format!("`{text}` is not a status from 200 to 599 or a class like \"5xx\""))
                }
            }
        };
        list.into_iter().map(check).collect::<Result<_, _>>().map(Self)
    }
}
