//! Puts a run's real databases into the states that faults call for.

use super::share::{Place, Share};
use super::{Address, postgres, valkey};
use crate::driver::DatabaseControl;
use crate::live::{LiveError, databases};
use crate::terms::Database;

/// What faults have set up, and the run's end takes down.
#[derive(Default)]
pub(super) struct Leftovers {
    /// The session that holds the lock on the tables.
    lock: Option<tokio_postgres::Client>,
    /// Former primaries, which keep their connections.
    demoted: Vec<databases::Database>,
}

impl Share {
    pub async fn control(
        &self,
        database: Database,
        action: DatabaseControl,
    ) -> Result<(), LiveError> {
        use DatabaseControl::*;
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
            Lock => {
                let session = postgres::lock_tables(&address, &self.name).await?;
                self.leftovers.borrow_mut().lock = Some(session);
            }
            Unlock => {
                let session = self.leftovers.borrow_mut().lock.take();
                postgres::unlock_tables(session.expect("the lock was taken")).await?;
            }
            Fill | MakeRoom => {
                self.own(database)?;
                valkey::set_full(&address, action == Fill).await?;
            }
            FailOver => self.fail_over(&address).await?,
        }
        Ok(())
    }

    /// The server, which must be this run's alone.
    fn own(&self, database: Database) -> Result<databases::Database, LiveError> {
        let own = self.place(database).and_then(|place| place.own);
        own.ok_or_else(|| LiveError::Backing(format!("{database} is not this run's to disturb")))
    }

    async fn fail_over(&self, primary: &Address) -> Result<(), LiveError> {
        let old = self.own(Database::Valkey)?;
        let new: Place = super::launch(Database::Valkey, old.options().clone()).await?;
        valkey::fail_over(primary, &new.address).await?;
        self.valkey.replace(Some(new));
        self.leftovers.borrow_mut().demoted.push(old);
        Ok(())
    }
}
