//! The names of the rules. The judge holds their logic.

use super::named;

named! {
    /// A guarantee that every run is held to. Correctness comes first, then waiting.
    pub enum Rule {
        /// A key runs again only after a release, a lease that may have ended, its ttl, or data loss.
        RunOnce = "run-once",
        /// A response that a client got, and that is to be kept, was already in the store.
        StoredBeforeAnswer = "stored-before-answer",
        /// Work is committed once for each stored response, and never without one.
        ExactlyOnce = "exactly-once",
        /// A response is stored once the store is back, if its server lives and its lease still runs.
        KeepsResponse = "keeps-response",
        /// A replay is the stored run's status, headers and body, marked as a replay.
        TrueReplay = "true-replay",
        /// A run that was taken over neither overwrites nor frees its successor's record.
        Fencing = "fencing",
        /// A key used for a different request is refused at once, and only then.
        Mismatch = "mismatch",
        /// Different scopes and keys never touch each other.
        Isolation = "isolation",
        /// No handler starts on a server that could write nothing to the store.
        FailClosed = "fail-closed",
        /// A conflict comes only while the key is held, and only after the whole wait.
        HonestConflict = "honest-conflict",
        /// A key is gone after its ttl, and a released key runs again.
        Expiry = "expiry",
        /// Well-formed keys are read, and malformed ones get 400.
        KeySyntax = "key-syntax",
        /// Each key's outcomes have an order that a sequential store accepts.
        Linearizable = "linearizable",
        /// Stored records and notification payloads have the shared format.
        Layout = "layout",
        /// Whatever the notifier does, a waiter learns of an ending by its next poll.
        PollBound = "poll-bound",
        /// With a healthy notifier, a waiter on another server learns of an ending at once.
        PromptWake = "prompt-wake",
        /// No notifier fault fails a request, or delays the one that runs.
        Unhindered = "unhindered",
        /// A request that does not run is answered within its wait and twice the store's deadline.
        Deadline = "deadline",
        /// When a holder dies, its key runs again within a poll of the lease's end.
        Takeover = "takeover",
        /// Prompt wakes come back after every notifier fault.
        Recovery = "recovery",
        /// Nothing spins: tries and reconnects stay in proportion.
        BoundedLoad = "bounded-load",
        /// A request that was refused leaves its key free.
        FreesRefused = "frees-refused",
        /// A server that carried a load before a fault carries it again soon afterwards.
        Resumes = "resumes",
        /// An overloaded store still does most of the work that it can, and the rest is refused quickly.
        ShedsLoad = "sheds-load",
        /// A server's connections stay within its limit, counted at the database.
        BoundedConnections = "bounded-connections",
        /// One key's locked or unreadable record neither holds up nor fails a request with another key.
        KeyIndependence = "key-independence",
        /// No server exits, panics or leaks, and all serve again once faults end.
        Survives = "survives",
        /// A scenario plays out as its own `expect` steps say, and has no second run that it forbids.
        Expectation = "expectation",
    }
}

impl Rule {
    /// Whether breaking it gives a wrong outcome, not just a slow one.
    pub fn is_correctness(self) -> bool {
        self <= Self::Layout
    }
}
