//! The store: one row for each identity, and one statement for each operation or batch.

use std::num::NonZeroUsize;
use std::sync::Arc;

use sqlx::postgres::{PgArguments, PgRow};
use sqlx::query::Query;
use sqlx::{PgPool, Postgres, SqlStr};

use super::connections::{Connections, column};
use crate::backend::{DEFAULT_NAME, millis};
use crate::batch::{MAX_BATCH, check_max_batch};
use crate::sql::driver::{STALE_READS, always_stale, obstacle};
use crate::sql::{Completion, Table, batch, statements};
use crate::{
    BoxFuture, Claim, ClaimCall, Fingerprint, Identity, Lifetimes, OptionError, Store, StoreError,
    StoredResponse, Token, UpdateCall,
};

/// Keeps records in a Postgres table, through a `PgPool`. It holds a connection for one statement
/// at a time, and none while a handler runs.
#[derive(Clone)]
pub struct SqlxStore(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub connections: Connections,
    pub table: Table,
    claim: SqlStr,
    complete: SqlStr,
    release: SqlStr,
    renew: SqlStr,
    pub claim_batch: SqlStr,
    pub update_batch: SqlStr,
    max_batch: usize,
}

/// The options of an [`SqlxStore`].
#[derive(Debug, Clone)]
#[must_use]
pub struct SqlxStoreBuilder {
    table: String,
    max_batch: usize,
}

impl SqlxStoreBuilder {
    /// The table: one name of 1 to 63 bytes, taken exactly as written, and found through the
    /// `search_path`. Default: `idempotency_keys`.
    pub fn table(self, table: impl Into<String>) -> Self {
        Self { table: table.into(), ..self }
    }

    /// The most calls in one statement. With 1, each call is a statement of its own. Default: 64.
    pub fn max_batch(self, max_batch: usize) -> Self {
        Self { max_batch, ..self }
    }

    /// Makes a store on your pool. It sends nothing yet.
    ///
    /// # Errors
    /// If an option cannot be used.
    pub fn build_on(self, pool: PgPool) -> Result<SqlxStore, OptionError> {
        let (table, connections) = (Table::new(&self.table)?, Connections::new(pool));
        let mark = |sql: String| connections.canceller.mark(&sql);
        Ok(SqlxStore(Arc::new(Inner {
            claim: mark(statements::claim(&table)),
            complete: mark(table.complete_sql()),
            release: mark(statements::release(&table)),
            renew: mark(statements::renew(&table)),
            claim_batch: mark(batch::claim(&table)),
            update_batch: mark(batch::update(&table)),
            max_batch: check_max_batch(self.max_batch)?,
            connections,
            table,
        })))
    }
}

impl SqlxStore {
    /// Starts from the default options.
    pub fn builder() -> SqlxStoreBuilder {
        SqlxStoreBuilder { table: DEFAULT_NAME.to_owned(), max_batch: MAX_BATCH }
    }

    async fn changes_a_row<'q>(
        &self,
        query: impl Fn() -> Query<'q, Postgres, PgArguments>,
    ) -> Result<bool, StoreError> {
        Ok(self.0.connections.run(query).await?.affected > 0)
    }
}

impl Store for SqlxStore {
    fn claim(
        &self,
        identity: Identity,
        fingerprint: Fingerprint,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<Claim, StoreError>> {
        let query = move || {
            sqlx::query(self.0.claim.clone())
                .bind(identity.as_bytes())
                .bind(fingerprint.as_bytes())
                .bind(token.to_string())
                .bind(millis(lifetimes.lease))
                .bind(millis(lifetimes.ttl))
        };
        Box::pin(async move {
            for _ in 0..STALE_READS {
                if let Some(row) = self.0.connections.run(query).await?.rows.first() {
                    return read_claim(row);
                }
            }
            Err(always_stale())
        })
    }

    fn complete(
        &self,
        identity: Identity,
        token: Token,
        response: StoredResponse,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        let record = Completion::new(identity, token, response);
        Box::pin(self.changes_a_row(move || complete_query(self.0.complete.clone(), &record)))
    }

    fn release(&self, identity: Identity, token: Token) -> BoxFuture<'_, Result<bool, StoreError>> {
        Box::pin(self.changes_a_row(move || {
            sqlx::query(self.0.release.clone()).bind(identity.as_bytes()).bind(token.to_string())
        }))
    }

    fn renew(
        &self,
        identity: Identity,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        Box::pin(self.changes_a_row(move || {
            sqlx::query(self.0.renew.clone())
                .bind(identity.as_bytes())
                .bind(token.to_string())
                .bind(millis(lifetimes.lease))
                .bind(millis(lifetimes.ttl))
        }))
    }

    fn max_calls(&self) -> Option<NonZeroUsize> {
        NonZeroUsize::new(self.0.connections.pool.options().get_max_connections() as usize)
    }

    fn max_batch(&self) -> usize {
        self.0.max_batch
    }

    fn claim_batch<'a>(
        &'a self,
        calls: &'a [ClaimCall],
        lifetimes: Lifetimes,
    ) -> BoxFuture<'a, Result<Vec<Option<Claim>>, StoreError>> {
        Box::pin(self.claim_all(calls, lifetimes))
    }

    fn update_batch<'a>(
        &'a self,
        calls: &'a [UpdateCall],
        lifetimes: Lifetimes,
    ) -> BoxFuture<'a, Result<Vec<Option<bool>>, StoreError>> {
        Box::pin(self.update_all(calls, lifetimes))
    }
}

impl std::fmt::Debug for SqlxStore {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("SqlxStore").field("table", &self.0.table).finish_non_exhaustive()
    }
}

pub(super) fn complete_query(
    sql: SqlStr,
    record: &Completion,
) -> Query<'static, Postgres, PgArguments> {
    sqlx::query(sql)
        .bind(record.identity())
        .bind(record.token())
        .bind(record.status())
        .bind(record.headers())
        .bind(record.body())
}

pub(super) fn read_claim(row: &PgRow) -> Result<Claim, StoreError> {
    if column(row, 0)? {
        return Ok(Claim::Claimed);
    }
    let response = match column(row, 2)? {
        Some(status) => Some((status, column(row, 3)?, column(row, 4)?)),
        None => None,
    };
    obstacle(column(row, 1)?, response)
}
