//! A transaction that can be committed only together with its request's response.

use std::ops::{Deref, DerefMut};

use bytes::Bytes;
use http::Response;
use http_body::Body as HttpBody;
use tokio_postgres::{Client, Transaction};

use super::PostgresStore;
use crate::layer::{Body, ExactlyOnce};
use crate::{BoxError, Error};

/// A request's one transaction, with the query methods of `tokio_postgres::Transaction`.
///
/// Dropping it rolls the work back, and the layer then frees the key. [`ExactlyOnce`] has the rules.
#[must_use = "the work is rolled back without a commit"]
pub struct PostgresTransaction<'c> {
    store: PostgresStore,
    once: ExactlyOnce,
    transaction: Transaction<'c>,
}

impl PostgresStore {
    /// Begins the request's transaction on `client`, which must be connected to the store's database.
    ///
    /// # Errors
    /// As for `Client::transaction`.
    pub async fn begin<'c>(
        &self,
        once: &ExactlyOnce,
        client: &'c mut Client,
    ) -> Result<PostgresTransaction<'c>, tokio_postgres::Error> {
        Ok(self.adopt(once, client.transaction().await?))
    }

    /// Like [`begin`](Self::begin), for a transaction that you began. Above `READ COMMITTED`, a
    /// renewal of the lease during the transaction makes its commit fail.
    pub fn adopt<'c>(
        &self,
        once: &ExactlyOnce,
        transaction: Transaction<'c>,
    ) -> PostgresTransaction<'c> {
        PostgresTransaction { store: self.clone(), once: once.clone(), transaction }
    }
}

impl PostgresTransaction<'_> {
    /// Commits the work and `response` together, and gives the response back to be returned.
    ///
    /// # Errors
    /// As for [`ExactlyOnce::commit_with`]. A savepoint is refused.
    pub async fn commit<B>(self, response: Response<B>) -> Result<Response<Body>, Error>
    where
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let Self { store, once, transaction } = self;
        once.commit_with(response, |record| store.commit_record(transaction, record)).await
    }
}

impl<'c> Deref for PostgresTransaction<'c> {
    type Target = Transaction<'c>;

    fn deref(&self) -> &Transaction<'c> {
        &self.transaction
    }
}

impl DerefMut for PostgresTransaction<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.transaction
    }
}

impl std::fmt::Debug for PostgresTransaction<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("PostgresTransaction")
            .field("once", &self.once)
            .finish_non_exhaustive()
    }
}
