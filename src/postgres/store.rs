//! The store: one row for each identity, and one statement for each operation or batch.

use std::num::NonZeroUsize;
use std::sync::Arc;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_postgres::types::{FromSql, ToSql};
use tokio_postgres::{Column, Row};

use super::connections::{Parameters, Reply};
use super::pool::OwnPool;
use super::statements::{self, Statement};
use super::unlogged::Unlogged;
use super::{Address, Connections};
use crate::backend::{DEFAULT_NAME, millis};
use crate::batch::{MAX_BATCH, check_max_batch};
use crate::sql::driver::{STALE_READS, always_stale, obstacle, unreadable};
use crate::sql::{Completion, Table};
use crate::{
    BoxFuture, Claim, ClaimCall, Fingerprint, Identity, Lifetimes, OptionError, Store, StoreError,
    StoredResponse, Token, UpdateCall, sent,
};

/// Keeps records in a Postgres table. Clones share their connections.
#[derive(Clone)]
pub struct PostgresStore(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub connections: Connections,
    /// Keeps claims from filling the pool's own queue, where they would be ahead of endings. One
    /// engine sees to that itself, but the pool may be yours or the store shared.
    claim_turns: Semaphore,
    max_calls: usize,
    max_batch: usize,
    pub table: Table,
    prepared: bool,
    claim: Statement,
    complete: Statement,
    release: Statement,
    renew: Statement,
    pub claim_batch: Statement,
    pub update_batch: Statement,
}

/// The options of a [`PostgresStore`].
#[derive(Debug, Clone)]
#[must_use]
pub struct PostgresStoreBuilder {
    table: String,
    prepared: bool,
    max_connections: usize,
    max_batch: usize,
}

impl PostgresStoreBuilder {
    /// The table: one name of 1 to 63 bytes, taken exactly as written, and found through the
    /// `search_path`. Default: `idempotency_keys`.
    pub fn table(self, table: impl Into<String>) -> Self {
        Self { table: table.into(), ..self }
    }

    /// Whether to prepare each statement once for each connection, which is the default and much
    /// faster. Turn it off behind a transaction pooler that does not track prepared statements.
    pub fn prepared(self, prepared: bool) -> Self {
        Self { prepared, ..self }
    }

    /// How many connections a store that is made from an address may open. On your pool, how many
    /// claims may be under way at once. Default: 16.
    pub fn max_connections(self, max_connections: usize) -> Self {
        Self { max_connections, ..self }
    }

    /// The most calls in one statement. With 1, each call is a statement of its own. Default: 64.
    pub fn max_batch(self, max_batch: usize) -> Self {
        Self { max_batch, ..self }
    }

    /// Makes a store with a pool of its own. It connects when it is first used, and again whenever
    /// it has to.
    ///
    /// # Errors
    /// If an option cannot be used.
    pub fn connect(self, address: Address) -> Result<PostgresStore, OptionError> {
        let pool = OwnPool::new(address, self.max_connections);
        let max_calls = self.max_connections;
        self.build(pool.into(), max_calls)
    }

    /// Makes a store on your pool or client.
    ///
    /// # Errors
    /// If an option cannot be used.
    pub fn build_on(
        self,
        connections: impl Into<Connections>,
    ) -> Result<PostgresStore, OptionError> {
        // Its size is not known, so there is room for an ending beside each claim.
        let max_calls = self.max_connections.saturating_mul(2);
        self.build(connections.into(), max_calls)
    }

    fn build(
        self,
        connections: Connections,
        max_calls: usize,
    ) -> Result<PostgresStore, OptionError> {
        let table = Table::new(&self.table)?;
        if self.max_connections == 0 {
            return Err(OptionError::new("max_connections", "must be at least 1"));
        }
        Ok(PostgresStore(Arc::new(Inner {
            connections,
            max_calls,
            max_batch: check_max_batch(self.max_batch)?,
            claim_turns: Semaphore::new(self.max_connections.min(Semaphore::MAX_PERMITS)),
            prepared: self.prepared,
            claim: statements::claim(&table),
            complete: statements::complete(&table),
            release: statements::release(&table),
            renew: statements::renew(&table),
            claim_batch: statements::claim_batch(&table),
            update_batch: statements::update_batch(&table),
            table,
        })))
    }
}

impl PostgresStore {
    /// Starts from the default options.
    pub fn builder() -> PostgresStoreBuilder {
        PostgresStoreBuilder {
            table: DEFAULT_NAME.to_owned(),
            prepared: true,
            max_connections: 16,
            max_batch: MAX_BATCH,
        }
    }

    pub(super) async fn turn_to_claim(&self) -> Result<SemaphorePermit<'_>, StoreError> {
        sent::not_yet();
        self.0.claim_turns.acquire().await.map_err(StoreError::transient)
    }

    pub(super) async fn run(
        &self,
        statement: &Statement,
        parameters: Parameters<'_>,
    ) -> Result<Reply, StoreError> {
        self.0.connections.run(statement, parameters, self.0.prepared).await
    }
}

impl Store for PostgresStore {
    fn claim(
        &self,
        identity: Identity,
        fingerprint: Fingerprint,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<Claim, StoreError>> {
        Box::pin(async move {
            let (lease, ttl) = (millis(lifetimes.lease), millis(lifetimes.ttl));
            let parameters: Parameters = &[
                &&identity.as_bytes()[..],
                &&fingerprint.as_bytes()[..],
                &token.to_string(),
                &lease,
                &ttl,
            ];
            let _turn = self.turn_to_claim().await?;
            for _ in 0..STALE_READS {
                if let Some(row) = self.run(&self.0.claim, parameters).await?.rows.first() {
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
        Box::pin(async move {
            let record = Completion::new(identity, token, response);
            Ok(self.run(&self.0.complete, &Completing::new(&record).parameters()).await?.affected
                > 0)
        })
    }

    fn release(&self, identity: Identity, token: Token) -> BoxFuture<'_, Result<bool, StoreError>> {
        Box::pin(async move {
            Ok(self
                .run(&self.0.release, &[&&identity.as_bytes()[..], &token.to_string()])
                .await?
                .affected
                > 0)
        })
    }

    fn renew(
        &self,
        identity: Identity,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        Box::pin(async move {
            let (lease, ttl) = (millis(lifetimes.lease), millis(lifetimes.ttl));
            let parameters: Parameters =
                &[&&identity.as_bytes()[..], &token.to_string(), &lease, &ttl];
            Ok(self.run(&self.0.renew, parameters).await?.affected > 0)
        })
    }

    fn max_calls(&self) -> Option<NonZeroUsize> {
        NonZeroUsize::new(self.0.max_calls)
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

impl std::fmt::Debug for PostgresStore {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("PostgresStore")
            .field("table", &self.0.table)
            .finish_non_exhaustive()
    }
}

/// The parameters of the statement that completes.
pub(super) struct Completing<'a>(&'a [u8], &'a str, i16, Unlogged<&'a str>, Unlogged<&'a [u8]>);

impl<'a> Completing<'a> {
    pub fn new(record: &'a Completion) -> Self {
        let (headers, body) = (Unlogged(record.headers()), Unlogged(record.body()));
        Self(record.identity(), record.token(), record.status(), headers, body)
    }

    pub fn parameters(&self) -> [&(dyn ToSql + Sync); 5] {
        [&self.0, &self.1, &self.2, &self.3, &self.4]
    }
}

pub(super) fn read_claim(row: &Row) -> Result<Claim, StoreError> {
    if column(row, 0)? {
        return Ok(Claim::Claimed);
    }
    let response = match column(row, 2)? {
        Some(status) => Some((status, column(row, 3)?, column(row, 4)?)),
        None => None,
    };
    obstacle(column(row, 1)?, response)
}

pub(super) fn column<'a, T: FromSql<'a>>(row: &'a Row, index: usize) -> Result<T, StoreError> {
    row.try_get(index)
        .map_err(|_| unreadable(row.columns().get(index).map_or("a column", Column::name)))
}
