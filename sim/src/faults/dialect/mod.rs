//! What the bytes of each protocol mean, and how to make a database act as if it were in trouble.
//!
//! The proxy does not guess what a function or a script will do. It changes the request so that the
//! database itself fails at the right point, and reads from the reply what happened.

mod plain;
mod postgres;
mod resp;

use std::collections::BTreeSet;

use bytes::{Bytes, BytesMut};

pub use self::resp::Scripts;
use super::keys::Keys;
use super::quote::{Quote, Quoted};
use crate::history::{About, RequestId};
use crate::terms::{Database, FaultKind};
use crate::wire::WireError;

/// What a request is for. Of several statements that travel together, the greatest counts.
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
    /// A store call that runs a script or a function. Only the database can tell if it writes.
    Call,
    /// A store call that a read-only database refuses, whatever it would have done.
    Write,
    /// Bytes for an external store. Faults take them for a call, and the history for nothing.
    Unknown,
}

/// What a server sends in one go: a command, a query, or messages up to a `Sync` or `Flush`.
#[derive(Default)]
pub struct Request {
    pub role: Role,
    /// The keys that it names.
    pub about: Vec<RequestId>,
    pub announces: Announces,
    /// Whether a [`Meaning::Reply`] that `is_last` will answer it. If not, it is answered along
    /// with the next one that is.
    pub is_closed: bool,
    /// The proxy's own answer, if it is not to be forwarded at all.
    pub answer: Option<&'static [u8]>,
    /// The hashes of the Lua scripts that it expects the database to have.
    pub scripts_named: Vec<String>,
    /// The hash of the Lua script whose text it carries.
    pub script_sent: Option<String>,
}

impl Request {
    /// The one key that it is about. `None` for a batch, too.
    pub fn key(&self) -> About {
        self.about.first().copied().filter(|_| self.about.len() == 1)
    }

    fn name_each_key_once(&mut self) {
        let mut seen = BTreeSet::new();
        if self.about.len() > 1 {
            self.about.retain(|&key| seen.insert(key));
        }
    }
}

/// Whether a request makes an announcement, and so when a publisher fault can act on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Announces {
    #[default]
    Never,
    Always,
    /// If its script takes a branch that publishes, which shows in the reply.
    InScript,
    /// If the transaction that it commits has notified, which shows just before the commit.
    AtCommit,
}

/// The state that the database is to seem to be in, for one request.
#[derive(Default)]
pub struct Conditions {
    pub write_error: Option<WriteError>,
    /// Report whether a script tries to write, even if it may.
    pub watches_writes: bool,
    pub refuses_announcements: bool,
    pub refuses_subscriptions: bool,
    /// Refuse to notify, and admit to being a standby when asked. Postgres only.
    pub is_standby: bool,
    /// Stop before a commit that announces: see [`Dialect::write`].
    pub pauses_announcing_commits: bool,
    /// The hashes of the scripts that it does not have.
    pub forgotten_scripts: Vec<String>,
}

impl Conditions {
    pub fn become_standby(&mut self) {
        self.write_error = Some(WriteError::ReadOnly);
        (self.is_standby, self.refuses_subscriptions) = (true, true);
    }

    /// Adds the refusal that a fault of this kind makes, if it makes one.
    pub fn impose(&mut self, kind: FaultKind) {
        match kind {
            FaultKind::RefuseWrites => self.write_error = Some(WriteError::ReadOnly),
            FaultKind::SerializationFailure => self.write_error = Some(WriteError::Serialization),
            FaultKind::FailPublish => self.refuses_announcements = true,
            FaultKind::RefuseSubscribe => self.refuses_subscriptions = true,
            _ => {}
        }
    }
}

/// Why a write fails.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteError {
    ReadOnly,
    Serialization,
}

/// What a request turned out to do, beyond what its text showed.
#[derive(Default)]
pub struct Effects {
    /// One for each announcement that it made or tried to make.
    pub announced: Vec<About>,
    pub tried_to_write: bool,
    /// It met an error that the proxy caused.
    pub was_refused: bool,
    /// The database itself refused it, for being a replica.
    pub met_replica: bool,
    /// Some write stands, even if the request fails.
    pub may_have_written: bool,
}

/// One frame from a database, as the server is to get it.
pub struct Frame {
    pub bytes: Bytes,
    pub meaning: Meaning,
    pub effects: Effects,
}

pub enum Meaning {
    /// Part of the answer to the oldest open [`Request`].
    Reply {
        is_error: bool,
        is_last: bool,
    },
    /// The whole answer to a command inside `MULTI`, whose effects come with the answer to `EXEC`.
    Queued,
    Notification {
        payload: Bytes,
    },
    /// Anything else that nobody asked for.
    Unsolicited,
    /// It answers something that the proxy sent, so the server does not get it.
    Internal,
    /// Bytes from an external store, which faults take for a whole reply.
    Unknown,
}

/// The state of one connection's protocol.
pub trait Dialect {
    /// Takes the next whole request off the front of `buffer`, and keeps it until it is forwarded.
    fn read_request(
        &mut self,
        buffer: &mut BytesMut,
        keys: &mut Keys,
    ) -> Result<Option<Request>, WireError>;

    /// Lets the oldest request go to the database. What `conditions` forbid is replaced with
    /// something that the database fails. That keeps the order of replies, and the state of a
    /// transaction, as they would be after a real error.
    fn forward(&mut self, conditions: Conditions);

    /// Appends what can be sent now to `out`. If it stops before a commit that announces, it says
    /// what about, and sends no more until [`Dialect::resume`].
    fn write(&mut self, out: &mut BytesMut) -> Option<About>;

    /// Goes on with the commit that it stopped before, or fails it as a full queue would.
    fn resume(&mut self, _fails: bool) {}

    /// Whether something that was forwarded has yet to be written.
    fn has_more_to_write(&self) -> bool;

    /// Takes the next frame off the front of `buffer`.
    fn read_frame(
        &mut self,
        buffer: &mut BytesMut,
        keys: &mut Keys,
    ) -> Result<Option<Frame>, WireError>;

    /// What the request that was read last says, for the transcript.
    fn quote_request(&self) -> Quote {
        Quote::default()
    }

    /// What one frame of a reply says, for the transcript.
    fn quote_reply(&self, frame: &Bytes) -> Option<Quoted>;

    /// A notification on the channel that the connection listens to.
    fn notification(&self, payload: &str) -> Bytes;

    /// What the database sends as it ends a connection.
    fn termination(&self) -> Bytes;

    /// Whether the database has confirmed a subscription that is still in force.
    fn is_listening(&self) -> bool;
}

pub fn of(database: Database, scripts: &Scripts) -> Box<dyn Dialect> {
    match database {
        Database::Postgres => Box::<postgres::Postgres>::default(),
        Database::Valkey => Box::new(resp::Resp::new(scripts.clone())),
        Database::External => Box::<plain::Plain>::default(),
    }
}
