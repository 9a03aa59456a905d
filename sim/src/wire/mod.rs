//! The Postgres and RESP codecs, shared by the simulated servers and the fault layer.
//!
//! Each protocol has a splitter, which takes whole frames off the front of a buffer however the
//! bytes arrived. A frame keeps its raw bytes, so a proxy can forward what it does not understand,
//! and is parsed only on request. No input panics. After a [`WireError`] from a splitter the
//! stream has no known frame boundary left, and should be closed.

pub mod postgres;
pub mod resp;
#[cfg_attr(
    not(feature = "real-postgres"),
    allow(unused, reason = "part of it is for that feature")
)]
pub(crate) mod sql;

/// The longest frame of either protocol, in bytes.
pub const MAX_FRAME: usize = 64 << 20;

/// How many RESP aggregates may lie inside one another.
pub const MAX_DEPTH: usize = 32;

/// Why some bytes are not a frame or a message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WireError {
    /// A frame, or a line in it, is past its limit.
    #[error("a frame is longer than the limit of {limit} bytes")]
    TooLong {
        /// The limit that applied.
        limit: usize,
    },
    /// RESP aggregates are nested past [`MAX_DEPTH`].
    #[error("a value is nested more than {MAX_DEPTH} deep")]
    TooDeep,
    /// The bytes break the protocol's grammar.
    #[error("malformed frame: {0}")]
    Malformed(&'static str),
}

impl From<WireError> for std::io::Error {
    fn from(error: WireError) -> Self {
        Self::new(std::io::ErrorKind::InvalidData, error)
    }
}
