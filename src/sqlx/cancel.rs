//! Ending statements that nobody waits for any more.
//!
//! A backend that waits for a lock does not notice that its client has gone, so each abandoned
//! statement would leave one behind. sqlx cannot send a cancel request, and asking for the backend's
//! process id would add a round trip to every call. So each statement starts with a comment that is
//! unique to its store, and is found in `pg_stat_activity` by that comment and its age.
//!
//! A statement of the same store that is older still is cancelled with it. Postgres reports that
//! one as rolled back, so the engine can send it again. That would not do for a statement in a
//! user's transaction, which therefore has no comment and is never cancelled.

use std::sync::Arc;
use std::time::Duration;

use sqlx::pool::PoolConnection;
use sqlx::{AssertSqlSafe, Connection, PgConnection, PgPool, Postgres, SqlSafeStr, SqlStr};
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::failure::plain;
use crate::Token;
use crate::backend::millis;
use crate::random::SystemRandom;

/// A statement that ends by itself in this time is spared a second connection.
const GRACE: Duration = Duration::from_millis(100);
/// After this, the connection is closed and its place in the pool is given up in any case.
const DEADLINE: Duration = Duration::from_secs(3);

const CANCEL: &str = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity \
    WHERE state = 'active' AND starts_with(query, $1) \
    AND query_start <= clock_timestamp() - $2 * interval '1 millisecond'";

pub(super) struct Canceller {
    pool: PgPool,
    comment: String,
    /// Held while cancelling, so that it adds at most one connection to the pool's.
    turn: Mutex<()>,
}

impl Canceller {
    pub fn new(pool: PgPool) -> Arc<Self> {
        let comment = format!("/* idemkeys {} */ ", Token::draw(&SystemRandom));
        Arc::new(Self { pool, comment, turn: Mutex::new(()) })
    }

    /// `sql` as a statement that can be cancelled. It must hold users' text only as quoted names.
    pub fn mark(&self, sql: &str) -> SqlStr {
        AssertSqlSafe(Arc::<str>::from(format!("{}{sql}", self.comment))).into_sql_str()
    }

    /// Watches a statement that is about to be sent on `connection`.
    pub fn watch(self: &Arc<Self>, connection: PoolConnection<Postgres>) -> InFlight {
        let connection = Some(connection);
        InFlight { canceller: Some(Arc::clone(self)), sent: Instant::now(), connection }
    }

    async fn cancel(&self, sent: Instant) {
        sleep(GRACE).await;
        let age = millis(sent.elapsed());
        let _turn = self.turn.lock().await;
        let cancelled = async {
            // Not from the pool, all of whose connections may be stuck.
            let mut connection = PgConnection::connect_with(&self.pool.connect_options()).await?;
            sqlx::query(CANCEL).bind(&self.comment).bind(age).execute(&mut connection).await?;
            connection.close().await
        };
        if let Err(error) = cancelled.await.map_err(plain) {
            tracing::debug!(%error, "cannot cancel an abandoned statement");
        }
    }
}

/// If it is dropped before [`answered`](Self::answered), which is how a deadline is missed, it
/// cancels the statement and then closes the connection.
pub(super) struct InFlight {
    canceller: Option<Arc<Canceller>>,
    sent: Instant,
    connection: Option<PoolConnection<Postgres>>,
}

impl InFlight {
    pub fn connection(&mut self) -> &mut PgConnection {
        self.connection.as_mut().expect("it is there until the answer or the drop")
    }

    /// A connection that is not `reusable` is closed, and any other goes back to the pool.
    pub fn answered(mut self, reusable: bool) {
        self.canceller = None;
        if !reusable {
            drop(Doomed(self.connection.take()));
        }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let Some(canceller) = self.canceller.take() else { return };
        let (sent, mut doomed) = (self.sent, Doomed(self.connection.take()));
        let Ok(runtime) = Handle::try_current() else { return };
        // The connection keeps its place in the pool meanwhile, which bounds the number of backends.
        runtime.spawn(timeout(DEADLINE, async move {
            tokio::select! {
                biased;
                () = doomed.statement_ended() => {}
                () = canceller.cancel(sent) => {}
            }
        }));
    }
}

/// A connection that closes when it is dropped. The pool would instead wait for its answer.
struct Doomed(Option<PoolConnection<Postgres>>);

impl Doomed {
    async fn statement_ended(&mut self) {
        if let Some(connection) = &mut self.0 {
            let _ = connection.ping().await;
        }
    }
}

impl Drop for Doomed {
    fn drop(&mut self) {
        drop(self.0.take().map(PoolConnection::detach));
    }
}
