//! The values that servers sharing a store must compute and write in exactly the same way.

mod digest;
mod fingerprint;
mod fingerprints;
mod identity;
mod key;
mod response;
mod token;

pub use fingerprint::Fingerprint;
pub(crate) use fingerprints::Fingerprints;
pub use identity::Identity;
pub use key::{Key, KeyError};
pub use response::{ResponseError, StoredResponse};
pub use token::Token;
#[cfg(feature = "layer")]
pub(crate) use {key::KEY_HEADER, response::REPLAY_HEADER};
