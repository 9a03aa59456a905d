//! Why a private server could not be found, started or stopped, and what to do about it.

use std::path::PathBuf;

use super::Kind;

/// A failure to run a private server.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DatabaseError {
    /// No path was given, and the search found nothing.
    #[error("{kind} is not installed: {}", kind.install_advice())]
    NotInstalled {
        /// The server that was wanted.
        kind: Kind,
    },
    /// A path was given, by an option or a variable, and the program is not there.
    #[error("{} is not {}", path.display(), kind.expected_at_path())]
    NotAtPath {
        /// The server that was wanted.
        kind: Kind,
        /// The path that was given.
        path: PathBuf,
    },
    /// This process is root, and the user that would run the server cannot get at a path.
    #[error(
        "as root, servers run as the user `nobody`, who cannot reach {}: \
         move it (TMPDIR moves temporary folders), or run as an ordinary user",
        path.display()
    )]
    OutOfReach {
        /// A program, or the temporary folder.
        path: PathBuf,
    },
    /// A program ended in failure, or did not do its job in time.
    #[error("{program} {what}; its log ends:\n{log}")]
    Failed {
        /// The program's file name.
        program: String,
        /// What went wrong.
        what: String,
        /// The last lines that it printed.
        log: String,
    },
    /// The operating system refused something.
    #[error("could not {action}: {error}")]
    System {
        /// What was being done.
        action: &'static str,
        /// The refusal.
        error: std::io::Error,
    },
}

impl DatabaseError {
    /// For `map_err`.
    pub(super) fn to<E: Into<std::io::Error>>(action: &'static str) -> impl FnOnce(E) -> Self {
        move |error| Self::System { action, error: error.into() }
    }
}
