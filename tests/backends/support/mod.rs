//! What the tests share: trials that need servers, sample values, and ways to wait.

pub mod backend;
pub mod logs;
pub mod relay;
pub mod tls;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use idemkeys::{
    Attempt, BoxError, Claim, Fingerprint, IdempotencyKeys, Identity, Lifetimes, Notifier, Outcome,
    Sink, Store, StoredResponse, Token,
};
use idemlab::live::databases::{Kind, servers_required};
use libtest_mimic::{Completion, Trial};

/// Only a hang takes this long, even on a heavily loaded machine.
pub const HANG: Duration = Duration::from_secs(180);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const LASTING: Lifetimes = Lifetimes { lease: HOUR, ttl: Duration::from_secs(7200) };
pub const BRIEF_LEASE: Lifetimes = Lifetimes { lease: Duration::from_millis(1), ttl: HOUR };
pub const BRIEF_KEY: Lifetimes =
    Lifetimes { lease: Duration::from_millis(1), ttl: Duration::from_millis(2) };
pub const REQUEST: Fingerprint = Fingerprint::from_bytes([1; 32]);
pub const OTHER_REQUEST: Fingerprint = Fingerprint::from_bytes([2; 32]);

/// A program that a test cannot run without.
#[derive(Clone, Copy)]
pub enum Need {
    Postgres,
    Valkey,
    PgBouncer,
}

impl Need {
    pub fn locate(self) -> Result<PathBuf, String> {
        match self {
            Self::Postgres => Kind::Postgres.locate(None).map_err(|error| error.to_string()),
            Self::Valkey => Kind::Valkey.locate(None).map_err(|error| error.to_string()),
            Self::PgBouncer => {
                let path = std::env::var_os("PATH").unwrap_or_default();
                let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
                let found = folders
                    .map(|folder| folder.join("pgbouncer"))
                    .find(|program| program.is_file());
                found.ok_or_else(|| "pgbouncer is not installed".to_owned())
            }
        }
    }
}

/// A trial on two threads, which is ignored with the reason if a program is missing.
pub fn trial<F: Future<Output = ()>>(
    name: impl Into<String>,
    needs: &[Need],
    test: impl FnOnce() -> F + Send + 'static,
) -> Trial {
    let needs = needs.to_vec();
    Trial::ignorable_test(name, move || {
        match needs.iter().find_map(|need| need.locate().err()) {
            Some(missing) if servers_required() => return Err(missing.into()),
            Some(missing) => return Ok(Completion::ignored_with(missing)),
            None => {}
        }
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        runtime
            .block_on(async { tokio::time::timeout(HANG, test()).await })
            .map_err(|_| "the test hung")?;
        Ok(Completion::Completed)
    })
}

/// One trial for each async function, named after it.
macro_rules! trials {
    ($needs:expr; $($test:ident),+ $(,)?) => {
        vec![$($crate::support::trial($crate::support::trial_name(module_path!(), stringify!($test)), &$needs, $test)),+]
    };
}
pub(crate) use trials;

pub fn trial_name(module: &str, test: &str) -> String {
    format!("{}::{test}", module.trim_start_matches("backends::"))
}

pub async fn until(mut holds: impl AsyncFnMut() -> bool) {
    while !holds().await {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Returns once a brief lease or key that was written before has certainly ended.
pub async fn outlive_brief() {
    tokio::time::sleep(Duration::from_millis(10)).await;
}

fn serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A table, prefix or channel that no other test uses.
pub fn unique_name() -> String {
    format!("name_{}", serial())
}

pub fn new_identity() -> Identity {
    Identity::from_hex(format!("{:064x}", serial())).unwrap()
}

pub fn new_token() -> Token {
    Token::from_hex(format!("{:032x}", serial())).unwrap()
}

pub fn response(body: &str) -> StoredResponse {
    StoredResponse::new(http::StatusCode::CREATED, &http::HeaderMap::new(), body.to_owned())
        .unwrap()
}

/// Claims as a new duplicate of [`REQUEST`].
pub async fn poll(store: &dyn Store, identity: Identity) -> Claim {
    store.claim(identity, REQUEST, new_token(), LASTING).await.unwrap()
}

/// Wins a new key.
pub async fn hold(store: &dyn Store, lifetimes: Lifetimes) -> (Identity, Token) {
    let (identity, token) = (new_identity(), new_token());
    assert_eq!(store.claim(identity, REQUEST, token, lifetimes).await.unwrap(), Claim::Claimed);
    (identity, token)
}

/// Takes one key through its life.
pub async fn assert_works(store: &dyn Store) {
    let (identity, token) = hold(store, LASTING).await;
    assert_eq!(poll(store, identity).await, Claim::Running(REQUEST));
    assert!(store.renew(identity, token, LASTING).await.unwrap());
    assert!(store.complete(identity, token, response("done")).await.unwrap());
    assert!(!store.release(identity, token).await.unwrap());
    assert_eq!(poll(store, identity).await, Claim::Completed(REQUEST, response("done")));
}

/// Why a claim fails.
pub async fn refusal(store: &dyn Store) -> idemkeys::StoreError {
    store.claim(new_identity(), REQUEST, new_token(), LASTING).await.unwrap_err()
}

pub async fn run(keys: &IdempotencyKeys, identity: Identity) -> Attempt {
    match keys.begin(identity, REQUEST).await.unwrap() {
        Outcome::Run(attempt) => attempt,
        other => panic!("should run, and got {other:?}"),
    }
}

/// A sink that keeps what it is told.
#[derive(Default)]
pub struct Heard {
    pub wakes: Mutex<Vec<Identity>>,
    pub failures: Mutex<Vec<String>>,
    pub reconnects: AtomicU64,
}

impl Heard {
    pub fn on(notifier: &dyn Notifier) -> Arc<Self> {
        let heard = Arc::new(Self::default());
        notifier.attach(Arc::<Self>::downgrade(&heard));
        heard
    }

    pub fn has(&self, identity: Identity) -> bool {
        self.wakes.lock().unwrap().contains(&identity)
    }

    /// Waits for a failure that mentions `words`.
    pub async fn failure(&self, words: &str) -> String {
        let find = || {
            self.failures.lock().unwrap().iter().find(|failure| failure.contains(words)).cloned()
        };
        until(async || find().is_some()).await;
        find().unwrap()
    }

    /// Announces through `notifier` until that is heard here.
    pub async fn hears(&self, notifier: &dyn Notifier) {
        let identity = new_identity();
        // The deadline is the caller's to set, and only it gets past a half-open connection.
        let announce = async || {
            let sent =
                tokio::time::timeout(Duration::from_secs(2), notifier.announce(&[identity])).await;
            matches!(sent, Ok(Ok(())))
        };
        until(async || announce().await && self.has(identity)).await;
    }
}

impl Sink for Heard {
    fn wake(&self, identity: Identity) {
        self.wakes.lock().unwrap().push(identity);
    }

    fn reconnected(&self) {
        self.reconnects.fetch_add(1, Ordering::SeqCst);
    }

    fn failed(&self, error: BoxError) {
        self.failures.lock().unwrap().push(format!("{error} {error:?}"));
    }
}
