//! Running one statement on a connection from any source: our pool, the caller's, or one client.

use std::sync::{Arc, Mutex};

use futures_util::TryStreamExt;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Error, Row};

use super::cancel;
use super::failure::{classify, is_collision, leaves_reusable};
use super::statements::Statement;
use crate::sql::driver::COLLISIONS;
use crate::{BoxError, BoxFuture, StoreError, lock, sent};

/// A pool of your own. The `deadpool` feature implements it for `deadpool_postgres::Pool`.
pub trait Pool: Send + Sync + 'static {
    /// Lends a connection that is not in a transaction. It is dropped after one statement.
    fn get(&self) -> BoxFuture<'_, Result<Box<dyn Pooled + '_>, BoxError>>;
}

/// A connection on loan from a [`Pool`].
pub trait Pooled: Send + Sync {
    /// The connection.
    fn client(&self) -> &Client;

    /// The statement from this connection's cache, prepared first if need be. The default keeps no
    /// cache and answers `None`, so that statements are planned every time.
    fn prepare<'a>(
        &'a self,
        text: &'a str,
        types: &'a [Type],
    ) -> BoxFuture<'a, Result<Option<tokio_postgres::Statement>, Error>> {
        let _ = (text, types);
        Box::pin(async { Ok(None) })
    }

    /// Takes the connection out of the pool, because it failed or missed a deadline.
    fn discard(self: Box<Self>);

    /// Gives up on the statement that is running. The default asks Postgres to cancel it, which
    /// needs a client from `tokio_postgres::connect`, and discards the connection.
    fn abandon(self: Box<Self>) {
        cancel::in_background(self.client().cancel_token());
        self.discard();
    }
}

/// Connections of your own: made from a [`Pool`], or from one `Arc<tokio_postgres::Client>`.
///
/// One client carries all calls in turn, must not be used for transactions meanwhile, and cannot be
/// replaced if it hangs or fails.
pub struct Connections(Box<dyn Pool>);

impl<P: Pool> From<P> for Connections {
    fn from(pool: P) -> Self {
        Self(Box::new(pool))
    }
}

impl From<Arc<Client>> for Connections {
    fn from(client: Arc<Client>) -> Self {
        Self::from(Single { client, cache: Cache::default() })
    }
}

impl std::fmt::Debug for Connections {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Connections").finish_non_exhaustive()
    }
}

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Reply {
    pub rows: Vec<Row>,
    pub affected: u64,
}

impl Connections {
    /// Runs a statement as its own transaction, again if that met another.
    pub(super) async fn run(
        &self,
        statement: &Statement,
        parameters: Parameters<'_>,
        prepare: bool,
    ) -> Result<Reply, StoreError> {
        sent::not_yet();
        let loan = self.borrow().await?;
        let cached = if prepare {
            loan.pooled().prepare(&statement.text, statement.parameters).await
        } else {
            Ok(None)
        };
        let prepared = match cached {
            Ok(prepared) => prepared,
            Err(error) => return loan.end(Err(error)).map_err(|error| classify(error, false)),
        };
        sent::now();
        let mut sends = 0;
        loop {
            let reply =
                send(loan.pooled().client(), statement, prepared.as_ref(), parameters).await;
            sends += 1;
            if sends == COLLISIONS || !reply.as_ref().is_err_and(is_collision) {
                return loan.end(reply).map_err(|error| classify(error, true));
            }
        }
    }

    /// Runs a simple query.
    pub(super) async fn run_simple(&self, text: &str) -> Result<(), StoreError> {
        let loan = self.borrow().await?;
        let done = loan.pooled().client().batch_execute(text).await;
        loan.end(done).map_err(|error| classify(error, true))
    }

    async fn borrow(&self) -> Result<Loan<'_>, StoreError> {
        Ok(Loan(Some(self.0.get().await.map_err(StoreError::transient)?)))
    }
}

/// One round trip, whether the statement is prepared or not.
pub(super) async fn send(
    client: &Client,
    statement: &Statement,
    prepared: Option<&tokio_postgres::Statement>,
    parameters: Parameters<'_>,
) -> Result<Reply, Error> {
    let stream = match prepared {
        Some(prepared) => client.query_raw(prepared, parameters.iter().copied()).await?,
        None => {
            let typed: Vec<_> =
                parameters.iter().copied().zip(statement.parameters.iter().cloned()).collect();
            client.query_typed_raw(&statement.text, typed).await?
        }
    };
    // Read to the end: a row counts only once the commit that follows it has worked.
    let (mut stream, mut rows) = (std::pin::pin!(stream), Vec::new());
    while let Some(row) = stream.try_next().await? {
        rows.push(row);
    }
    Ok(Reply { rows, affected: stream.rows_affected().unwrap_or(0) })
}

/// Abandons its statement if it is dropped before the reply, which is how a deadline is missed.
struct Loan<'a>(Option<Box<dyn Pooled + 'a>>);

impl Loan<'_> {
    fn pooled(&self) -> &dyn Pooled {
        self.0.as_deref().expect("a loan holds its connection until it ends")
    }

    fn end<T>(mut self, reply: Result<T, Error>) -> Result<T, Error> {
        let is_reusable = reply.as_ref().err().is_none_or(leaves_reusable);
        if let Some(broken) = self.0.take().filter(|_| !is_reusable) {
            broken.discard();
        }
        reply
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        if let Some(pooled) = self.0.take() {
            pooled.abandon();
        }
    }
}

/// The statements prepared on one connection: only those of one store.
#[derive(Default)]
pub(super) struct Cache(Mutex<Vec<(String, tokio_postgres::Statement)>>);

impl Cache {
    pub async fn prepare(
        &self,
        client: &Client,
        text: &str,
        types: &[Type],
    ) -> Result<Option<tokio_postgres::Statement>, Error> {
        if let Some(found) = self.find(text) {
            return Ok(Some(found));
        }
        let prepared = client.prepare_typed(text, types).await?;
        if self.find(text).is_none() {
            lock(&self.0).push((text.to_owned(), prepared.clone()));
        }
        Ok(Some(prepared))
    }

    fn find(&self, text: &str) -> Option<tokio_postgres::Statement> {
        lock(&self.0).iter().find(|(known, _)| known == text).map(|(_, prepared)| prepared.clone())
    }
}

struct Single {
    client: Arc<Client>,
    cache: Cache,
}

impl Pool for Single {
    fn get(&self) -> BoxFuture<'_, Result<Box<dyn Pooled + '_>, BoxError>> {
        Box::pin(async move {
            if self.client.is_closed() {
                return Err("postgres: the connection that was given is closed".into());
            }
            Ok(Box::new(self) as Box<dyn Pooled>)
        })
    }
}

impl Pooled for &Single {
    fn client(&self) -> &Client {
        &self.client
    }

    fn prepare<'a>(
        &'a self,
        text: &'a str,
        types: &'a [Type],
    ) -> BoxFuture<'a, Result<Option<tokio_postgres::Statement>, Error>> {
        Box::pin(self.cache.prepare(&self.client, text, types))
    }

    fn discard(self: Box<Self>) {}

    /// The client is shared, so a cancel request could hit somebody else's statement.
    fn abandon(self: Box<Self>) {}
}
