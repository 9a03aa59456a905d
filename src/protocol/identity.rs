//! The name of a record.

use super::Key;
use super::digest::{Fields, hex_value};
use crate::OptionError;

/// A hash of who sent a key, for what, and the key itself. Stores and notifiers see only this.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity([u8; 32]);

hex_value!(Identity, 32);

impl Identity {
    /// Names `key` as sent by the caller `scope`. Keys of different scopes or operations never meet.
    ///
    /// # Errors
    /// If the scope or the operation is empty.
    pub fn new(scope: &str, operation: Option<&str>, key: &Key) -> Result<Self, OptionError> {
        if scope.is_empty() {
            return Err(OptionError::new("scope", "must name the caller, and is empty"));
        }
        if operation == Some("") {
            return Err(OptionError::new("operation", "may be absent, but not empty"));
        }
        let mut fields = Fields::default();
        fields.field(scope.as_bytes());
        fields.optional(operation.map(str::as_bytes));
        fields.field(key.as_str().as_bytes());
        Ok(Self(fields.finish()))
    }
}
