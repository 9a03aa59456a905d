//! Committing a record in the caller's sqlx transaction.

use sqlx::{AssertSqlSafe, Postgres, SqlSafeStr, Transaction};
use sqlx_core::transaction::TransactionManager;

use super::SqlxStore;
use super::failure::classify;
use super::store::complete_query;
use crate::sql::Completion;
use crate::sql::driver::on_a_savepoint;
use crate::{Attempt, Error, StoreError, StoredResponse};

impl SqlxStore {
    /// Stores `response` inside `transaction`, commits it, and then announces the key. This is for
    /// an attempt from [`IdempotencyKeys::begin`](crate::IdempotencyKeys::begin); under the layer,
    /// use this store's `begin`.
    ///
    /// `attempt` must come from an engine on this store, and `transaction` must be in the same
    /// database. A savepoint is refused.
    ///
    /// # Errors
    /// As for [`Attempt::commit_with`].
    pub async fn commit(
        &self,
        attempt: Attempt,
        transaction: Transaction<'_, Postgres>,
        response: &StoredResponse,
    ) -> Result<(), Error> {
        attempt.commit_with(response, |record| self.commit_record(transaction, record)).await
    }

    /// Says whether the token held the key.
    pub(super) async fn commit_record(
        &self,
        mut transaction: Transaction<'_, Postgres>,
        record: Completion,
    ) -> Result<bool, StoreError> {
        let stored = self.store_record(&mut transaction, &record).await;
        if matches!(stored, Ok(true)) {
            transaction.commit().await.map_err(|error| classify(error, true))?;
        } else {
            // Dropping it would keep its locks until the connection is next used.
            let _ = transaction.rollback().await;
        }
        stored
    }

    async fn store_record(
        &self,
        transaction: &mut Transaction<'_, Postgres>,
        record: &Completion,
    ) -> Result<bool, StoreError> {
        if <Postgres as sqlx::Database>::TransactionManager::get_transaction_depth(transaction) > 1
        {
            return Err(on_a_savepoint());
        }
        let sql = AssertSqlSafe(self.0.table.complete_sql()).into_sql_str();
        let updated = complete_query(sql, record).execute(&mut **transaction).await;
        // With no `COMMIT` sent, even a broken connection leaves no doubt.
        Ok(updated.map_err(|error| classify(error, false))?.rows_affected() > 0)
    }
}
