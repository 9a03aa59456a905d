//! What becomes of JSON text that is stored as `jsonb` and read back as text.
//!
//! Only arrays and strings are modelled, which is all that stored headers are made of.

use bytes::Bytes;
use serde_json::Value;

use super::SqlError;

pub(super) fn round_trip(json: &[u8]) -> Result<Bytes, SqlError> {
    let invalid = |_| SqlError::new("22P02", "invalid input syntax for type json");
    render(&serde_json::from_slice(json).map_err(invalid)?).map(Bytes::from)
}

/// serde_json has bounded the depth.
fn render(value: &Value) -> Result<String, SqlError> {
    match value {
        Value::String(text) if text.contains('\0') => {
            Err(SqlError::new("22P05", "unsupported Unicode escape sequence"))
        }
        Value::String(_) => Ok(value.to_string()),
        Value::Array(items) => {
            let items: Result<Vec<_>, _> = items.iter().map(render).collect();
            Ok(format!("[{}]", items?.join(", ")))
        }
        _ => Err(SqlError::unsupported("JSON other than arrays and strings")),
    }
}
