//! How the plain engine ends a run whose work is to be committed with its record.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use idemkeys::BoxError;
use idemkeys::sql::Table;
use tokio_postgres::types::Type;

use super::Mutant::*;
use super::engine::{Ending, Engine};
use crate::subject::Work;

/// For the work and its record together.
const DEADLINE: Duration = Duration::from_secs(5);

impl Engine {
    /// Commits the work with its response, or rolls it back and frees the key.
    pub(super) async fn end_with_work(
        self: Arc<Self>,
        request_id: &HeaderValue,
        ending: Ending,
    ) -> Result<(), u16> {
        let commit = self.commit(request_id, &ending);
        if let Ok(Ok(true)) = tokio::time::timeout(DEADLINE, commit).await {
            tokio::spawn(async move { self.wakes.announce(ending.identity).await });
            return Ok(());
        }
        let is_answer_true = ending.kept.is_none() || self.is(AnswersUncommitted);
        // If the commit worked after all, this finds no token to release.
        self.end(Ending { kept: None, ..ending }).await?;
        if is_answer_true { Ok(()) } else { Err(503) }
    }

    /// Says whether the response was stored.
    async fn commit(&self, request_id: &HeaderValue, ending: &Ending) -> Result<bool, BoxError> {
        let Ending { identity, token, kept } = ending;
        let mut work = Work::new(&self.backends);
        let transaction = work.write(request_id).await?;
        let Some(response) = kept else {
            if self.is(FailedRunCommits) {
                transaction.commit().await?;
            }
            return Ok(false);
        };
        if self.is(WorkCommittedFirst) {
            transaction.commit().await?;
            return Ok(ending.write(&*self.store).await?);
        }
        let is_stored = if self.is(RecordCommittedFirst) {
            ending.write(&*self.store).await?
        } else {
            let complete = Table::new(&self.backends.config.table)?.complete_sql() + " RETURNING 1";
            let (identity, token) = (&identity.as_bytes()[..], token.to_string());
            let (status, headers) =
                (response.status().as_u16().cast_signed(), response.headers_json());
            let body: &[u8] = response.body();
            let parameters = [
                (&identity as _, Type::BYTEA),
                (&token as _, Type::TEXT),
                (&status as _, Type::INT2),
                (&headers as _, Type::TEXT),
                (&body as _, Type::BYTEA),
            ];
            !transaction.query_typed(&complete, &parameters).await?.is_empty()
        };
        if is_stored || self.is(StaleHolderCommits) {
            transaction.commit().await?;
        }
        Ok(is_stored)
    }
}
