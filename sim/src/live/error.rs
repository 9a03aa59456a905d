//! Why a live run could not take place, and what to do about it.

use std::error::Error;
use std::io;

use super::databases::DatabaseError;

/// A failure of the set-up. It says nothing about the rules.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LiveError {
    /// A private database could not be found or started.
    #[error(transparent)]
    Database(#[from] DatabaseError),
    /// A database could not be reached or used.
    #[error("{0}")]
    Backing(String),
    /// A subject does not keep to the contract.
    #[error("{name} {problem}{}", ending(log))]
    Subject {
        /// The name in its profile.
        name: String,
        /// What it did, and what it should do.
        problem: String,
        /// The last lines that it printed.
        log: String,
    },
    /// The operating system refused something.
    #[error("the harness could not do its part: {0}")]
    System(#[from] io::Error),
    /// The machine ran out of open files, ports, memory or disk.
    #[error("{0}. This is a limit of the machine, and no fault of the subject")]
    Shortage(String),
    /// The lab was told to stop.
    #[error("interrupted")]
    Interrupted,
}

fn ending(log: &str) -> String {
    if log.is_empty() { String::new() } else { format!("\nIts log ends:\n{log}") }
}

/// An error and its causes, which tokio-postgres and hyper leave out of their own messages.
pub(super) fn with_causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    let mut messages = Vec::from_iter(chain.map(ToString::to_string));
    messages.dedup();
    messages.join(": ")
}
