//! Stores, notifiers, and their six pairs.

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
    }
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
    /// All six.
    pub fn all() -> impl Iterator<Item = Self> {
        Database::ALL
            .iter()
            .flat_map(|&store| Notifier::ALL.iter().map(move |&notifier| Self { store, notifier }))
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
