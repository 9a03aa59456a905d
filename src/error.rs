//! What can go wrong while requests are served.

use std::fmt;
use std::sync::Arc;

use crate::{BoxError, Identity};

/// A failure, as returned to a caller or passed to [`on_error`](crate::Builder::on_error). It
/// never holds a key or a body.
#[derive(Debug, Clone)]
pub struct Error {
    kind: ErrorKind,
    identity: Option<Identity>,
    key_was_held: bool,
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// What failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The store did not answer a claim. The requests that needed it failed, and did not run.
    ClaimFailed,
    /// The store did not answer a claim that only a notification caused. The waiters carry on.
    WakeFailed,
    /// The response may not have been stored. Unless the failure is permanent, that is retried in
    /// the background.
    CompleteFailed,
    /// The key may not have been released. If not, it is free after its lease.
    ReleaseFailed,
    /// The lease may not have been renewed.
    RenewFailed,
    /// The key was taken over or forgotten while its handler ran, so **it may have run twice**.
    LeaseLost,
    /// Announcements could not be sent. Other servers find out by polling.
    AnnounceFailed,
    /// Announcements were dropped because their queue was full. Other servers find out by polling.
    AnnouncementsDropped,
    /// The notifier's listener failed or is deaf. Waiters poll.
    ListenerFailed,
    /// A duplicate was refused because [`max_waiters`](crate::Builder::max_waiters) were waiting.
    TooManyWaiters,
    /// A request was refused because [`shutdown`](crate::IdempotencyKeys::shutdown) had begun.
    ShuttingDown,
    /// The layer's `scope` or `operation` gave an empty string. The request did not run.
    BadIdentity,
    /// A handler failed or panicked with no response. The key is left to its lease.
    HandlerFailed,
    /// A response has a status or body that cannot be stored. The key is left to its lease.
    ResponseUnstorable,
    /// A response was past the layer's size limit. Its caller got it, and duplicates will not.
    ResponseTooLarge,
    /// Requests were refused because the store cannot keep up. They did not run.
    Overloaded,
    /// An ending was retried in the background, and never got through. The key can run again.
    EndingAbandoned,
    /// A handler answered with a success, and had not committed its transaction. The client got `500`.
    NotCommitted,
    /// A handler asked to commit under an attempt that had been taken or had ended.
    AttemptGone,
}

impl ErrorKind {
    /// A stable name in kebab case, such as `lease-lost`, for logs and metric labels.
    pub fn as_str(self) -> &'static str {
        self.words().0
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::ClaimFailed => ("claim-failed", "could not claim the key"),
            Self::WakeFailed => ("wake-failed", "could not read the key after a notification"),
            Self::CompleteFailed => ("complete-failed", "could not store the response"),
            Self::ReleaseFailed => ("release-failed", "could not release the key"),
            Self::RenewFailed => ("renew-failed", "could not renew the lease"),
            Self::LeaseLost => {
                ("lease-lost", "the lease was lost, so the handler may have run twice")
            }
            Self::AnnounceFailed => ("announce-failed", "could not announce"),
            Self::AnnouncementsDropped => {
                ("announcements-dropped", "the queue of announcements overflowed")
            }
            Self::ListenerFailed => ("listener-failed", "the listener failed"),
            Self::TooManyWaiters => {
                ("too-many-waiters", "`max_waiters` requests are already waiting")
            }
            Self::Overloaded => ("overloaded", "the store is overloaded"),
            Self::EndingAbandoned => ("ending-abandoned", "gave up retrying an ending"),
            Self::NotCommitted => {
                ("not-committed", "the handler answered with a success that it had not committed")
            }
            Self::AttemptGone => {
                ("attempt-gone", "the request's attempt has been taken, committed or ended already")
            }
            Self::ShuttingDown => ("shutting-down", "the server is shutting down"),
            Self::BadIdentity => ("bad-identity", "the request has no identity"),
            Self::HandlerFailed => ("handler-failed", "the handler gave no response"),
            Self::ResponseUnstorable => ("response-unstorable", "the response cannot be stored"),
            Self::ResponseTooLarge => {
                ("response-too-large", "the response is larger than `max_response_bytes`")
            }
        }
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

impl Error {
    pub(crate) fn new(kind: ErrorKind) -> Self {
        Self { kind, identity: None, key_was_held: false, cause: None }
    }

    pub(crate) fn about(self, identity: Identity) -> Self {
        Self { identity: Some(identity), ..self }
    }

    pub(crate) fn while_held(self, key_was_held: bool) -> Self {
        Self { key_was_held, ..self }
    }

    pub(crate) fn because(self, cause: impl Into<BoxError>) -> Self {
        Self { cause: Some(cause.into().into()), ..self }
    }

    /// What failed.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The record concerned, if there is exactly one.
    pub fn identity(&self) -> Option<Identity> {
        self.identity
    }

    /// For an error from [`begin`](crate::IdempotencyKeys::begin): whether the same request had been
    /// seen running under the key. If so, its work may be under way or done.
    pub fn key_was_held(&self) -> bool {
        self.key_was_held
    }
}

/// The alternate form, `{:#}`, goes on with the chain of causes.
impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.kind.words().1)?;
        if formatter.alternate() {
            for cause in
                std::iter::successors(std::error::Error::source(self), |cause| cause.source())
            {
                write!(formatter, ": {cause}")?;
            }
        }
        Ok(())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}
