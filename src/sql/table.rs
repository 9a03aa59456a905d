//! The table's name, and the SQL that users may need to run themselves.

use crate::OptionError;

const DEFAULT_NAME: &str = "idempotency_keys";

/// The statement that creates the table under its default name, for your migrations.
pub const CREATE_TABLE: &str = "\
CREATE TABLE IF NOT EXISTS idempotency_keys (
    identity bytea PRIMARY KEY,
    fingerprint bytea NOT NULL,
    token text,
    lease_expires_at timestamptz,
    expires_at timestamptz NOT NULL,
    status smallint,
    headers jsonb,
    body bytea
)";

/// True of a record that the token `$2` holds.
pub(super) const HELD: &str = "identity = $1 AND token = $2 AND expires_at > clock_timestamp()";

/// A table of records. The default is `idempotency_keys`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Table {
    pub(super) quoted: String,
}

impl Default for Table {
    fn default() -> Self {
        Self { quoted: quoted(DEFAULT_NAME) }
    }
}

impl Table {
    /// `name` is taken exactly as written, and found through the `search_path`.
    ///
    /// # Errors
    /// If it is not 1 to 63 bytes long, or holds a NUL.
    pub fn new(name: &str) -> Result<Self, OptionError> {
        check_name("table", name)?;
        Ok(Self { quoted: quoted(name) })
    }

    /// [`CREATE_TABLE`], with this table's name.
    pub fn create_sql(&self) -> String {
        CREATE_TABLE.replacen(DEFAULT_NAME, &self.quoted, 1)
    }

    /// The statement that stores a response. Its parameters are a [`Completion`](super::Completion).
    /// It updates one row, or none if the key was lost.
    pub fn complete_sql(&self) -> String {
        format!(
            "UPDATE {} SET token = NULL, lease_expires_at = NULL, \
             status = $3, headers = $4::text::jsonb, body = $5 WHERE {HELD}",
            self.quoted
        )
    }
}

/// Postgres would cut a longer name short without a word, and two names could then meet.
pub(crate) fn check_name(option: &'static str, name: &str) -> Result<(), OptionError> {
    if !(1..=63).contains(&name.len()) {
        return Err(OptionError::new(
            option,
            format!("must be 1 to 63 bytes long, and is {}", name.len()),
        ));
    }
    if name.contains('\0') {
        return Err(OptionError::new(option, "must not hold a NUL character"));
    }
    Ok(())
}

pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
