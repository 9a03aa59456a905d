//! What the bytes of each protocol mean to the proxy.

mod postgres;
mod resp;

use bytes::{Bytes, BytesMut};

use super::keys::Keys;
use crate::history::RequestId;
use crate::terms::Database;
use crate::wire::WireError;

/// What a message is for. Of several that travel together, the greatest counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// `Terminate` or `QUIT`.
    Goodbye,
    /// Set-up, preparing, or a heartbeat.
    #[default]
    Housekeeping,
    Unsubscribe,
    Subscribe,
    Announce,
    /// A store call that cannot write.
    Read,
    /// A store call that could.
    Write,
}

/// One thing that a server asks of a database.
#[derive(Default)]
pub struct Ask {
    pub bytes: Bytes,
    pub role: Role,
    /// The keys that it names.
    pub about: Vec<RequestId>,
    /// Whether a [`Meaning::Reply`] that `is_last` will answer it. If not, it is answered along
    /// with the next one that is.
    pub is_closed: bool,
    /// The proxy's own answer, if it is not to be forwarded at all.
    pub answer: Option<&'static [u8]>,
    pub script: Option<Script>,
}

/// How a command refers to a Lua script.
pub enum Script {
    Hash(String),
    Text(Bytes),
}

/// One frame from a database.
pub struct Told {
    pub bytes: Bytes,
    pub meaning: Meaning,
}

pub enum Meaning {
    /// Part of the answer to the oldest open [`Ask`].
    Reply {
        is_error: bool,
        is_last: bool,
    },
    Notification {
        payload: Bytes,
    },
    /// Anything else that nobody asked for.
    Aside,
}

/// Why the database seems to refuse.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    ReadOnly,
    Serialization,
    NoScript,
    Subscribe,
    Announce,
}

/// The state of one connection's protocol.
pub trait Dialect {
    /// Takes the next whole ask off the front of `buffer`.
    fn ask(&mut self, buffer: &mut BytesMut, keys: &mut Keys) -> Result<Option<Ask>, WireError>;

    /// Takes the next frame off the front of `buffer`.
    fn told(&mut self, buffer: &mut BytesMut) -> Result<Option<Told>, WireError>;

    /// What to send in place of `ask`, so that the database itself fails it. That keeps the order
    /// of replies, and the state of a transaction, as they would be after a real error.
    fn spoil(&self, ask: &Bytes) -> Bytes;

    /// The error that stands in for the one which a spoilt ask gets.
    fn error(&self, refusal: Refusal) -> Bytes;

    /// A notification on the channel that the connection listens to.
    fn notification(&self, payload: &str) -> Bytes;

    /// What the database says as it ends a connection.
    fn last_words(&self) -> Bytes;

    /// Whether the database has confirmed a subscription that is still in force.
    fn is_listening(&self) -> bool;
}

pub fn of(database: Database) -> Box<dyn Dialect> {
    match database {
        Database::Postgres => Box::<postgres::Postgres>::default(),
        Database::Valkey => Box::<resp::Resp>::default(),
    }
}
