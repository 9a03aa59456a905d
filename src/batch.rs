//! The calls that a [`Store`](crate::Store) can take many of in one round trip.

use crate::{Fingerprint, Identity, StoredResponse, Token};

/// The most calls that the built-in stores take in one batch, unless they are told otherwise.
#[cfg(any(feature = "postgres", feature = "sqlx", feature = "valkey"))]
pub(crate) const MAX_BATCH: usize = 64;

#[cfg(any(feature = "postgres", feature = "sqlx", feature = "valkey"))]
pub(crate) fn check_max_batch(count: usize) -> Result<usize, crate::OptionError> {
    match count {
        1..=1024 => Ok(count),
        _ => Err(crate::OptionError::new("max_batch", "must be from 1 to 1,024")),
    }
}

/// A larger response travels alone, in either direction, so that no other call waits for its bytes.
pub(crate) const MAX_BATCHED_BYTES: usize = 16 << 10;

/// One [`Store::claim`](crate::Store::claim) of a batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ClaimCall {
    /// The record.
    pub identity: Identity,
    /// The request that asks for it.
    pub fingerprint: Fingerprint,
    /// What the record holds if the claim wins.
    pub token: Token,
}

/// One complete, release or renewal of a batch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UpdateCall {
    /// The record.
    pub identity: Identity,
    /// What the record must hold.
    pub token: Token,
    /// What to do if it does.
    pub update: Update,
}

/// What a holder does to its record.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Update {
    /// [`Store::complete`](crate::Store::complete).
    Complete(StoredResponse),
    /// [`Store::release`](crate::Store::release).
    Release,
    /// [`Store::renew`](crate::Store::renew).
    Renew,
}

impl Update {
    pub(crate) fn fits_a_batch(&self) -> bool {
        let Self::Complete(response) = self else { return true };
        let headers = response.headers().iter();
        let headers = headers.map(|(name, value)| name.as_str().len() + value.len());
        response.body().len() + headers.sum::<usize>() <= MAX_BATCHED_BYTES
    }

    /// The word by which a statement or a script knows it.
    #[cfg(any(feature = "postgres", feature = "sqlx", feature = "valkey"))]
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Complete(_) => "complete",
            Self::Release => "release",
            Self::Renew => "renew",
        }
    }
}
