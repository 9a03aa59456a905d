//! Version 3 of the Postgres protocol, without encryption.
//!
//! Messages that the harness has no use for, such as passwords and `COPY` data, are split like
//! any other and read as `Other`. Text must be UTF-8 to be read, but not to be split.
//!
//! ```
//! use bytes::BytesMut;
//! use idemlab::wire::postgres::{Backend, BackendFrame};
//!
//! let sent = Backend::Notification { process_id: 7, channel: "jobs", payload: "done" };
//! let mut buffer = BytesMut::from(sent.to_bytes());
//! let frame = BackendFrame::split(&mut buffer)?.expect("the frame is whole");
//! assert_eq!(frame.message()?, sent);
//! # Ok::<(), idemlab::wire::WireError>(())
//! ```

mod array;
mod backend;
pub mod encode;
mod frame;
mod frontend;
mod reader;

pub use self::array::array_elements;
pub use backend::{Backend, Column, Report, TransactionStatus};
pub use frame::{BackendFrame, FrontendFrame, FrontendSplitter, MAX_STARTUP};
pub use frontend::{Bind, Format, Frontend, Target};

/// The answer that declines an `SslRequest` or `GssEncRequest`.
///
/// It is a bare byte and not a frame, so a proxy should give it itself and not forward the request.
pub const DECLINE_ENCRYPTION: &[u8] = b"N";
