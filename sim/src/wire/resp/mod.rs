//! RESP2 and RESP3, as Valkey and Redis speak them.
//!
//! RESP3's streamed strings and aggregates, which neither server sends, are refused.
//!
//! ```
//! use bytes::BytesMut;
//! use idemlab::wire::resp::Splitter;
//!
//! let mut splitter = Splitter::commands();
//! let mut buffer = BytesMut::from("*2\r\n$3\r\nGET\r\n$3\r\nk");
//! assert_eq!(splitter.split(&mut buffer)?, None);
//! buffer.extend_from_slice(b"ey\r\n");
//! let frame = splitter.split(&mut buffer)?.expect("the frame is whole");
//! assert_eq!(frame.arguments()?, ["GET", "key"]);
//! # Ok::<(), idemlab::wire::WireError>(())
//! ```

mod frame;
mod inline;
mod token;
mod value;

pub use frame::{Frame, Splitter};
pub use token::MAX_LINE;
pub use value::{Protocol, Value};
