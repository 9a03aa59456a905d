//! The values that servers sharing a store must compute and write in exactly the same way.

mod digest;
mod fingerprint;
mod identity;
mod key;
mod response;
mod token;

pub use fingerprint::Fingerprint;
pub use identity::Identity;
pub use key::{Key, KeyError};
pub use response::{ResponseError, StoredResponse};
pub use token::Token;
