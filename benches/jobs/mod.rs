//! The work that both benchmarks time, done by the library and by the bare client crates.

pub mod floor;
pub mod harness;
pub mod library;
pub mod wake;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use idemkeys::{BoxFuture, Fingerprint, Identity};
use idemlab::live::databases::{self, Kind, Options};
use idemlab::terms::{Database, Notifier, Pair};

pub const FINGERPRINT: Fingerprint = Fingerprint::from_bytes([7; 32]);
pub const BODY: &str = r#"{"id":"ch_0001","amount":1200,"currency":"eur"}"#;
/// The most callers that any job has at once.
pub const CALLERS: usize = 32;

/// Private servers that wait for their disks, and end when this is dropped.
pub struct Servers {
    pub postgres: databases::Database,
    pub valkey: databases::Database,
}

impl Servers {
    pub fn start() -> Self {
        let launch = |options: Options| {
            options.fsync(true).launch().unwrap_or_else(|error| panic!("{error}"))
        };
        Self {
            postgres: launch(Options::new(Kind::Postgres)),
            // A rewrite would fall on one side of a comparison.
            valkey: launch(Options::new(Kind::Valkey).setting("auto-aof-rewrite-percentage", 0)),
        }
    }
}

/// A way to do the store's jobs. Each panics unless the store answers as the job implies.
pub trait Client: Send + Sync + 'static {
    /// Claims a new key and completes it. `caller` is below [`CALLERS`].
    fn fresh(&self, caller: usize, identity: Identity) -> BoxFuture<'_, ()>;

    /// Fetches a completed key's response.
    fn replay(&self, identity: Identity) -> BoxFuture<'_, ()>;

    /// Finds a key still running.
    fn poll(&self, identity: Identity) -> BoxFuture<'_, ()>;
}

/// An identity that was never used, and that falls anywhere in an index.
pub fn new_identity() -> Identity {
    static COUNT: AtomicU64 = AtomicU64::new(1);
    let spread = COUNT.fetch_add(1, Ordering::Relaxed).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    Identity::from_bytes(std::array::from_fn(|index| spread.to_be_bytes()[index % 8]))
}

/// How long `callers` take over `each` fresh keys apiece.
pub async fn fresh_keys(client: &Arc<dyn Client>, callers: usize, each: u64) -> Duration {
    let began = Instant::now();
    let caller = |caller| {
        let client = client.clone();
        tokio::spawn(async move {
            for _ in 0..each {
                client.fresh(caller, new_identity()).await;
            }
        })
    };
    join_all((0..callers).map(caller)).await.into_iter().for_each(Result::unwrap);
    began.elapsed()
}

pub fn polling(store: Database) -> Pair {
    Pair { store, notifier: Notifier::None }
}

pub fn notifying_pairs() -> impl Iterator<Item = Pair> {
    Pair::all().filter(|pair| pair.notifier != Notifier::None)
}
