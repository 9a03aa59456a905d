//! A transaction that can be committed only together with its request's response.

use std::ops::{Deref, DerefMut};

use bytes::Bytes;
use http::Response;
use http_body::Body as HttpBody;
use sqlx::{PgConnection, Postgres, Transaction};

use super::SqlxStore;
use crate::layer::{Body, ExactlyOnce};
use crate::{BoxError, Error};

/// A request's one transaction. Run queries on `&mut *transaction`, as with sqlx's own.
///
/// Dropping it rolls the work back, and the layer then frees the key. [`ExactlyOnce`] has the rules.
#[derive(Debug)]
#[must_use = "the work is rolled back without a commit"]
pub struct SqlxTransaction<'c> {
    store: SqlxStore,
    once: ExactlyOnce,
    transaction: Transaction<'c, Postgres>,
}

impl SqlxStore {
    /// Begins the request's transaction on the store's pool.
    ///
    /// # Errors
    /// As for `PgPool::begin`.
    pub async fn begin(&self, once: &ExactlyOnce) -> sqlx::Result<SqlxTransaction<'static>> {
        Ok(self.adopt(once, self.0.connections.pool.begin().await?))
    }

    /// Like [`begin`](Self::begin), for a transaction that you began, in the store's database.
    /// Above `READ COMMITTED`, a renewal of the lease during the transaction makes its commit fail.
    pub fn adopt<'c>(
        &self,
        once: &ExactlyOnce,
        transaction: Transaction<'c, Postgres>,
    ) -> SqlxTransaction<'c> {
        SqlxTransaction { store: self.clone(), once: once.clone(), transaction }
    }
}

impl SqlxTransaction<'_> {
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

impl Deref for SqlxTransaction<'_> {
    type Target = PgConnection;

    fn deref(&self) -> &PgConnection {
        &self.transaction
    }
}

impl DerefMut for SqlxTransaction<'_> {
    fn deref_mut(&mut self) -> &mut PgConnection {
        &mut self.transaction
    }
}
