//! The store: one row for each identity, and one statement for each operation.

use std::num::NonZeroUsize;
use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_postgres::Row;
use tokio_postgres::types::FromSql;

use super::connections::{Parameters, Reply};
use super::pool::OwnPool;
use super::statements::{self, Statement};
use super::unlogged::Unlogged;
use super::{Address, Connections, check_name};
use crate::link::{DEFAULT_NAME, millis};
use crate::{
    BoxFuture, Claim, Fingerprint, Identity, Lifetimes, OptionError, Store, StoreError,
    StoredResponse, Token, sent,
};

/// How often a claim reads again after losing its write. Each time, some other write has won.
const STALE_READS: usize = 16;

/// Keeps records in a Postgres table. Clones share their connections.
#[derive(Clone)]
pub struct PostgresStore(Arc<Inner>);

struct Inner {
    connections: Connections,
    /// Keeps claims from filling the pool's own queue, where they would be ahead of endings. One
    /// engine sees to that itself, but the pool may be yours or the store shared.
    claim_turns: Semaphore,
    max_calls: usize,
    table: String,
    prepared: bool,
    claim: Statement,
    complete: Statement,
    release: Statement,
    renew: Statement,
}

/// The options of a [`PostgresStore`].
#[derive(Debug, Clone)]
#[must_use]
pub struct PostgresStoreBuilder {
    table: String,
    prepared: bool,
    max_connections: usize,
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
        check_name("table", &self.table)?;
        if self.max_connections == 0 {
            return Err(OptionError::new("max_connections", "must be at least 1"));
        }
        Ok(PostgresStore(Arc::new(Inner {
            connections,
            max_calls,
            claim_turns: Semaphore::new(self.max_connections.min(Semaphore::MAX_PERMITS)),
            prepared: self.prepared,
            claim: statements::claim(&self.table),
            complete: statements::complete(&self.table),
            release: statements::release(&self.table),
            renew: statements::renew(&self.table),
            table: self.table,
        })))
    }
}

impl PostgresStore {
    /// Starts from the default options.
    pub fn builder() -> PostgresStoreBuilder {
        PostgresStoreBuilder { table: DEFAULT_NAME.to_owned(), prepared: true, max_connections: 16 }
    }

    /// Creates the table if it is not there. Any number of servers may do so at once.
    ///
    /// It has no deadline of its own, and is safe to drop.
    ///
    /// # Errors
    /// If Postgres cannot be reached, or refuses.
    pub async fn create_table(&self) -> Result<(), StoreError> {
        let Inner { connections, table, .. } = &*self.0;
        // `IF NOT EXISTS` needs the right to create, and looks in the first schema of the path only.
        if connections.run_simple(&statements::find_table(table)).await.is_ok() {
            return Ok(());
        }
        connections.run_simple(&statements::create_table(table)).await
    }

    /// Deletes the rows of keys that have ended, and says how many. They already count as absent, so
    /// this only frees space.
    ///
    /// Each transaction deletes at most `batch_size` rows (at least one), and skips locked rows.
    /// It has no deadline of its own, and is safe to drop.
    ///
    /// # Errors
    /// If Postgres cannot be reached, or refuses. Earlier batches stay deleted.
    pub async fn delete_expired(&self, batch_size: u32) -> Result<u64, StoreError> {
        let (statement, batch_size) =
            (statements::delete_expired(&self.0.table), batch_size.max(1));
        let (mut after, mut deleted) = (Vec::<u8>::new(), 0);
        loop {
            // Unprepared, so that the plan suits the table as it is now.
            let batch = self
                .0
                .connections
                .run(&statement, &[&after, &i64::from(batch_size)], false)
                .await?;
            deleted += batch.affected;
            if batch.affected < u64::from(batch_size) {
                return Ok(deleted);
            }
            for row in &batch.rows {
                after = after.max(column(row, 0)?);
            }
        }
    }

    pub(super) fn complete_statement(&self) -> &Statement {
        &self.0.complete
    }

    async fn run(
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
            sent::not_yet();
            let _turn = self.0.claim_turns.acquire().await.map_err(StoreError::transient)?;
            for _ in 0..STALE_READS {
                if let Some(row) = self.run(&self.0.claim, parameters).await?.rows.first() {
                    return read_claim(row);
                }
            }
            Err(StoreError::transient("postgres: the record changed during every try to claim it"))
        })
    }

    fn complete(
        &self,
        identity: Identity,
        token: Token,
        response: StoredResponse,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        Box::pin(async move {
            let completion = Completion::new(identity, token, &response);
            Ok(self.run(&self.0.complete, &completion.parameters()).await?.affected > 0)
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
pub(super) struct Completion<'a> {
    identity: Vec<u8>,
    token: String,
    status: i16,
    headers: Unlogged<String>,
    body: Unlogged<&'a [u8]>,
}

impl<'a> Completion<'a> {
    pub fn new(identity: Identity, token: Token, response: &'a StoredResponse) -> Self {
        Self {
            identity: identity.as_bytes().to_vec(),
            token: token.to_string(),
            status: response.status().as_u16().cast_signed(),
            headers: Unlogged(response.headers_json()),
            body: Unlogged(response.body()),
        }
    }

    pub fn parameters(&self) -> [&(dyn tokio_postgres::types::ToSql + Sync); 5] {
        [&self.identity, &self.token, &self.status, &self.headers, &self.body]
    }
}

fn read_claim(row: &Row) -> Result<Claim, StoreError> {
    if column(row, 0)? {
        return Ok(Claim::Claimed);
    }
    let bytes = column::<&[u8]>(row, 1)?
        .try_into()
        .map_err(|_| corrupt("the fingerprint is not 32 bytes"))?;
    let fingerprint = Fingerprint::from_bytes(bytes);
    let Some(status) = column::<Option<i16>>(row, 2)? else {
        return Ok(Claim::Running(fingerprint));
    };
    let (headers, body): (&str, Vec<u8>) = (column(row, 3)?, column(row, 4)?);
    let response = StoredResponse::decode(status.cast_unsigned(), headers.as_bytes(), body)
        .map_err(corrupt)?;
    Ok(Claim::Completed(fingerprint, response))
}

fn column<'a, T: FromSql<'a>>(row: &'a Row, index: usize) -> Result<T, StoreError> {
    row.try_get(index).map_err(|_| {
        let name = row.columns().get(index).map_or("a column", |column| column.name());
        corrupt(format!("{name} is null, missing or of another type"))
    })
}

fn corrupt(cause: impl std::fmt::Display) -> StoreError {
    StoreError::permanent(format!("postgres: the record cannot be read: {cause}"))
}
