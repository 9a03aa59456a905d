//! Puts a run's real databases into the states that faults call for.

use super::share::{Place, Share};
use super::{postgres, replication, valkey};
use crate::driver::DatabaseControl;
use crate::live::{LiveError, databases};
use crate::subject::tables;
use crate::terms::Database;

/// What faults have set up, and the run's end takes down.
#[derive(Default)]
pub(super) struct Leftovers {
    /// The session that holds the lock on the tables, or on a row.
    lock: Option<tokio_postgres::Client>,
    /// Former primaries, which keep their connections.
    demoted: Vec<databases::Database>,
    /// The replicas that get no more writes. That of Postgres is a copy in a session.
    valkey_replica: Option<Place>,
    postgres_replica: Option<tokio_postgres::Client>,
}

impl Share {
    pub async fn control(
        &self,
        database: Database,
        action: DatabaseControl,
    ) -> Result<(), LiveError> {
        use DatabaseControl::*;
        if database == Database::External {
            match action {
                Stop => self.external.cut_off(),
                _ => self.external.restore(),
            }
            return Ok(());
        }
        let address = self.used(database);
        match action {
            Stop => {
                if database == Database::Valkey {
                    let demoted = std::mem::take(&mut self.leftovers.borrow_mut().demoted);
                    for replica in demoted {
                        replica.stop_async().await?;
                    }
                }
                self.own(database)?.stop_async().await?;
            }
            Start | StartEmpty => {
                if action == StartEmpty {
                    self.own(database)?.lose_data_async().await?;
                }
                self.own(database)?.start_async().await?;
            }
            Lock | LockRow(_) => {
                let sql = match action {
                    LockRow(identity) => tables::lock_row(&self.name, identity),
                    _ => tables::lock_all_but(&tables::work_table(&self.name)),
                };
                let session = postgres::lock(&address, &sql).await?;
                self.leftovers.borrow_mut().lock = Some(session);
            }
            Unlock => {
                let session = self.leftovers.borrow_mut().lock.take();
                postgres::unlock(session.expect("the lock was taken")).await?;
            }
            Corrupt(identity) => {
                postgres::set_corrupt(&address, &self.name, identity, true).await?
            }
            Repair(identity) => {
                postgres::set_corrupt(&address, &self.name, identity, false).await?
            }
            Fill | MakeRoom => {
                self.own(database)?;
                valkey::set_full(&address, action == Fill).await?;
            }
            DetachReplica if database == Database::Postgres => {
                self.own(database)?;
                let session = postgres::detach_replica(&address).await?;
                self.leftovers.borrow_mut().postgres_replica = Some(session);
            }
            PromoteReplica if database == Database::Postgres => {
                let session = self.leftovers.borrow_mut().postgres_replica.take();
                postgres::promote_replica(session.expect("it was detached")).await?;
            }
            DetachReplica => {
                let new = self.another_valkey().await?;
                replication::detach(&address, &new.address).await?;
                self.leftovers.borrow_mut().valkey_replica = Some(new);
            }
            PromoteReplica => {
                let new =
                    self.leftovers.borrow_mut().valkey_replica.take().expect("it was detached");
                replication::promote(&address, &new.address).await?;
                self.lead_to(new)?;
            }
            FailOver => {
                let new = self.another_valkey().await?;
                replication::fail_over(&address, &new.address).await?;
                self.lead_to(new)?;
            }
        }
        Ok(())
    }

    /// The server, which must be this run's alone.
    fn own(&self, database: Database) -> Result<databases::Database, LiveError> {
        let own = self.place(database).and_then(|place| place.own);
        own.ok_or_else(|| LiveError::Backing(format!("{database} is not this run's to disturb")))
    }

    async fn another_valkey(&self) -> Result<Place, LiveError> {
        super::launch(Database::Valkey, self.own(Database::Valkey)?.options().clone()).await
    }

    /// Has new connections to Valkey reach `primary`.
    fn lead_to(&self, primary: Place) -> Result<(), LiveError> {
        self.leftovers.borrow_mut().demoted.push(self.own(Database::Valkey)?);
        self.valkey.replace(Some(primary));
        Ok(())
    }
}
