//! Completing an attempt in the caller's transaction, so that the work and its record commit
//! together and no crash can fall between them.
//!
//! It is always safe to release a key whose work is all in that transaction. If the release comes
//! first, the record no longer holds the token and the transaction is rolled back. If it comes
//! second, it waits for the row's lock, and then finds no token to release.

use std::fmt;

use crate::{Attempt, Ending, Error, ErrorKind, Identity, StoreError, StoredResponse};

/// The parameters of [`Table::complete_sql`](super::Table::complete_sql), in order.
pub struct Completion {
    identity: Identity,
    token: String,
    headers: String,
    response: StoredResponse,
}

impl Completion {
    pub(crate) fn new(identity: Identity, token: crate::Token, response: StoredResponse) -> Self {
        Self { identity, token: token.to_string(), headers: response.headers_json(), response }
    }

    /// `$1`, a `bytea`.
    pub fn identity(&self) -> &[u8] {
        self.identity.as_bytes()
    }

    /// `$2`, a `text`.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// `$3`, a `smallint`.
    pub fn status(&self) -> i16 {
        self.response.status().as_u16().cast_signed()
    }

    /// `$4`, a `text` that holds JSON.
    pub fn headers(&self) -> &str {
        &self.headers
    }

    /// `$5`, a `bytea`.
    pub fn body(&self) -> &[u8] {
        self.response.body()
    }
}

impl fmt::Debug for Completion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Completion");
        fields.field("identity", &self.identity).finish_non_exhaustive()
    }
}

impl Attempt {
    /// Has `commit` store `response` in the transaction that holds all the work, with any Postgres
    /// driver, and then announces the key.
    ///
    /// `commit` runs [`Table::complete_sql`](super::Table::complete_sql) in that transaction, which
    /// must be a top-level one, and has the store's deadline to answer:
    ///
    /// - `Ok(true)` if a row was updated and the transaction has committed;
    /// - `Ok(false)` if no row was updated, after rolling back;
    /// - [`StoreError::unknown`] if the commit may have worked, and another class if it did not.
    ///
    /// # Errors
    /// Each is also reported. After any, do not send `response`: let the client retry.
    ///
    /// - [`LeaseLost`](ErrorKind::LeaseLost): the key was taken over, and the work is rolled back.
    /// - [`CompleteFailed`](ErrorKind::CompleteFailed): a retry is replayed if the commit worked
    ///   after all, and runs if not.
    pub async fn commit_with<F>(
        self,
        response: &StoredResponse,
        commit: impl FnOnce(Completion) -> F,
    ) -> Result<(), Error>
    where
        F: Future<Output = Result<bool, StoreError>>,
    {
        let Err((error, attempt)) = self.try_commit(response, commit).await else { return Ok(()) };
        if let Some(attempt) = attempt {
            // The engine reports a release that fails.
            let _ = attempt.release().await;
        }
        Err(error)
    }

    /// Gives the attempt back if the transaction is known not to have committed, and the key may
    /// still be held.
    pub(crate) async fn try_commit<F>(
        mut self,
        response: &StoredResponse,
        commit: impl FnOnce(Completion) -> F,
    ) -> Result<(), (Error, Option<Self>)>
    where
        F: Future<Output = Result<bool, StoreError>>,
    {
        self.start_ending();
        let (identity, deadline) = (self.identity(), self.store_deadline());
        let commit = commit(Completion::new(identity, self.token(), response.clone()));
        // Unless there is an answer: the caller may give up, or the connection may fail.
        self.release_on_drop(true);
        let committed = tokio::time::timeout(deadline, commit).await.unwrap_or_else(|_| {
            Err(StoreError::unknown(format!("postgres: committing took over {deadline:?}")))
        });
        let is_unknown = committed.as_ref().is_err_and(StoreError::is_unknown);
        self.release_on_drop(is_unknown);
        let failed = |cause| self.report(Error::new(ErrorKind::CompleteFailed).because(cause));
        let (ending, outcome) = match committed {
            Ok(true) => (Ending::Completed, Ok(())),
            Ok(false) => (Ending::Lost, Err(Error::new(ErrorKind::LeaseLost).about(identity))),
            Err(cause) if is_unknown => (Ending::Unknown, Err(failed(cause))),
            Err(cause) => return Err((failed(cause), Some(self))),
        };
        self.ended_elsewhere(ending);
        outcome.map_err(|error| (error, None))
    }
}
