//! The store's Lua.

use std::sync::LazyLock;

pub(super) struct Script {
    pub source: &'static str,
    pub digest: String,
}

impl Script {
    fn new(source: &'static str) -> Self {
        Self { source, digest: redis::Script::new(source).get_hash().to_owned() }
    }
}

type Lazy = LazyLock<Script>;

pub(super) static CLAIM: Lazy = Lazy::new(|| Script::new(include_str!("scripts/claim.lua")));
pub(super) static COMPLETE: Lazy = Lazy::new(|| Script::new(include_str!("scripts/complete.lua")));
pub(super) static RELEASE: Lazy = Lazy::new(|| Script::new(include_str!("scripts/release.lua")));
pub(super) static RENEW: Lazy = Lazy::new(|| Script::new(include_str!("scripts/renew.lua")));
pub(super) static CLAIM_BATCH: Lazy =
    Lazy::new(|| Script::new(include_str!("scripts/claim_batch.lua")));
pub(super) static UPDATE_BATCH: Lazy =
    Lazy::new(|| Script::new(include_str!("scripts/update_batch.lua")));
