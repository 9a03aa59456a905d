//! Running one statement on a connection from the pool.

use std::sync::Arc;

use futures_util::TryStreamExt;
use sqlx::postgres::PgRow;
use sqlx::{Column, Decode, Either, Execute, Executor, PgConnection, PgPool, Postgres, Row, Type};

use super::cancel::Canceller;
use super::failure::{classify, plain, rollback};
use crate::sql::driver::{COLLISIONS, unreadable};
use crate::{StoreError, sent};

pub(super) struct Connections {
    pub pool: PgPool,
    pub canceller: Arc<Canceller>,
}

#[derive(Default)]
pub(super) struct Reply {
    pub rows: Vec<PgRow>,
    pub affected: u64,
}

impl Connections {
    pub fn new(pool: PgPool) -> Self {
        Self { canceller: Canceller::new(pool.clone()), pool }
    }

    /// Runs a statement as its own transaction, again if that met another.
    pub async fn run<'q, Q>(&self, statement: impl Fn() -> Q) -> Result<Reply, StoreError>
    where
        Q: Execute<'q, Postgres> + 'q,
    {
        sent::not_yet();
        let acquired = self.pool.acquire().await;
        let connection = acquired.map_err(|error| StoreError::transient(plain(error)))?;
        let mut in_flight = self.canceller.watch(connection);
        sent::now();
        let mut sends = 0;
        loop {
            let reply = send(in_flight.connection(), statement()).await;
            let failure = reply.as_ref().err().map(rollback);
            sends += 1;
            if sends == COLLISIONS || !failure.is_some_and(|failure| failure.is_collision()) {
                in_flight.answered(failure.is_none_or(|failure| failure.leaves_reusable()));
                return reply.map_err(|error| classify(error, true));
            }
        }
    }
}

/// Reads to the end: a row counts only once the commit that follows it has worked.
async fn send<'q>(
    connection: &mut PgConnection,
    statement: impl Execute<'q, Postgres> + 'q,
) -> sqlx::Result<Reply> {
    let (mut results, mut reply) = (connection.fetch_many(statement), Reply::default());
    while let Some(result) = results.try_next().await? {
        match result {
            Either::Left(done) => reply.affected += done.rows_affected(),
            Either::Right(row) => reply.rows.push(row),
        }
    }
    Ok(reply)
}

pub(super) fn column<'r, T>(row: &'r PgRow, index: usize) -> Result<T, StoreError>
where
    T: Decode<'r, Postgres> + Type<Postgres>,
{
    row.try_get(index)
        .map_err(|_| unreadable(row.columns().get(index).map_or("a column", Column::name)))
}
