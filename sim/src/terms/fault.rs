//! Every fault that can be injected, and how one is aimed.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Database, Pair, ServerId, duration, named};

named! {
    /// What goes wrong.
    pub enum FaultKind {
        /// Notifications about the scenario's keys are lost. Others, such as probes, get through.
        DropNotifications = "drop-notifications",
        /// Notifications arrive late, by `by`.
        DelayNotifications = "delay-notifications",
        /// Each notification arrives twice.
        DuplicateNotifications = "duplicate-notifications",
        /// A notification is held until the next one has passed it, or for `by` at most.
        ReorderNotifications = "reorder-notifications",
        /// A notification for `key` arrives though nothing has ended.
        ForgeEarly = "forge-early",
        /// A well-formed notification arrives for a key that nobody uses.
        ForgeForeign = "forge-foreign",
        /// Notifications arrive whose payloads are empty, long, or not an identity.
        ForgeGarbage = "forge-garbage",
        /// Bursts of notifications keep arriving, for the key of `key_of` and for keys that nobody uses.
        FloodNotifications = "flood-notifications",
        /// The reply to a listener's heartbeat is held until a notification has passed it, or for
        /// `by` at most. Nothing is lost, so wakes must stay prompt.
        RaceHeartbeat = "race-heartbeat",
        /// The listening connection is closed.
        CloseListener = "close-listener",
        /// The listening connection is reset.
        ResetListener = "reset-listener",
        /// The listening connection is ended as the database would end it: in Postgres, with 57P01.
        TerminateListener = "terminate-listener",
        /// The listening connection ends halfway through a notification.
        CutListenerMidFrame = "cut-listener-mid-frame",
        /// The listening connection stays open and carries nothing, for good. New ones work.
        HalfOpenListener = "half-open-listener",
        /// The listening connection is closed, and `LISTEN` and `SUBSCRIBE` get an error.
        RefuseSubscribe = "refuse-subscribe",
        /// Subscribing and heartbeats work, but no notification of any kind arrives.
        DeafenListener = "deafen-listener",
        /// Every listening connection is closed `by` after it subscribed.
        FlapListener = "flap-listener",
        /// Announcements get an error, even inside a write, a transaction or a script.
        FailPublish = "fail-publish",
        /// Announcements get no reply, nor does a store call that makes one.
        HangPublish = "hang-publish",
        /// Store calls take longer, by `by`.
        SlowStore = "slow-store",
        /// The store takes one call every `by`, from all servers together, and the rest queue. Each key of
        /// a batch is a call.
        LimitCapacity = "limit-capacity",
        /// A store call is discarded, and its connection closed.
        CutBeforeWrite = "cut-before-write",
        /// A store call takes effect, and its connection is closed in place of the reply.
        CutAfterWrite = "cut-after-write",
        /// Store calls are held, and reach the database when the fault ends.
        HoldCalls = "hold-calls",
        /// Store calls take effect, and their replies are held until the fault ends.
        HoldReplies = "hold-replies",
        /// Whatever a read-only database would refuse gets its error.
        RefuseWrites = "refuse-writes",
        /// Statements that write or lock rows fail with SQLSTATE 40001. Postgres only.
        SerializationFailure = "serialization-failure",
        /// `EVALSHA` and `SCRIPT EXISTS` find no script until it is sent again. Valkey only.
        ForgetScripts = "forget-scripts",
        /// Another session holds an exclusive lock on the store's table. Postgres only.
        LockTable = "lock-table",
        /// An open transaction has locked the row of `key_of`, or is inserting it. Postgres only.
        LockRow = "lock-row",
        /// The stored response of `key_of` has headers that cannot be read. Postgres only.
        CorruptRecord = "corrupt-record",
        /// The store is at `maxmemory`, and evicts nothing. Valkey only.
        FillStore = "fill-store",
        /// The address leads to a new primary, and open connections stay on the old one, which is
        /// now its read-only replica. No write is lost.
        FailOver = "fail-over",
        /// The replica gets no more writes. When the fault ends, a `fail-over` promotes it, and so
        /// loses all that was written meanwhile.
        LoseWrites = "lose-writes",
        /// The database is shut down, and starts with its data when the fault ends.
        StopDatabase = "stop-database",
        /// The database is shut down and started at once, with its data.
        RestartDatabase = "restart-database",
        /// The database is shut down and started at once, empty. Valkey only.
        WipeDatabase = "wipe-database",
        /// The server is killed, and starts again when the fault ends.
        KillServer = "kill-server",
        /// The server is killed and started at once.
        RestartServer = "restart-server",
        /// The server gets SIGTERM. When the fault ends, it is killed if it still runs, and started.
        TerminateServer = "terminate-server",
        /// Each server in turn gets SIGTERM, is killed if it still runs after `by`, and is started.
        RollingRestart = "rolling-restart",
        /// The server is frozen, and goes on when the fault ends.
        PauseServer = "pause-server",
        /// The server closes its notifier, and makes a new one when the fault ends. Reference only.
        CloseNotifier = "close-notifier",
        /// The server puts a new notifier in place, then closes the old one. Reference only.
        ReplaceNotifier = "replace-notifier",
        /// The server's time of day jumps ahead by `by`, and back when the fault ends.
        ClockAhead = "clock-ahead",
        /// The server's time of day jumps back by `by`, and ahead when the fault ends.
        ClockBehind = "clock-behind",
    }
}

named! {
    /// Where a fault acts.
    pub enum Site {
        /// On notifications, on their way to a listener.
        Notifications = "notifications",
        /// On a listening connection.
        Listener = "listener",
        /// On announcements, on their way to the database.
        Publisher = "publisher",
        /// On store calls and their replies.
        Store = "store",
        /// On a whole database.
        Database = "database",
        /// On a server's process.
        Server = "server",
        /// On a server's time of day.
        Clock = "clock",
    }
}

impl FaultKind {
    /// Where it acts. The first four sites are the fault layer's, the others the world's.
    pub fn site(self) -> Site {
        match self {
            kind if kind <= Self::RaceHeartbeat => Site::Notifications,
            kind if kind <= Self::FlapListener => Site::Listener,
            kind if kind <= Self::HangPublish => Site::Publisher,
            kind if kind <= Self::ForgetScripts => Site::Store,
            kind if kind <= Self::WipeDatabase => Site::Database,
            kind if kind <= Self::ReplaceNotifier => Site::Server,
            _ => Site::Clock,
        }
    }

    /// Whether it touches only the notifier, and so may only make waiting slower.
    pub fn is_notifier_fault(self) -> bool {
        self.site() <= Site::Publisher || self.is_reference_only()
    }

    /// Whether it needs the reference's own controls.
    pub fn is_reference_only(self) -> bool {
        matches!(self, Self::CloseNotifier | Self::ReplaceNotifier)
    }

    /// Whether it answers a store call with an error.
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::RefuseWrites | Self::SerializationFailure)
    }

    /// Whether it closes the connection that it hits.
    pub fn closes_connections(self) -> bool {
        use FaultKind::*;
        matches!(self, CutBeforeWrite | CutAfterWrite)
            || self.site() == Site::Listener && self != DeafenListener
    }

    /// Whether it happens once and is then over, with nothing to heal.
    pub fn is_momentary(self) -> bool {
        use FaultKind::*;
        matches!(
            self,
            ForgeEarly
                | ForgeForeign
                | ForgeGarbage
                | CloseListener
                | ResetListener
                | TerminateListener
                | CutListenerMidFrame
                | HalfOpenListener
                | ForgetScripts
                | FailOver
                | RestartDatabase
                | WipeDatabase
                | RestartServer
                | RollingRestart
                | ReplaceNotifier
        )
    }

    /// Whether it acts on one record in the store, and so should leave other keys alone.
    pub fn acts_on_a_record(self) -> bool {
        matches!(self, Self::LockRow | Self::CorruptRecord)
    }

    /// Whether it has a use for `key_of`.
    pub fn names_a_key(self) -> bool {
        self.acts_on_a_record() || matches!(self, Self::ForgeEarly | Self::FloodNotifications)
    }

    /// Whether it shuts a database down.
    pub fn stops_database(self) -> bool {
        matches!(self, Self::StopDatabase | Self::RestartDatabase | Self::WipeDatabase)
    }

    /// Whether it leaves open connections on a demoted node.
    pub fn fails_over(self) -> bool {
        matches!(self, Self::FailOver | Self::LoseWrites)
    }

    /// Whether it asks a server to shut down, and so lets it work on for a while.
    pub fn sends_sigterm(self) -> bool {
        matches!(self, Self::TerminateServer | Self::RollingRestart)
    }

    /// The database that it is for, if the other cannot have it.
    pub fn only_database(self) -> Option<Database> {
        use FaultKind::*;
        match self {
            SerializationFailure | LockTable | LockRow | CorruptRecord => Some(Database::Postgres),
            ForgetScripts | FillStore | WipeDatabase => Some(Database::Valkey),
            _ => None,
        }
    }

    /// Whether it can act on a store whose protocol the harness does not know.
    pub fn needs_no_codec(self) -> bool {
        use FaultKind::*;
        matches!(
            self,
            SlowStore
                | LimitCapacity
                | CutBeforeWrite
                | CutAfterWrite
                | HoldCalls
                | HoldReplies
                | StopDatabase
                | RestartDatabase
        )
    }

    /// Whether a scenario chooses the database that it acts on.
    pub fn takes_a_database(self) -> bool {
        self.site() == Site::Database && self.only_database().is_none()
    }

    /// Whether `pair` has the part that it acts on.
    pub fn applies_to(self, pair: Pair) -> bool {
        match self.only_database() {
            Some(database) => pair.store == database,
            None => !self.is_notifier_fault() || pair.notifier.database().is_some(),
        }
    }
}

/// A fault, its target and its trigger.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    /// What goes wrong.
    #[serde(rename = "fault")]
    pub kind: FaultKind,
    /// The server whose links or process it acts on. All of them if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on: Option<ServerId>,
    /// The database that it acts on. If left out, the store; for `fail-over`, each one in use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub database: Option<Database>,
    /// The request whose key a forged notification names, or whose record is locked or corrupted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_of: Option<String>,
    /// Leaves the messages that it acts on alone until this one, counted from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nth: Option<u32>,
    /// Plays the whole scenario again on fresh keys, with an `nth` of 1, 2, 3 and so on, until this
    /// fault finds nothing to act on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub each_nth: bool,
    /// Begins just before this wire message of any kind, counted from 1 at this step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at_message: Option<u32>,
    /// Acts on this many messages, and no more. What it holds stays held until it ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub times: Option<u32>,
    /// The delay, for the faults that have one. If left out, 300 ms, or 90 s for a clock.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "duration::optional")]
    #[schemars(with = "Option<String>")]
    pub by: Option<Duration>,
    /// Ends this long after it began. If left out, at a `heal` step or the scenario's end.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "duration::optional")]
    #[schemars(with = "Option<String>")]
    pub lasts: Option<Duration>,
}

impl Fault {
    /// A fault on every server, from now until it is healed.
    pub fn new(kind: FaultKind) -> Self {
        Self {
            kind,
            on: None,
            database: None,
            key_of: None,
            nth: None,
            each_nth: false,
            at_message: None,
            times: None,
            by: None,
            lasts: None,
        }
    }

    /// Whether it acts on `server`.
    pub fn targets(&self, server: ServerId) -> bool {
        self.on.is_none_or(|target| target == server)
    }

    /// The database that it acts on, if it acts on a whole one.
    pub fn database_in(&self, pair: Pair) -> Option<Database> {
        let database = self.database.or(self.kind.only_database()).unwrap_or(pair.store);
        (self.kind.site() == Site::Database).then_some(database)
    }

    /// The fault, once for each database that it acts on, or just once if it acts on none.
    pub fn aimed_in(&self, pair: Pair) -> Vec<Self> {
        let mut databases = vec![self.database_in(pair)];
        if self.kind == FaultKind::FailOver && self.database.is_none() {
            databases.extend(pair.notifier.database().filter(|&it| it != pair.store).map(Some));
        }
        databases.into_iter().map(|database| Self { database, ..self.clone() }).collect()
    }

    /// The delay, for the faults that have one.
    pub fn delay(&self) -> Duration {
        // A clock is off by more than the usual lease.
        let usual = if self.kind.site() == Site::Clock { 90_000 } else { 300 };
        self.by.unwrap_or(Duration::from_millis(usual))
    }
}
