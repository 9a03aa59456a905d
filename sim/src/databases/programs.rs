//! Finds the servers' programs.
//!
//! The order is: a path that the caller gives, the environment variable, `PATH`, and then Debian's
//! folder for Postgres. A path that is given and wrong is an error, never a reason to look further.

use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use super::DatabaseError;

/// Holds a folder for each installed version, none of them on `PATH`.
const DEBIAN_POSTGRES: &str = "/usr/lib/postgresql";

/// A database server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Its path is the folder that holds `postgres` and `initdb`: `IDEMLAB_POSTGRES_BIN`.
    Postgres,
    /// Its path is `valkey-server` or `redis-server` itself: `IDEMLAB_VALKEY_SERVER`.
    Valkey,
}

impl Kind {
    /// The server program that would be run, given an explicit `path` or none.
    pub fn locate(self, path: Option<&Path>) -> Result<PathBuf, DatabaseError> {
        let from_variable = || env::var_os(self.variable()).filter(|value| !value.is_empty());
        match path.map(PathBuf::from).or_else(|| Some(from_variable()?.into())) {
            Some(path) => self.at(&path).ok_or(DatabaseError::NotAtPath { kind: self, path }),
            None => self.search().ok_or(DatabaseError::NotInstalled { kind: self }),
        }
    }

    fn at(self, path: &Path) -> Option<PathBuf> {
        let program = match self {
            Self::Postgres => {
                which::which(path.join("initdb")).ok()?;
                path.join("postgres")
            }
            Self::Valkey => path.to_owned(),
        };
        // Links stay unresolved: Debian's redis-server is one, and acts on the name it is run by.
        std::path::absolute(which::which(program).ok()?).ok()
    }

    fn search(self) -> Option<PathBuf> {
        let candidates: Vec<PathBuf> = match self {
            Self::Postgres => env::split_paths(&env::var_os("PATH").unwrap_or_default())
                .chain(debian_folders_newest_first())
                .collect(),
            Self::Valkey => vec!["valkey-server".into(), "redis-server".into()],
        };
        candidates.iter().find_map(|path| self.at(path))
    }

    fn variable(self) -> &'static str {
        match self {
            Self::Postgres => "IDEMLAB_POSTGRES_BIN",
            Self::Valkey => "IDEMLAB_VALKEY_SERVER",
        }
    }

    pub(super) fn expected_at_path(self) -> &'static str {
        match self {
            Self::Postgres => "a folder with the programs `postgres` and `initdb`",
            Self::Valkey => "a `valkey-server` or `redis-server` program",
        }
    }

    pub(super) fn install_advice(self) -> String {
        let packages = match self {
            Self::Postgres => "`postgresql`",
            Self::Valkey => "`valkey-server` or `redis-server`",
        };
        let (variable, expected) = (self.variable(), self.expected_at_path());
        format!("install the package {packages}, or set {variable} to {expected}")
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Postgres => "Postgres",
            Self::Valkey => "Valkey",
        })
    }
}

fn debian_folders_newest_first() -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(DEBIAN_POSTGRES).into_iter().flatten();
    let mut versions: Vec<u32> =
        entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    versions.sort_unstable();
    versions.into_iter().rev().map(|version| format!("{DEBIAN_POSTGRES}/{version}/bin").into())
}
