//! A private, real Postgres behind the simulated network, in lock-step with simulated time.
//!
//! Only one backend process runs at a time, and simulated time stands still while it does. One that
//! comes to wait for a lock is stopped with `SIGSTOP`, and goes on only when the simulation gives
//! it its turn. So nothing that the operating system decides reaches a history.

mod backend;
mod client;
mod cluster;
mod connection;
mod exchange;
mod extended;
mod rewrite;
mod server;
mod session;
mod simple;
mod startup;
#[cfg(test)]
mod tests;
mod timeouts;
mod wait;

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use self::cluster::Cluster;
use self::rewrite::Traits;
pub(super) use self::server::Server;
use crate::databases::{DatabaseError, Kind};

/// Real Postgres for any number of simulated runs. Clones share it.
///
/// Each run that is under way has a server to itself, since runs on one server would meet in its
/// snapshots and its queue of notifications. The servers end when the last clone is dropped.
#[derive(Clone)]
pub struct RealPostgres(Arc<Shared>);

struct Shared {
    /// Already rewritten.
    schema: String,
    schema_traits: Traits,
    idle: Mutex<Vec<Cluster>>,
    caveats: Mutex<BTreeSet<String>>,
}

/// Why real Postgres could not be made ready for a run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RealPostgresError {
    /// It is not installed, or did not start.
    #[error(transparent)]
    Start(#[from] DatabaseError),
    /// It refused a statement of the schema.
    #[error("Postgres refused the schema: {cause}, in: {statement}")]
    Schema {
        /// The statement.
        statement: String,
        /// What Postgres said.
        cause: io::Error,
    },
    /// It started, and then failed the harness.
    #[error("could not prepare the private Postgres: {0}")]
    Prepare(#[from] io::Error),
}

impl RealPostgres {
    /// Whether there is a Postgres on this machine to start.
    pub fn is_installed() -> bool {
        !matches!(Kind::Postgres.locate(None), Err(DatabaseError::NotInstalled { .. }))
    }

    /// Starts the first server. `schema` is run on an empty database now, and before each run.
    pub fn start(schema: &str) -> Result<Self, RealPostgresError> {
        let mut schema_traits = Traits::default();
        let schema = rewrite::rewrite(schema, &mut schema_traits);
        let caveats = Mutex::new(schema_traits.caveats.clone());
        let this =
            Self(Arc::new(Shared { schema, schema_traits, idle: Mutex::default(), caveats }));
        this.take_back(this.lend()?);
        Ok(this)
    }

    /// What the SQL so far has used that the simulation does not control, in sentences. Runs that
    /// depend on any of it may not repeat.
    pub fn caveats(&self) -> Vec<String> {
        lock(&self.0.caveats).iter().cloned().collect()
    }

    /// A server whose database holds the schema and nothing else.
    fn lend(&self) -> Result<Cluster, RealPostgresError> {
        let idle = lock(&self.0.idle).pop();
        let mut cluster = idle.map_or_else(Cluster::launch, Ok)?;
        cluster.reset(&self.0.schema)?;
        Ok(cluster)
    }

    fn take_back(&self, cluster: Cluster) {
        lock(&self.0.idle).push(cluster);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
