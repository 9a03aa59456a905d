//! Committing a record in the caller's `tokio-postgres` transaction.

use tokio_postgres::{SimpleQueryMessage, Transaction};

use super::connections::send;
use super::failure::classify;
use super::store::{Completing, column};
use super::{PostgresStore, statements};
use crate::sql::Completion;
use crate::sql::driver::on_a_savepoint;
use crate::{Attempt, Error, StoreError, StoredResponse};

impl PostgresStore {
    /// Stores `response` inside `transaction`, commits it, and then announces the key. Work that was
    /// done in the transaction thus happens exactly once, wherever a server dies. Under the layer, use
    /// this store's `begin` instead.
    ///
    /// `attempt` must come from an engine on this store, and `transaction` must be in the same
    /// database. A savepoint is refused. Begin it after the claim. Above `READ COMMITTED`, a
    /// renewal during the transaction makes it fail, so choose a long enough lease there instead.
    ///
    /// ```no_run
    /// # use idemkeys::{Attempt, BoxError, StoredResponse, postgres::PostgresStore};
    /// # async fn order(store: PostgresStore, attempt: Attempt, mut client: tokio_postgres::Client) -> Result<(), BoxError> {
    /// let transaction = client.transaction().await?;
    /// transaction.execute("INSERT INTO orders (item) VALUES ('tea')", &[]).await?;
    /// let response = StoredResponse::new(http::StatusCode::CREATED, &http::HeaderMap::new(), "ordered")?;
    /// store.commit(attempt, transaction, &response).await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    /// As for [`Attempt::commit_with`].
    pub async fn commit(
        &self,
        attempt: Attempt,
        transaction: Transaction<'_>,
        response: &StoredResponse,
    ) -> Result<(), Error> {
        attempt.commit_with(response, |record| self.commit_record(transaction, record)).await
    }

    /// Says whether the token held the key. On every path but `COMMIT`, dropping the transaction
    /// rolls it back.
    pub(super) async fn commit_record(
        &self,
        mut transaction: Transaction<'_>,
        record: Completion,
    ) -> Result<bool, StoreError> {
        // With no `COMMIT` sent, even a broken connection leaves no doubt.
        let uncommitted = |error| classify(error, false);
        let (statement, record) =
            (statements::complete_in_transaction(&self.0.table), Completing::new(&record));
        let stored = send(transaction.client(), &statement, None, &record.parameters()).await;
        let Some(row) = stored.map_err(uncommitted)?.rows.pop() else { return Ok(false) };
        let is_outside_savepoints: bool = column(&row, 0)?;
        if !is_outside_savepoints && !is_outermost(&mut transaction).await.map_err(uncommitted)? {
            return Err(on_a_savepoint());
        }
        transaction.commit().await.map(|()| true).map_err(|error| classify(error, true))
    }
}

/// Whether `transaction.commit()` will send `COMMIT`, and not just release a savepoint.
///
/// Postgres cannot say, since a savepoint that was rolled back stays open in an outermost transaction
/// too. `tokio-postgres` does not say either, but only an outermost transaction's child is named
/// `sp_1`. So this makes an `sp_1` of its own, then a setting, then a child, and rolls back to the
/// newest `sp_1`. The setting survives only if that was the child.
async fn is_outermost(transaction: &mut Transaction<'_>) -> Result<bool, tokio_postgres::Error> {
    const BEFORE: &str = "SAVEPOINT sp_1; SET LOCAL idemkeys.outermost = 'yes'";
    const AFTER: &str = "ROLLBACK TO sp_1; RELEASE sp_1; SHOW idemkeys.outermost";
    transaction.batch_execute(BEFORE).await?;
    let messages = transaction.transaction().await?.simple_query(AFTER).await?;
    Ok(messages.iter().any(
        |message| matches!(message, SimpleQueryMessage::Row(row) if row.get(0) == Some("yes")),
    ))
}
