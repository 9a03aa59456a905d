//! What a world has to supply. Its clock is tokio's.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};

use crate::history::{Record, Request, RequestId, Response};
use crate::terms::{Database, ServerId};

/// Servers and databases that are already serving, and the means to disturb them.
///
/// The driver never overlaps two disturbances of one server or database. An error means that the
/// harness could not do its part, and ends the run with no verdict.
#[allow(async_fn_in_trait, reason = "a run stays on one thread")]
pub trait World: 'static {
    /// A client's connection.
    type Stream: AsyncRead + AsyncWrite + Unpin + 'static;

    /// Connects to a server.
    async fn dial(&self, server: ServerId) -> io::Result<Self::Stream>;

    /// Does something to a server, and returns once it is done.
    async fn control(&self, server: ServerId, action: Control) -> io::Result<()>;

    /// How long doing something to a server may take, beyond what its requests may.
    fn control_patience(&self) -> Duration {
        Duration::ZERO
    }

    /// Does something to a database, and returns once it is done.
    async fn control_database(&self, database: Database, action: DatabaseControl)
    -> io::Result<()>;

    /// Reads the record under `identity` straight from the store.
    async fn inspect(&self, _identity: [u8; 32]) -> io::Result<Option<Record>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Writes the record that `request` would have left under `identity`, had it got `response`.
    async fn plant(
        &self,
        _identity: [u8; 32],
        _request: &Request,
        _response: &Response,
    ) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Reads the table of work: the request of each row that is committed.
    async fn committed_work(&self) -> io::Result<Vec<RequestId>>;

    /// Records what only this world can see, once the run has settled.
    async fn take_stock(&self) {}
}

/// What can be done to a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// Ends it with no warning.
    Kill,
    /// Asks it to shut down. Done once it has, which may be never. `Kill` follows either way.
    Terminate,
    /// Starts it again. Done once it serves, or once it is recorded as crashed.
    Start,
    /// Freezes it.
    Pause,
    /// Lets it go on.
    Resume,
    /// Makes the reference close its notifier.
    CloseNotifier,
    /// Makes the reference put a new notifier in place, and close the old one.
    ReplaceNotifier,
    /// Moves its time of day by this many milliseconds, whether or not it is running.
    ShiftClock(i64),
}

/// What can be done to a database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DatabaseControl {
    /// Shuts it down.
    Stop,
    /// Starts it again, with its data.
    Start,
    /// Starts Valkey again, with none.
    StartEmpty,
    /// Takes an exclusive lock on the tables in Postgres.
    Lock,
    /// Locks this identity's row, whether or not there is one yet.
    LockRow([u8; 32]),
    /// Gives either lock up.
    Unlock,
    /// Makes the response that is stored under this identity unreadable.
    Corrupt([u8; 32]),
    /// Undoes that.
    Repair([u8; 32]),
    /// Lowers Valkey's memory limit to below what it uses.
    Fill,
    /// Lifts that limit.
    MakeRoom,
    /// Puts a new Valkey primary behind the address, with the old one as its replica.
    FailOver,
    /// Keeps a copy of the data, as a replica that gets no more writes does.
    DetachReplica,
    /// Goes back to that copy. For Valkey this is also a `FailOver`.
    PromoteReplica,
}
