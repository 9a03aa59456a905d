//! What one run has of the databases, and the harness's own reading and writing there.

use std::cell::RefCell;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::control::Leftovers;
use super::{Address, Completed, ExternalStore, postgres, valkey};
use crate::history::{Record, Recorder, Request, RequestId, Response};
use crate::live::{LiveError, databases};
use crate::subject::tables;
use crate::terms::{Database, Pair};

/// One run's way into one database.
#[derive(Clone)]
pub(super) struct Place {
    pub address: Address,
    /// The server, if the run has it to itself.
    pub own: Option<databases::Database>,
}

/// One run's share of the databases.
pub(in crate::live) struct Share {
    pub pair: Pair,
    /// Its table, prefix and channel: lower-case letters, digits and `_`, so it needs no quoting.
    pub name: String,
    /// Ends every key of the run.
    pub key_suffix: String,
    pub(super) postgres: Option<Place>,
    /// The primary, which a failover replaces.
    pub(super) valkey: RefCell<Option<Place>>,
    pub external: ExternalStore,
    pub(super) leftovers: RefCell<Leftovers>,
    /// The database that it was lent in the common Postgres.
    pub(super) lent: Option<String>,
}

impl Share {
    pub(super) fn place(&self, database: Database) -> Option<Place> {
        match database {
            Database::Postgres => self.postgres.clone(),
            Database::Valkey => self.valkey.borrow().clone(),
            Database::External => None,
        }
    }

    /// `None` if the pair has no use for `database`.
    pub fn address(&self, database: Database) -> Option<Address> {
        self.place(database).map(|place| place.address)
    }

    /// The address of a database that the pair uses.
    pub fn used(&self, database: Database) -> Address {
        self.address(database).expect("a share has its pair's databases")
    }

    fn store(&self) -> Address {
        self.used(self.pair.store)
    }

    pub async fn inspect(&self, identity: [u8; 32]) -> Result<Option<Record>, LiveError> {
        match self.pair.store {
            Database::Postgres => postgres::inspect(&self.store(), &self.name, identity).await,
            Database::Valkey => valkey::inspect(&self.store(), &self.name, identity).await,
            Database::External => unreachable!("`inspect` needs the shared layout"),
        }
    }

    pub async fn plant(
        &self,
        identity: [u8; 32],
        request: &Request,
        response: &Response,
        ttl: Duration,
    ) -> Result<(), LiveError> {
        let record = Completed {
            identity,
            fingerprint: fingerprint(request),
            status: response.status,
            headers: serde_json::to_string(&response.headers).expect("headers are plain data"),
            body: &response.body,
        };
        match self.pair.store {
            Database::Postgres => postgres::plant(&self.store(), &self.name, &record, ttl).await,
            Database::Valkey => valkey::plant(&self.store(), &self.name, &record, ttl).await,
            Database::External => unreachable!("`plant` needs the shared layout"),
        }
    }

    pub async fn create_work_table(&self) -> Result<(), LiveError> {
        postgres::create_work_table(&self.store(), &tables::work_table(&self.name)).await
    }

    pub async fn committed_work(&self) -> Result<Vec<RequestId>, LiveError> {
        postgres::committed_work(&self.store(), &tables::work_table(&self.name)).await
    }

    /// Records every payload on the run's channel from now on.
    pub async fn overhear(&self, recorder: Recorder) -> Result<(), LiveError> {
        let database = self.pair.notifier.database();
        match database.zip(database.and_then(|database| self.address(database))) {
            Some((Database::Postgres, at)) => postgres::overhear(&at, &self.name, recorder).await,
            Some((Database::Valkey, at)) => valkey::overhear(&at, &self.name, recorder).await,
            _ => Ok(()),
        }
    }
}

/// Not the library's own, which is among the things being checked.
fn fingerprint(request: &Request) -> [u8; 32] {
    let field = |text: &str| [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat();
    let no_headers = 0_u32.to_be_bytes().to_vec();
    let fields = [field("POST"), field(&request.target), no_headers, field(&request.body)];
    Sha256::digest(fields.concat()).into()
}
