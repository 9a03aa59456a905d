//! What the Postgres stores do alike: look after the table, and read answers and errors.

use std::fmt::Display;

use super::check::{self, Column};
use super::{Table, statements};
use crate::{BoxError, Claim, Fingerprint, StoreError, StoredResponse};

/// How often a claim reads again after losing its write. Each time, some other write has won.
pub(crate) const STALE_READS: usize = 16;

/// How often a statement is sent at once when it keeps meeting other transactions. After that, the
/// engine's retries take over, which pause.
pub(crate) const COLLISIONS: usize = 2;

/// A store's way to run the statements that are not about one key.
pub(crate) trait Driver: Send + Sync + 'static {
    fn table(&self) -> &Table;

    fn run_simple(&self, sql: &str) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Runs [`statements::DESCRIBE`] for `name`.
    fn describe(&self, name: &str) -> impl Future<Output = Result<Vec<Column>, StoreError>> + Send;

    /// Runs [`statements::delete_expired`].
    fn delete_batch(
        &self,
        after: &[u8],
        size: i64,
    ) -> impl Future<Output = Result<Vec<Vec<u8>>, StoreError>> + Send;
}

pub(crate) async fn create_table(driver: &impl Driver) -> Result<(), StoreError> {
    // `IF NOT EXISTS` needs the right to create, and looks in the first schema of the path only.
    if driver.run_simple(&statements::find_table(driver.table())).await.is_ok() {
        return Ok(());
    }
    driver.run_simple(&statements::create_table(driver.table())).await
}

pub(crate) async fn check_table(driver: &impl Driver) -> Result<(), StoreError> {
    check::compare(driver.table(), &driver.describe(&driver.table().quoted).await?)
}

/// Deletes ended rows from the identity `after` to the table's end. It keeps `after` up to date, so
/// a caller that gives up can go on from there.
pub(crate) async fn delete_expired(
    driver: &impl Driver,
    batch_size: u32,
    after: &mut Vec<u8>,
) -> Result<u64, StoreError> {
    let (batch_size, mut deleted) = (batch_size.max(1), 0);
    loop {
        let batch = driver.delete_batch(after, batch_size.into()).await?;
        deleted += batch.len() as u64;
        if batch.len() < batch_size as usize {
            after.clear();
            return Ok(deleted);
        }
        *after = batch.into_iter().max().unwrap_or_default();
    }
}

/// The answer to a claim that met a record, from its fingerprint and any status, headers and body.
pub(crate) fn obstacle(
    fingerprint: &[u8],
    response: Option<(i16, &str, Vec<u8>)>,
) -> Result<Claim, StoreError> {
    let bytes = fingerprint.try_into().map_err(|_| corrupt("the fingerprint is not 32 bytes"))?;
    let fingerprint = Fingerprint::from_bytes(bytes);
    let Some((status, headers, body)) = response else { return Ok(Claim::Running(fingerprint)) };
    let response = StoredResponse::decode(status.cast_unsigned(), headers.as_bytes(), body);
    Ok(Claim::Completed(fingerprint, response.map_err(corrupt)?))
}

pub(crate) fn unreadable(column: &str) -> StoreError {
    corrupt(format!("{column} is null, missing or of another type"))
}

fn corrupt(cause: impl Display) -> StoreError {
    StoreError::permanent(format!("postgres: the record cannot be read: {cause}"))
}

pub(crate) fn always_stale() -> StoreError {
    StoreError::transient("postgres: the record changed during every try to claim it")
}

pub(crate) fn on_a_savepoint() -> StoreError {
    StoreError::permanent(
        "postgres: the transaction is a savepoint, which the outer transaction could still undo; \
         commit the response in the outermost one",
    )
}

/// What an error says about a statement: the SQLSTATE if the server rolled it back, on a session
/// that goes on.
#[derive(Clone, Copy)]
pub(crate) struct Rollback<'a>(Option<&'a str>);

impl<'a> Rollback<'a> {
    /// `code` is that of an error of severity `ERROR` from the server, if it is one.
    pub fn new(code: Option<&'a str>) -> Self {
        // A pooler reports the loss of its own connection in class 08. 40003 is "completion unknown".
        Self(code.filter(|code| !code.starts_with("08") && *code != "40003"))
    }

    /// Whether the connection is worth keeping. One to a read-only server is not: after a failover,
    /// the same address leads to the new primary.
    pub fn leaves_reusable(self) -> bool {
        self.0.is_some_and(|code| code != "25006")
    }

    /// Whether the statement met another transaction, as it can under stricter isolation.
    pub fn is_collision(self) -> bool {
        self.0 == Some("40001")
    }

    /// The class of an error that came once a statement had been `sent` to be run, or before.
    pub fn class(self, sent: bool) -> fn(BoxError) -> StoreError {
        // Rollback, lack of resources, lock not available, operator intervention, read-only.
        const PASSING: [&str; 5] = ["40", "53", "55P03", "57", "25006"];
        match self.0 {
            None if sent => StoreError::unknown,
            Some(code) if !PASSING.iter().any(|class| code.starts_with(class)) => {
                StoreError::permanent
            }
            _ => StoreError::transient,
        }
    }
}
