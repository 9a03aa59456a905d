//! Private Postgres and Valkey (or Redis) servers on loopback, each in a temporary folder.
//!
//! They ask for no password. Dropping the last handle ends the server and removes its folder, and
//! so does the death of this process, even by `SIGKILL`. Unix only.
//!
//! ```no_run
//! use idemlab::databases::{Kind, Options};
//!
//! let postgres = Options::new(Kind::Postgres).setting("max_connections", "20").launch()?;
//! let url = postgres.url();
//! postgres.stop()?;
//! postgres.start()?;
//! assert_eq!(postgres.url(), url);
//! # Ok::<(), idemlab::databases::DatabaseError>(())
//! ```

mod daemon;
mod database;
mod error;
mod options;
mod programs;

pub use daemon::{Daemon, Signal, free_port};
pub use database::Database;
pub use error::DatabaseError;
pub use options::Options;
pub use programs::Kind;

/// Whether tests must fail, and not be ignored, when a server is not installed.
///
/// `IDEMLAB_REQUIRE_SERVERS=1` says so.
pub fn servers_required() -> bool {
    std::env::var_os("IDEMLAB_REQUIRE_SERVERS").is_some_and(|value| value == "1")
}
