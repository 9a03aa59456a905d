//! Comparing a table with the one that the statements need.

use super::Table;
use crate::StoreError;

/// Each column's name, its type as Postgres prints it, and whether nulls are written to it.
const COLUMNS: [(&str, &str, bool); 8] = [
    ("identity", "bytea", false),
    ("fingerprint", "bytea", false),
    ("token", "text", true),
    ("lease_expires_at", "timestamp with time zone", true),
    ("expires_at", "timestamp with time zone", false),
    ("status", "smallint", true),
    ("headers", "jsonb", true),
    ("body", "bytea", true),
];

/// A row of [`DESCRIBE`](super::statements::DESCRIBE).
pub(crate) struct Column {
    pub name: String,
    pub kind: String,
    pub not_null: bool,
    pub has_default: bool,
    pub is_unique: bool,
}

/// Names everything that is wrong, so that one migration can mend it.
pub(super) fn compare(table: &Table, found: &[Column]) -> Result<(), StoreError> {
    let table = &table.quoted;
    if found.is_empty() {
        return Err(StoreError::permanent(format!(
            "postgres: there is no table {table} on the `search_path`; \
             `create_table` or a migration with `idemkeys::sql::CREATE_TABLE` makes it"
        )));
    }
    let mut problems = Vec::new();
    for (name, kind, takes_nulls) in COLUMNS {
        let Some(column) = found.iter().find(|column| column.name == name) else {
            problems.push(format!("column `{name}` ({kind}) is missing"));
            continue;
        };
        if without_fine_precision(&column.kind) != kind {
            problems.push(format!("column `{name}` is {}, and must be {kind}", column.kind));
        }
        if takes_nulls && column.not_null {
            problems.push(format!("column `{name}` is NOT NULL, and must allow nulls"));
        }
        if name == "identity" && !column.is_unique {
            problems
                .push(format!("column `{name}` must be the primary key, alone and not deferrable"));
        }
    }
    for extra in found.iter().filter(|column| COLUMNS.iter().all(|(name, ..)| *name != column.name))
    {
        if extra.not_null && !extra.has_default {
            problems.push(format!("column `{}` is NOT NULL, and needs a default", extra.name));
        }
    }
    if problems.is_empty() {
        return Ok(());
    }
    Err(StoreError::permanent(format!("postgres: in table {table}, {}", problems.join("; "))))
}

/// Schema tools often state a precision. Milliseconds are enough for a lease.
fn without_fine_precision(kind: &str) -> String {
    (3..=6).fold(kind.to_owned(), |kind, digits| {
        kind.replace(&format!("timestamp({digits})"), "timestamp")
    })
}
