//! What a `tokio-postgres` error means for a call, in words that are safe to log.

use std::error::Error as _;

use tokio_postgres::Error;
use tokio_postgres::error::{Severity, SqlState};

use crate::sql::driver::Rollback;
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

fn rollback(error: &Error) -> Rollback<'_> {
    let refusal = error
        .as_db_error()
        .filter(|refusal| refusal.parsed_severity().unwrap_or(Severity::Error) == Severity::Error);
    Rollback::new(refusal.map(|refusal| refusal.code().code()))
}

pub(super) fn leaves_reusable(error: &Error) -> bool {
    rollback(error).leaves_reusable()
}

pub(super) fn is_collision(error: &Error) -> bool {
    rollback(error).is_collision()
}

/// Whether TLS itself failed, as it does for a certificate that is not trusted.
#[cfg(feature = "tls")]
pub(super) fn is_from_tls(error: &Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>()?.get_ref());
    cause.is_some_and(|cause| cause.is::<rustls::Error>())
}

/// Classes an error that came once a statement had been `sent` to be run, or before.
pub(super) fn classify(error: Error, sent: bool) -> StoreError {
    rollback(&error).class(sent)(plain(error))
}
