//! The databases behind the runs, and how they are shared out so that runs do not meet.
//!
//! A subject may ignore the table, prefix and channel that it is given. So each run gets a whole
//! database in one common Postgres, where channels and tables are its own, and a whole Valkey,
//! which starts in milliseconds. A run that stops Postgres gets one of its own. In a Valkey that
//! the user supplies, runs are kept apart only by name.

mod address;
mod control;
mod external;
mod postgres;
mod replication;
mod share;
mod valkey;

use std::cell::RefCell;
use std::error::Error;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use address::Address;
pub use address::without_password;
pub(super) use external::ExternalStore;
use share::Place;
pub(super) use share::Share;

use super::LiveError;
use super::databases::{self, Kind, Options};
use super::error::with_causes;
use crate::terms::zones::POSTGRES_TIME_ZONE;
use crate::terms::{Database, Pair};

/// How long a database gets to answer the harness.
const PATIENCE: Duration = Duration::from_secs(20);
/// The connections that are reckoned for one run: a few servers, each with a pool and a listener.
const CONNECTIONS_PER_RUN: usize = 32;

/// Where a database server comes from.
#[derive(Clone)]
pub enum Origin {
    /// The harness starts it, from the programs at this path or from those that it finds.
    Private(Option<PathBuf>),
    /// It is already running, at this URL.
    Url(String),
}

/// A completed record in the shared layout.
struct Completed<'a> {
    identity: [u8; 32],
    fingerprint: [u8; 32],
    status: u16,
    headers: String,
    body: &'a [u8],
}

/// What a run asks of the databases.
pub(super) struct Requirements<'a> {
    pub pair: Pair,
    pub stops: &'a [Database],
    pub has_shared_layout: bool,
}

pub(super) struct Backing {
    /// In every name that is made, so that no other harness or user has the same.
    id: String,
    postgres: Supply,
    valkey: Supply,
    shares: AtomicUsize,
    books: Mutex<Books>,
}

struct Supply {
    /// How to start a private server. `None` if the user supplies it.
    recipe: Option<Options>,
    /// The server that runs have in common, if any.
    common: Option<Place>,
}

#[derive(Default)]
struct Books {
    /// The databases in the common Postgres that are to be dropped.
    made: Vec<String>,
    /// Those that no run has now, each with the table of its last run.
    idle: Vec<(String, String)>,
    kept_prefixes: Vec<String>,
}

impl Supply {
    fn new(database: Database, origin: &Origin) -> Result<Self, LiveError> {
        Ok(match origin {
            Origin::Url(url) => {
                let common = Place { address: Address::parse(database, url)?, own: None };
                Self { recipe: None, common: Some(common) }
            }
            Origin::Private(path) => {
                let kind =
                    if database == Database::Postgres { Kind::Postgres } else { Kind::Valkey };
                let mut recipe = path.iter().fold(Options::new(kind), Options::path);
                if database == Database::Postgres {
                    recipe = recipe.setting("timezone", POSTGRES_TIME_ZONE);
                }
                Self { recipe: Some(recipe), common: None }
            }
        })
    }

    fn supplied(&self) -> Option<&Address> {
        self.common.as_ref().filter(|_| self.recipe.is_none()).map(|place| &place.address)
    }
}

async fn launch(database: Database, recipe: Options) -> Result<Place, LiveError> {
    let server = recipe.launch_async().await?;
    Ok(Place { address: Address::parse(database, &server.url())?, own: Some(server) })
}

impl Backing {
    pub fn new(postgres: &Origin, valkey: &Origin) -> Result<Self, LiveError> {
        Ok(Self {
            id: format!("{:010x}", rand::random::<u64>() >> 24),
            postgres: Supply::new(Database::Postgres, postgres)?,
            valkey: Supply::new(Database::Valkey, valkey)?,
            shares: AtomicUsize::new(0),
            books: Mutex::default(),
        })
    }

    /// Has a private Postgres wait for its disk, as one in production does.
    pub fn make_postgres_durable(&mut self) {
        self.postgres.recipe = self.postgres.recipe.take().map(|recipe| recipe.fsync(true));
    }

    /// Gets `database` ready for `jobs` runs at once, lowers `jobs` to what it can bear, and gives
    /// its version.
    pub async fn prepare(
        &mut self,
        database: Database,
        jobs: &mut usize,
    ) -> Result<String, LiveError> {
        if database == Database::Valkey {
            return valkey::survey(&self.valkey_place().await?.address).await;
        }
        if let Some(recipe) = self.postgres.recipe.clone() {
            let connections = (*jobs + 4) * 2 * CONNECTIONS_PER_RUN;
            let recipe =
                recipe.setting("max_connections", connections).setting("autovacuum", "off");
            self.postgres.common = Some(launch(database, recipe).await?);
        }
        let (version, spare) = postgres::survey(self.common_postgres()).await?;
        *jobs = (spare / CONNECTIONS_PER_RUN).clamp(1, *jobs);
        Ok(version)
    }

    fn common_postgres(&self) -> &Address {
        &self.postgres.common.as_ref().expect("Postgres has been prepared").address
    }

    pub fn is_supplied(&self, database: Database) -> bool {
        match database {
            Database::Postgres => self.postgres.supplied().is_some(),
            Database::Valkey => self.valkey.supplied().is_some(),
            Database::External => false,
        }
    }

    pub fn secrets(&self) -> Vec<String> {
        let supplied = [&self.postgres, &self.valkey].into_iter().filter_map(Supply::supplied);
        supplied.flat_map(Address::secrets).collect()
    }

    pub async fn lend(&self, requirements: Requirements<'_>) -> Result<Share, LiveError> {
        let number = self.shares.fetch_add(1, Ordering::Relaxed);
        let mut share = Share {
            pair: requirements.pair,
            name: format!("idemlab_{}_{number:05}", self.id),
            key_suffix: format!("{}-{number}", self.id),
            postgres: None,
            valkey: RefCell::default(),
            external: ExternalStore::default(),
            leftovers: RefCell::default(),
            lent: None,
        };
        if requirements.pair.uses(Database::Valkey) {
            share.valkey = RefCell::new(Some(self.valkey_place().await?));
        }
        if requirements.pair.uses(Database::Postgres) {
            self.lend_postgres(&requirements, &mut share).await?;
        }
        Ok(share)
    }

    async fn valkey_place(&self) -> Result<Place, LiveError> {
        match (&self.valkey.recipe, self.valkey.supplied()) {
            (Some(recipe), _) => launch(Database::Valkey, recipe.clone()).await,
            (None, supplied) => {
                Ok(Place { address: supplied.expect("it is one or the other").clone(), own: None })
            }
        }
    }

    async fn lend_postgres(
        &self,
        requirements: &Requirements<'_>,
        share: &mut Share,
    ) -> Result<(), LiveError> {
        let recipe = self
            .postgres
            .recipe
            .clone()
            .filter(|_| requirements.stops.contains(&Database::Postgres));
        let (place, old_table) = match recipe {
            Some(recipe) => (launch(Database::Postgres, recipe).await?, None),
            None => {
                let (database, old_table) = self.idle_database(&share.name, requirements).await?;
                let address = self.common_postgres().of_database(&database);
                share.lent = Some(database);
                (Place { address, own: None }, old_table)
            }
        };
        let needs_table =
            requirements.has_shared_layout && requirements.pair.store == Database::Postgres;
        let new_table = needs_table.then_some(&*share.name);
        postgres::turn_over(&place.address, old_table.as_deref(), new_table).await?;
        share.postgres = Some(place);
        Ok(())
    }

    /// A database that no run has, and its last run's table; or else a new one called `name`.
    async fn idle_database(
        &self,
        name: &str,
        requirements: &Requirements<'_>,
    ) -> Result<(String, Option<String>), LiveError> {
        let idle = self.books().idle.pop();
        match idle {
            Some((database, table)) if requirements.has_shared_layout => {
                return Ok((database, Some(table)));
            }
            // A subject with its own layout may have left anything, such as a log of migrations.
            Some((database, _)) => {
                postgres::drop_database(self.common_postgres(), &database).await?;
                self.books().made.retain(|made| *made != database);
            }
            None => {}
        }
        self.books().made.push(name.to_owned());
        postgres::create_database(self.common_postgres(), name).await?;
        Ok((name.to_owned(), None))
    }

    /// Lets the next run have what `share` had.
    pub fn take_back(&self, share: &Share) {
        self.books().idle.extend(share.lent.clone().map(|database| (database, share.name.clone())));
    }

    /// Leaves what `share` had as it is, for good, and says where that is.
    pub fn keep(&self, share: &Share) -> String {
        let mut books = self.books();
        books.made.retain(|database| Some(database) != share.lent.as_ref());
        books.kept_prefixes.push(share.name.clone());
        let common = self.postgres.common.as_ref().filter(|_| share.lent.is_some());
        let valkey = share.place(Database::Valkey);
        let places = [&share.postgres, &valkey].into_iter().flatten().chain(common);
        let folders =
            places.filter_map(|place| place.own.as_ref()).map(|server: &databases::Database| {
                server.keep_folder();
                format!("{} data in {}", server.kind(), server.data_folder().display())
            });
        let database = share.lent.iter().map(|database| format!("database {database}"));
        let names = format!("table or prefix {}", share.name);
        Vec::from_iter(folders.chain(database).chain([names])).join(", ")
    }

    /// Removes what was made in the servers that the user supplied.
    pub async fn clear_up(&self) -> Result<(), LiveError> {
        let Books { made, kept_prefixes, .. } = std::mem::take(&mut *self.books());
        let mut outcome = Ok(());
        if let Some(server) = self.postgres.supplied() {
            for database in made {
                outcome = outcome.and(postgres::drop_database(server, &database).await);
            }
        }
        if let Some(server) =
            self.valkey.supplied().filter(|_| self.shares.swap(0, Ordering::Relaxed) > 0)
        {
            let prefix = format!("idemlab_{}_", self.id);
            outcome = outcome.and(valkey::remove(server, &prefix, &kept_prefixes).await);
        }
        outcome
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn within_reach<T, E: Error + 'static>(
    server: &str,
    address: &Address,
    connecting: impl Future<Output = Result<T, E>>,
) -> Result<T, LiveError> {
    let cause = match tokio::time::timeout(PATIENCE, connecting).await {
        Ok(Ok(connection)) => return Ok(connection),
        Ok(Err(error)) => with_causes(&error),
        Err(_) => format!("no answer in {} s", PATIENCE.as_secs()),
    };
    Err(LiveError::Backing(format!(
        "could not connect to {server} at {}: {cause}. Check that it is running, and the URL's user and password.",
        address.socket()
    )))
}
