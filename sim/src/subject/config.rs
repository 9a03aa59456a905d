//! What one server is told when it starts.

use crate::scenario::Options;
use crate::terms::Pair;

/// The values of the subject contract's environment variables.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// `IK_STORE` and `IK_NOTIFIER`.
    pub pair: Pair,
    /// `DATABASE_URL`; empty where the pair has no use for it.
    pub postgres_url: String,
    /// `VALKEY_URL`; empty where the pair has no use for it.
    pub valkey_url: String,
    /// `IK_TABLE`.
    pub table: String,
    /// `IK_PREFIX`.
    pub prefix: String,
    /// `IK_CHANNEL`.
    pub channel: String,
    /// `IK_WORK_TABLE`, which is set only where the options have `exactly_once`.
    pub work_table: String,
    /// `IK_LEASE_MS`, `IK_WAIT_MS`, `IK_TTL_MS`, and the two settings that only the reference has.
    pub options: Options,
}
