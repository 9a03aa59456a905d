//! One server under test, and another that reaches the same records with no faults and no notifier.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use idemkeys::*;
use tokio::task::JoinHandle;

use crate::fakes::{FakeNotifier, FakeStore};

pub const KEY: Identity = Identity::from_bytes([1; 32]);
pub const REQUEST: Fingerprint = Fingerprint::from_bytes([2; 32]);
pub const OTHER_REQUEST: Fingerprint = Fingerprint::from_bytes([3; 32]);

pub fn numbered(number: usize) -> Identity {
    Identity::new("caller", None, &Key::new(number.to_string()).unwrap()).unwrap()
}

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub async fn pass(count: u64) {
    tokio::time::sleep(millis(count)).await;
}

pub fn response(body: &'static str) -> StoredResponse {
    StoredResponse::new(StatusCode::CREATED, &HeaderMap::new(), body).unwrap()
}

pub async fn must_run(keys: &IdempotencyKeys, identity: Identity) -> Attempt {
    match keys.begin(identity, REQUEST).await {
        Ok(Outcome::Run(attempt)) => attempt,
        other => panic!("did not run: {other:?}"),
    }
}

/// An outcome in words. An attempt is dropped, and so keeps its key.
pub fn describe(outcome: Result<Outcome, Error>) -> String {
    match outcome {
        Ok(Outcome::Run(_)) => "run".into(),
        Ok(Outcome::Replay(stored)) => format!("replay {}", str::from_utf8(stored.body()).unwrap()),
        Ok(Outcome::Conflict) => "conflict".into(),
        Ok(Outcome::Mismatch) => "mismatch".into(),
        Err(error) => error.kind().to_string(),
    }
}

pub struct Rig {
    pub keys: IdempotencyKeys,
    pub elsewhere: IdempotencyKeys,
    pub store: Arc<FakeStore>,
    pub notifier: Arc<FakeNotifier>,
    errors: Arc<Mutex<Vec<Error>>>,
}

/// A request in a task of its own.
pub struct Sent(JoinHandle<String>);

impl Sent {
    /// Such as `conflict at 10000`.
    pub async fn answer(self) -> String {
        self.0.await.unwrap()
    }

    pub fn disconnect(self) {
        self.0.abort();
    }
}

impl Rig {
    pub fn new() -> Self {
        Self::with(|builder| builder)
    }

    pub fn with(options: impl FnOnce(Builder) -> Builder) -> Self {
        let rig = Self::polling(options);
        rig.keys.replace_notifier(Arc::clone(&rig.notifier));
        rig
    }

    /// With no notifier.
    pub fn polling(options: impl FnOnce(Builder) -> Builder) -> Self {
        let store = Arc::new(FakeStore::new());
        let errors = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&errors);
        let builder = IdempotencyKeys::builder(Arc::clone(&store))
            .on_error(move |error| log.lock().unwrap().push(error.clone()));
        let elsewhere =
            IdempotencyKeys::builder(store.records.clone()).wait(Duration::ZERO).build().unwrap();
        Self {
            keys: options(builder).build().unwrap(),
            elsewhere,
            store,
            notifier: Arc::default(),
            errors,
        }
    }

    pub async fn run_here(&self) -> Attempt {
        must_run(&self.keys, KEY).await
    }

    pub async fn run_elsewhere(&self) -> Attempt {
        must_run(&self.elsewhere, KEY).await
    }

    /// What a duplicate that does not wait would get on the other server.
    pub async fn seen_elsewhere(&self) -> String {
        describe(self.elsewhere.begin(KEY, REQUEST).await)
    }

    pub fn send(&self) -> Sent {
        self.send_as(KEY, REQUEST)
    }

    pub fn send_as(&self, identity: Identity, fingerprint: Fingerprint) -> Sent {
        let (keys, store) = (self.keys.clone(), Arc::clone(&self.store));
        Sent(tokio::spawn(async move {
            let outcome = keys.begin(identity, fingerprint).await;
            format!("{} at {}", describe(outcome), store.now())
        }))
    }

    pub fn notify(&self) {
        self.notifier.sink().wake(KEY);
    }

    pub fn errors(&self) -> Vec<Error> {
        self.errors.lock().unwrap().clone()
    }

    pub fn reported(&self) -> Vec<&'static str> {
        self.errors().iter().map(|error| error.kind().as_str()).collect()
    }

    /// Lets ready tasks run, then checks that none is left and that the gauges are at zero.
    pub async fn assert_idle(&self) {
        pass(1).await;
        let stats = self.keys.stats();
        let gauges =
            [stats.waiters, stats.watched_keys, stats.running_attempts, stats.queued_announcements];
        let of_calls = [stats.calls_in_flight, stats.queued_calls, stats.pending_endings];
        assert_eq!((gauges, of_calls), ([0; 4], [0; 3]), "{stats:?}");
        assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
    }
}
