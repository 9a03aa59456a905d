//! The [shared SQL](crate::sql::statements) with the types of its parameters, and the few statements
//! that only this driver sends.

use tokio_postgres::types::Type;

pub use crate::sql::statements::PING;
use crate::sql::{Table, batch, quoted, statements as shared};

/// A statement for the extended protocol.
pub struct Statement {
    pub text: String,
    /// The types of `$1`, `$2` and so on.
    pub parameters: &'static [Type],
}

/// A simple query, sent on connecting only if the address has `target_session_attrs=read-write`.
pub const READ_ONLY: &str = "SHOW transaction_read_only";

pub fn claim(table: &Table) -> Statement {
    Statement {
        text: shared::claim(table),
        parameters: &[Type::BYTEA, Type::BYTEA, Type::TEXT, Type::INT8, Type::INT8],
    }
}

pub fn complete(table: &Table) -> Statement {
    Statement {
        text: table.complete_sql(),
        parameters: &[Type::BYTEA, Type::TEXT, Type::INT2, Type::TEXT, Type::BYTEA],
    }
}

/// Like [`complete`], and says of the row whether it was written outside every savepoint. One
/// that was not has the id of a subtransaction.
pub fn complete_in_transaction(table: &Table) -> Statement {
    let mut statement = complete(table);
    statement.text.push_str(" RETURNING xmin::text::bigint = txid_current() % 4294967296");
    statement
}

pub fn release(table: &Table) -> Statement {
    Statement { text: shared::release(table), parameters: &[Type::BYTEA, Type::TEXT] }
}

pub fn renew(table: &Table) -> Statement {
    Statement {
        text: shared::renew(table),
        parameters: &[Type::BYTEA, Type::TEXT, Type::INT8, Type::INT8],
    }
}

pub fn claim_batch(table: &Table) -> Statement {
    Statement {
        text: batch::claim(table),
        parameters: &[
            Type::BYTEA_ARRAY,
            Type::BYTEA_ARRAY,
            Type::TEXT_ARRAY,
            Type::INT8,
            Type::INT8,
        ],
    }
}

pub fn update_batch(table: &Table) -> Statement {
    Statement {
        text: batch::update(table),
        parameters: &[
            Type::BYTEA_ARRAY,
            Type::TEXT_ARRAY,
            Type::TEXT_ARRAY,
            Type::INT2_ARRAY,
            Type::TEXT_ARRAY,
            Type::BYTEA_ARRAY,
            Type::INT8,
            Type::INT8,
        ],
    }
}

pub fn delete_expired(table: &Table) -> Statement {
    Statement { text: shared::delete_expired(table), parameters: &[Type::BYTEA, Type::INT8] }
}

pub fn describe() -> Statement {
    Statement { text: shared::DESCRIBE.to_owned(), parameters: &[Type::TEXT] }
}

pub fn notify() -> Statement {
    Statement { text: shared::NOTIFY.to_owned(), parameters: &[Type::TEXT, Type::TEXT_ARRAY] }
}

/// A simple query that subscribes.
pub fn listen(channel: &str) -> String {
    format!("LISTEN {}", quoted(channel))
}

/// A simple query that unsubscribes.
pub fn unlisten(channel: &str) -> String {
    format!("UNLISTEN {}", quoted(channel))
}
