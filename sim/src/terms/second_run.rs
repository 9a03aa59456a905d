//! Why a request may lawfully run a second time. The judge holds the logic.

use super::named;

named! {
    /// What let a request run again under its key.
    pub enum SecondRunCause {
        /// The first run answered with a status that frees the key.
        Released = "released",
        /// The first run threw.
        HandlerThrew = "handler-threw",
        /// The first run outlasted its lease.
        LeaseEnded = "lease-ended",
        /// The first run's lease ended because a renewal failed or was held up.
        RenewalFailed = "renewal-failed",
        /// The first run lost its lock's connection while its handler went on, so two ran at once.
        LockLost = "lock-lost",
        /// The first run's server stopped before the response was stored.
        HolderDied = "holder-died",
        /// The first run's server was paused until its lease had ended.
        HolderPaused = "holder-paused",
        /// The first run's response did not reach the store in time.
        SaveFailed = "save-failed",
        /// The store lost the first run's record.
        DataLoss = "data-loss",
        /// The key's lifetime had ended.
        KeyExpired = "key-expired",
    }
}
