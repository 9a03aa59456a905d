//! What a `tokio-postgres` error means for a call, in words that are safe to log.

use std::error::Error as _;

use tokio_postgres::Error;
use tokio_postgres::error::{Severity, SqlState};

use crate::{BoxError, StoreError};

/// The error as text. The server's DETAIL is left out, because it can quote a whole row.
pub(super) fn plain(error: Error) -> BoxError {
    let text = match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => {
            let code = refusal.code();
            format!("{} (SQLSTATE {}){}", refusal.message(), code.code(), advice(code))
        }
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    };
    format!("postgres: {text}").into()
}

fn advice(code: &SqlState) -> &'static str {
    match *code {
        SqlState::UNDEFINED_TABLE => "; `PostgresStore::create_table` makes it",
        SqlState::INVALID_SQL_STATEMENT_NAME | SqlState::DUPLICATE_PSTATEMENT => {
            "; behind a transaction pooler, build the store with `prepared(false)`"
        }
        _ => "",
    }
}

/// The code of a statement that the server rolled back, on a session that goes on.
fn refusal(error: &Error) -> Option<&SqlState> {
    let refusal = error.as_db_error().filter(|refusal| {
        refusal.parsed_severity().unwrap_or(Severity::Error) == Severity::Error
    })?;
    // A pooler reports the loss of its own connection to the server in class 08.
    let code = refusal.code();
    (!code.code().starts_with("08") && *code != SqlState::T_R_STATEMENT_COMPLETION_UNKNOWN)
        .then_some(code)
}

/// Whether a connection is worth keeping after `error`. One to a read-only server is not: after a
/// failover, the same address leads to the new primary.
pub(super) fn leaves_reusable(error: &Error) -> bool {
    refusal(error).is_some_and(|code| *code != SqlState::READ_ONLY_SQL_TRANSACTION)
}

/// Whether the statement met another transaction, as it can under stricter isolation.
pub(super) fn is_collision(error: &Error) -> bool {
    refusal(error) == Some(&SqlState::T_R_SERIALIZATION_FAILURE)
}

/// Whether TLS itself failed, as it does for a certificate that is not trusted.
#[cfg(feature = "tls")]
pub(super) fn is_from_tls(error: &Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>()?.get_ref());
    cause.is_some_and(|cause| cause.is::<rustls::Error>())
}

/// Classes an error that came once a statement had been `sent` to be run, or before.
pub(super) fn classify(error: Error, sent: bool) -> StoreError {
    // Rollback, lack of resources, lock not available, operator intervention, read-only.
    const PASSING: [&str; 5] = ["40", "53", "55P03", "57", "25006"];
    match refusal(&error) {
        None if sent => StoreError::unknown(plain(error)),
        Some(code) if !PASSING.iter().any(|class| code.code().starts_with(class)) => {
            StoreError::permanent(plain(error))
        }
        _ => StoreError::transient(plain(error)),
    }
}
