//! What an sqlx error means for a call, in words that are safe to log.

use sqlx::Error;
use sqlx::postgres::{PgDatabaseError, PgSeverity};

use crate::sql::driver::Rollback;
use crate::{BoxError, StoreError};

fn from_server(error: &Error) -> Option<&PgDatabaseError> {
    error.as_database_error()?.try_downcast_ref()
}

/// The error as text. The server's DETAIL is left out, because it can quote a whole row.
pub(super) fn plain(error: Error) -> BoxError {
    let Some(refusal) = from_server(&error) else { return format!("postgres: {error}").into() };
    let (message, code) = (refusal.message(), refusal.code());
    let advice = if code == "42P01" { "; `SqlxStore::create_table` makes it" } else { "" };
    format!("postgres: {message} (SQLSTATE {code}){advice}").into()
}

pub(super) fn rollback(error: &Error) -> Rollback<'_> {
    let refusal = from_server(error).filter(|refusal| refusal.severity() == PgSeverity::Error);
    Rollback::new(refusal.map(PgDatabaseError::code))
}

/// Classes an error that came once a statement had been `sent` to be run, or before.
pub(super) fn classify(error: Error, sent: bool) -> StoreError {
    rollback(&error).class(sent)(plain(error))
}
