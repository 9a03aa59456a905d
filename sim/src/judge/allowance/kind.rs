//! The rows of the table: what a server may do while an allowance lasts, and which rules give way.

use crate::terms::Rule::{self, *};
use crate::terms::named;

named! {
    /// What an allowance lets a server do.
    pub enum Kind {
        /// Its store operations may take longer.
        Slow = "slow",
        /// Its store operations may fail, or wait to be retried.
        BackOff = "back-off",
        /// The same, because it has more work than it or its store can do.
        Overloaded = "overloaded",
        /// It may leave backends behind a lock.
        Stranded = "stranded",
        /// It may do nothing at all.
        Paused = "paused",
        /// It may stop at any point of its work.
        Killed = "killed",
        /// It need not answer.
        Down = "down",
        /// It may refuse to start.
        NoStart = "no-start",
        /// Its records may be gone.
        DataLoss = "data-loss",
        /// The writes that a promoted replica never got may be undone.
        LostWrites = "lost-writes",
        /// It may still be sending calls to a demoted node.
        Demoted = "demoted",
        /// A notification may not reach it in time.
        Missed = "missed",
        /// Its listener may hear nothing.
        Deaf = "deaf",
        /// Its announcements may not get through.
        Mute = "mute",
        /// Its notifier may still be coming back.
        Relisten = "relisten",
        /// It may drop a request, or serve it unseen.
        ClientLeft = "client-left",
        /// It may answer a request with an error.
        Threw = "threw",
    }
}

/// The rules that count on a wake.
const WAKES: &[Rule] = &[Layout, PromptWake, Recovery];
/// The rules that count on knowing which record was in the store.
const RECORDS: &[Rule] = &[
    RunOnce,
    KeepsResponse,
    Fencing,
    Mismatch,
    HonestConflict,
    Expiry,
    Linearizable,
    Layout,
    PollBound,
    Takeover,
];
/// The rules that count on a server getting its work done.
const SERVICE: &[Rule] = &[
    StoredBeforeAnswer,
    Unhindered,
    Deadline,
    FreesRefused,
    Resumes,
    ShedsLoad,
    KeyIndependence,
    Survives,
];

impl Kind {
    /// What can make a running server's work on the store fail.
    pub const FAILURES: &[Self] = &[Self::BackOff, Self::Overloaded];
    /// What can hold up a running server's work on the store.
    pub const DELAYS: &[Self] = &[Self::BackOff, Self::Slow, Self::Paused, Self::Overloaded];
    /// What can keep a server from doing its work in time, or at all.
    pub const SETBACKS: &[Self] =
        &[Self::Down, Self::BackOff, Self::Slow, Self::Paused, Self::Overloaded];
    /// The setbacks that faults cause, as opposed to load.
    pub const FAULTS: &[Self] = &[Self::Down, Self::BackOff, Self::Slow, Self::Paused];

    /// Whether it moves one of `rule`'s bounds, or waives one of its checks.
    pub fn relaxes(self, rule: Rule) -> bool {
        let groups: &[&[Rule]] = match self {
            Self::BackOff | Self::Overloaded => &[RECORDS, SERVICE, WAKES, &[BoundedLoad]],
            Self::Slow | Self::Paused | Self::Down => &[RECORDS, SERVICE, WAKES],
            Self::Killed | Self::DataLoss => &[RECORDS],
            Self::LostWrites => &[RECORDS, WAKES, &[FreesRefused]],
            Self::Demoted => &[&[Survives]],
            Self::Missed | Self::Deaf | Self::Mute | Self::Relisten => &[WAKES],
            Self::ClientLeft => &[RECORDS, WAKES, &[BoundedLoad, ShedsLoad]],
            Self::Stranded => &[&[BoundedConnections]],
            Self::NoStart => &[&[Survives]],
            Self::Threw => &[&[Unhindered, Survives]],
        };
        groups.iter().any(|rules| rules.contains(&rule))
    }
}
