//! Creating, checking and sweeping the table.

use tokio_postgres::Row;

use super::store::column;
use super::{PostgresStore, statements};
use crate::sql::check::Column;
use crate::sql::driver::{self, Driver};
use crate::sql::{Sweep, Sweeper, Table};
use crate::{OptionError, StoreError};

impl PostgresStore {
    /// Creates the table if it is not there. Any number of servers may do so at once.
    ///
    /// It has no deadline of its own, and is safe to drop.
    ///
    /// # Errors
    /// If Postgres cannot be reached, or refuses.
    pub async fn create_table(&self) -> Result<(), StoreError> {
        driver::create_table(self).await
    }

    /// Checks that the table is as the store needs it. Call it at start-up, after your migrations.
    ///
    /// # Errors
    /// If Postgres cannot be reached, the table is missing, or columns are wrong. It names each.
    pub async fn check_table(&self) -> Result<(), StoreError> {
        driver::check_table(self).await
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
        driver::delete_expired(self, batch_size, &mut Vec::new()).await
    }

    /// Deletes ended rows in the background, for as long as the [`Sweeper`] is kept.
    ///
    /// # Errors
    /// If an option cannot be used.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn start_sweep(&self, sweep: Sweep) -> Result<Sweeper, OptionError> {
        sweep.start(self.clone())
    }
}

impl Driver for PostgresStore {
    fn table(&self) -> &Table {
        &self.0.table
    }

    async fn run_simple(&self, sql: &str) -> Result<(), StoreError> {
        self.0.connections.run_simple(sql).await
    }

    async fn describe(&self, name: &str) -> Result<Vec<Column>, StoreError> {
        let reply = self.0.connections.run(&statements::describe(), &[&name], false).await?;
        reply.rows.iter().map(read_column).collect()
    }

    async fn delete_batch(&self, after: &[u8], size: i64) -> Result<Vec<Vec<u8>>, StoreError> {
        let statement = statements::delete_expired(&self.0.table);
        // Unprepared, so that the plan suits the table as it is now.
        let reply = self.0.connections.run(&statement, &[&after, &size], false).await?;
        reply.rows.iter().map(|row| column(row, 0)).collect()
    }
}

fn read_column(row: &Row) -> Result<Column, StoreError> {
    Ok(Column {
        name: column(row, 0)?,
        kind: column(row, 1)?,
        not_null: column(row, 2)?,
        has_default: column(row, 3)?,
        is_unique: column(row, 4)?,
    })
}
