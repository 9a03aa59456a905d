//! The statements that the simulated Postgres knows, and how a text is matched to one.
//!
//! A text matches if it differs only in white space and in its one quoted name.

use std::sync::LazyLock;

use super::SqlError;
use super::values::Type::{
    self, Bool, Bytea, ByteaArray, Int2, Int2Array, Int4, Int8, Text, TextArray, Void,
};

/// Postgres cuts a longer table or channel name to this many bytes.
pub(super) const MAX_NAME: usize = 63;

/// Those that need the table come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub(super) enum Action {
    Claim,
    Complete,
    Release,
    Renew,
    ClaimBatch,
    UpdateBatch,
    DeleteExpired,
    CreateTable,
    Notify,
    Listen,
    Unlisten,
    Ping,
    Nothing,
}

#[derive(Debug)]
pub(super) struct Known {
    sql: &'static str,
    pub(super) action: Action,
    pub(super) parameters: &'static [Type],
    pub(super) columns: &'static [(&'static str, Type)],
}

const KNOWN: &[Known] = &[
    Known::new(Action::Claim, include_str!("sql/claim.sql"))
        .taking(&[Bytea, Bytea, Text, Int8, Int8])
        .giving(&[
            ("claimed", Bool),
            ("fingerprint", Bytea),
            ("status", Int2),
            ("headers", Text),
            ("body", Bytea),
        ]),
    Known::new(Action::Complete, include_str!("sql/complete.sql"))
        .taking(&[Bytea, Text, Int2, Text, Bytea]),
    Known::new(Action::Release, include_str!("sql/release.sql")).taking(&[Bytea, Text]),
    Known::new(Action::Renew, include_str!("sql/renew.sql")).taking(&[Bytea, Text, Int8, Int8]),
    Known::new(Action::ClaimBatch, include_str!("sql/claim_batch.sql"))
        .taking(&[ByteaArray, ByteaArray, TextArray, Int8, Int8])
        .giving(&[
            ("claimed", Bool),
            ("fingerprint", Bytea),
            ("status", Int2),
            ("headers", Text),
            ("body", Bytea),
            ("identity", Bytea),
        ]),
    Known::new(Action::UpdateBatch, include_str!("sql/update_batch.sql"))
        .taking(&[ByteaArray, TextArray, TextArray, Int2Array, TextArray, ByteaArray, Int8, Int8])
        .giving(&[("identity", Bytea)]),
    Known::new(Action::DeleteExpired, include_str!("sql/delete_expired.sql"))
        .taking(&[Bytea, Int8])
        .giving(&[("identity", Bytea)]),
    Known::new(Action::CreateTable, include_str!("sql/create_table.sql"))
        .giving(&[("pg_advisory_xact_lock", Void)]),
    Known::new(Action::Notify, "SELECT pg_notify($1, payload) FROM unnest($2) AS payload")
        .taking(&[Text, TextArray])
        .giving(&[("pg_notify", Void)]),
    Known::new(Action::Notify, "SELECT pg_notify($1, $2)")
        .taking(&[Text, Text])
        .giving(&[("pg_notify", Void)]),
    Known::new(Action::Listen, r#"LISTEN "name""#),
    Known::new(Action::Unlisten, r#"UNLISTEN "name""#),
    Known::new(Action::Ping, "SELECT 1").giving(&[("?column?", Int4)]),
    Known::new(Action::Nothing, ""),
];

static SHAPES: LazyLock<Vec<Option<Vec<u8>>>> = LazyLock::new(|| {
    let shape = |known: &Known| dissect(known.sql).map(|(shape, _name)| shape);
    KNOWN.iter().map(shape).collect()
});

impl Known {
    const fn new(action: Action, sql: &'static str) -> Self {
        Self { sql, action, parameters: &[], columns: &[] }
    }

    const fn taking(self, parameters: &'static [Type]) -> Self {
        Self { parameters, ..self }
    }

    const fn giving(self, columns: &'static [(&'static str, Type)]) -> Self {
        Self { columns, ..self }
    }
}

/// A known statement, with the table or channel that its text names.
#[derive(Debug)]
pub(super) struct Statement {
    pub(super) known: &'static Known,
    pub(super) name: String,
}

impl Statement {
    pub(super) fn uses_table(&self) -> bool {
        self.known.action <= Action::DeleteExpired
    }

    pub(super) fn recognise(sql: &str) -> Result<Self, SqlError> {
        let statement = dissect(sql).and_then(|(shape, name)| {
            let index = SHAPES.iter().position(|known| known.as_ref() == Some(&shape))?;
            let known = &KNOWN[index];
            Some(Self { known, name })
        });
        statement.ok_or_else(|| {
            SqlError::unsupported(format_args!("a statement that it has no model of: {sql}"))
        })
    }
}

/// The text without white space or quoted names, and the name, if it has no more than one.
fn dissect(sql: &str) -> Option<(Vec<u8>, String)> {
    let mut shape = Vec::with_capacity(sql.len());
    let mut name = None;
    let mut rest = sql;
    loop {
        let (plain, quoted) = rest.split_at(rest.find('"').unwrap_or(rest.len()));
        shape.extend(plain.bytes().filter(|byte| !byte.is_ascii_whitespace()));
        if quoted.is_empty() {
            return Some((shape, name.unwrap_or_default()));
        }
        let (found, after) = unquote(quoted)?;
        if *name.get_or_insert_with(|| found.clone()) != found {
            return None;
        }
        shape.push(b'"');
        rest = after;
    }
}

/// The name that `text` starts with, and what follows it. Two quotes in a row stand for one.
fn unquote(mut text: &str) -> Option<(String, &str)> {
    let mut parts = Vec::new();
    while let Some(inside) = text.strip_prefix('"') {
        let (part, after) = inside.split_once('"')?;
        parts.push(part);
        text = after;
    }
    let mut name = parts.join("\"");
    name.truncate(name.floor_char_boundary(MAX_NAME));
    (!name.is_empty()).then_some((name, text))
}
