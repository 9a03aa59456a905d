//! Stores, notifiers, and their pairs.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::named;

named! {
    /// A database server: a store, or what a notifier runs on.
    pub enum Database {
        /// PostgreSQL.
        Postgres = "postgres",
        /// Valkey or Redis.
        Valkey = "valkey",
        /// A store that the subject brings. The harness neither starts it nor reads its traffic.
        External = "external",
    }
}

impl Database {
    /// Those that the harness can start, simulate and read.
    pub const BUILT_IN: &'static [Self] = &[Self::Postgres, Self::Valkey];
}

named! {
    /// What wakes a waiter sooner than its next poll.
    pub enum Notifier {
        /// Nothing: waiters only poll.
        None = "none",
        /// `LISTEN` and `NOTIFY`.
        Postgres = "postgres",
        /// `SUBSCRIBE` and `PUBLISH`.
        Valkey = "valkey",
    }
}

impl Notifier {
    /// The database that carries the notifications.
    pub fn database(self) -> Option<Database> {
        match self {
            Self::None => None,
            Self::Postgres => Some(Database::Postgres),
            Self::Valkey => Some(Database::Valkey),
        }
    }
}

impl From<Database> for Notifier {
    fn from(database: Database) -> Self {
        match database {
            Database::Postgres => Self::Postgres,
            Database::Valkey => Self::Valkey,
            Database::External => Self::None,
        }
    }
}

/// A store and a notifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Pair {
    /// Where records are kept.
    pub store: Database,
    /// What wakes waiters.
    pub notifier: Notifier,
}

impl Pair {
    /// The one pair of an external store. If the subject has a notifier, the harness does not see it.
    pub const EXTERNAL: Self = Self { store: Database::External, notifier: Notifier::None };

    /// The six on built-in databases.
    pub fn all() -> impl Iterator<Item = Self> {
        Database::BUILT_IN
            .iter()
            .flat_map(|&store| Notifier::ALL.iter().map(move |&notifier| Self { store, notifier }))
    }

    /// Those, and the external one.
    pub fn with_external() -> impl Iterator<Item = Self> {
        Self::all().chain([Self::EXTERNAL])
    }

    /// Whether `database` is the store, the notifier or both.
    pub fn uses(self, database: Database) -> bool {
        self.store == database || self.notifier.database() == Some(database)
    }
}

impl fmt::Display for Pair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}+{}", self.store, self.notifier))
    }
}
