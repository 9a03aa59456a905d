//! The fence that tells one holder of a key from the next.

use super::digest::hex_value;
use crate::Random;

/// Proof of a claim. Only the token in the record can complete, release or renew it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Token([u8; 16]);

hex_value!(Token, 16);

impl Token {
    pub(crate) fn draw(random: &dyn Random) -> Self {
        let mut bytes = [0; 16];
        random.fill(&mut bytes);
        Self(bytes)
    }
}
