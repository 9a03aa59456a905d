//! Completing an attempt in the caller's transaction, so that the work and its record commit
//! together and no crash can fall between them.

use std::time::Duration;

use tokio_postgres::Transaction;

use super::PostgresStore;
use super::connections::send;
use super::failure::classify;
use super::store::Completion;
use crate::{Attempt, Ending, Error, ErrorKind, StoreError, StoredResponse};

impl PostgresStore {
    /// Stores `response` inside `transaction`, commits it, and then announces the key. Work that was
    /// done in the transaction thus happens exactly once, wherever a server dies.
    ///
    /// `attempt` must come from an engine on this store, and `transaction` must be a top-level one in
    /// the same database. Begin it after the claim. Above `READ COMMITTED`, a renewal during the
    /// transaction makes it fail, so choose a long enough lease there instead.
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
    /// Each is also reported. After any, do not send `response`: let the client retry.
    ///
    /// - [`LeaseLost`](ErrorKind::LeaseLost): the key was taken over, and the work is rolled back.
    /// - [`CompleteFailed`](ErrorKind::CompleteFailed): Postgres refused, so the work is rolled back
    ///   and the key released. Or the connection failed, and then a retry is replayed if the commit
    ///   worked, and runs after the lease if not.
    pub async fn commit(
        &self,
        attempt: Attempt,
        transaction: Transaction<'_>,
        response: &StoredResponse,
    ) -> Result<(), Error> {
        attempt.start_ending();
        let (identity, deadline) = (attempt.identity(), attempt.store_deadline());
        let completion = Completion::new(identity, attempt.token(), response);
        let failed = |cause| attempt.report(Error::new(ErrorKind::CompleteFailed).because(cause));
        let (ending, outcome) = match self.commit_within(deadline, transaction, &completion).await {
            Ok(true) => (Ending::Completed, Ok(())),
            Ok(false) => (Ending::Lost, Err(Error::new(ErrorKind::LeaseLost).about(identity))),
            Err(cause) if cause.is_unknown() => (Ending::Unknown, Err(failed(cause))),
            Err(cause) => {
                let error = failed(cause);
                // The engine reports and retries a release that fails.
                let _ = attempt.release().await;
                return Err(error);
            }
        };
        attempt.ended_elsewhere(ending);
        outcome
    }

    /// Says whether the token held the key. On every path but `COMMIT`, dropping the transaction
    /// rolls it back.
    async fn commit_within(
        &self,
        deadline: Duration,
        transaction: Transaction<'_>,
        completion: &Completion<'_>,
    ) -> Result<bool, StoreError> {
        let commit = async {
            let stored = send(
                transaction.client(),
                self.complete_statement(),
                None,
                &completion.parameters(),
            )
            .await?;
            if stored.affected == 0 {
                return Ok(false);
            }
            transaction.commit().await.map(|()| true)
        };
        match tokio::time::timeout(deadline, commit).await {
            Ok(committed) => committed.map_err(|error| classify(error, true)),
            Err(_) => {
                Err(StoreError::unknown(format!("postgres: committing took over {deadline:?}")))
            }
        }
    }
}
