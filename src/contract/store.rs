//! Plays drawn calls against a store, many keys at once, and holds each key to the model.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep, timeout};

use super::model::{Answer, Call, Operation, Span, State, after_any_order, outcomes};
use super::script::Script;
use super::{PATIENCE, Violation, batch, fresh};
use crate::{Identity, Store, StoreError};

const KEYS: u8 = 128;
const KEYS_AT_ONCE: usize = 64;
const ROUNDS: usize = 8;
/// For a failure that had no effect and may pass, as the engine would try again too.
const TRIES: usize = 4;

/// Holds a [`Store`] to a sequential model: first with one call at a time on each key, then with up
/// to five at once, for which some order must explain the answers. If the store takes
/// [batches](Store::max_batch), half of the calls are made in one.
///
/// The calls cover every operation with current, stale and repeated tokens, leases and keys that
/// end, and responses with binary bodies and repeated headers. A check makes about 4,000 calls and
/// takes about two seconds. It uses random identities, which end within 15 minutes, so the store
/// need not be empty.
#[must_use]
pub struct StoreContract {
    stores: Vec<Arc<dyn Store>>,
    renews: bool,
    grain: Duration,
    seed: u64,
}

impl StoreContract {
    /// Checks `store`.
    pub fn new(store: impl Store) -> Self {
        Self {
            stores: vec![Arc::new(store)],
            renews: true,
            grain: Duration::from_millis(10),
            seed: 0,
        }
    }

    /// Adds another handle on the same records, as a second server would have. Calls are spread
    /// over all of them, which finds a store that relies on a lock in its own process.
    pub fn peer(mut self, store: impl Store) -> Self {
        self.stores.push(Arc::new(store));
        self
    }

    /// For a store that does not implement [`Store::renew`].
    pub fn without_renew(self) -> Self {
        Self { renews: false, ..self }
    }

    /// How far from its true time the store may end a lease or a key. The check's pauses grow with
    /// it. Default: 10 ms.
    pub fn clock_grain(self, grain: Duration) -> Self {
        Self { grain: grain.max(Duration::from_millis(1)), ..self }
    }

    /// Draws other calls. Default: 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Runs the check. Races are likelier on a multi-threaded runtime.
    ///
    /// # Errors
    /// With the history of the first key whose answers cannot be explained, or whose call failed.
    pub async fn check(self) -> Result<(), Violation> {
        for widths in [&[1][..], &[1, 2, 3, 5]] {
            let family: [u8; 32] = fresh();
            let keys = stream::iter(0..KEYS).map(|number| self.play(family, number, widths));
            keys.buffer_unordered(KEYS_AT_ONCE).try_collect::<()>().await?;
        }
        Ok(())
    }

    /// Each round pauses, then makes as many calls at once as one of `widths` says.
    async fn play(
        &self,
        mut family: [u8; 32],
        number: u8,
        widths: &[usize],
    ) -> Result<(), Violation> {
        // Neighbours differ in one byte, at either end, so a store that confuses them is found out.
        family[if number.is_multiple_of(2) { 0 } else { 31 }] ^= number;
        let (identity, start) = (Identity::from_bytes(family), Instant::now());
        let mut script = Script::new(self.seed << 8 | u64::from(number), self.grain, self.renews);
        let (mut states, mut history) = (vec![None], String::new());
        for round in 1..=ROUNDS {
            let operations: Vec<_> = (0..script.pick(widths)).map(|_| script.operation()).collect();
            let calls = operations.into_iter().enumerate().map(|(place, operation)| {
                let store = &self.stores[(round + place) % self.stores.len()];
                let in_batch =
                    store.max_batch() > 1 && (round + place + usize::from(number)) % 4 < 2;
                self.call(Arc::clone(store), identity, operation, in_batch, start)
            });
            let calls: Result<Vec<Call>, String> = join_all(calls).await.into_iter().collect();
            let calls =
                calls.map_err(|failure| Violation(format!("{failure}, after:{history}")))?;
            for call in &calls {
                script.learn(call);
                let Span { from, to } = call.during;
                let _ = write!(
                    history,
                    "\n  round {round}, {}..{} ms: {} -> {}",
                    from.as_millis(),
                    to.as_millis(),
                    call.operation,
                    call.answer
                );
            }
            let next = after_any_order(&states, &calls.iter().collect::<Vec<_>>());
            if next.is_empty() {
                return Err(Violation(format!(
                    "{} (seed {}):{history}",
                    complaint(&states, &calls),
                    self.seed
                )));
            }
            states = next;
            sleep(script.pause()).await;
        }
        Ok(())
    }

    async fn call(
        &self,
        store: Arc<dyn Store>,
        identity: Identity,
        operation: Operation,
        in_batch: bool,
        start: Instant,
    ) -> Result<Call, String> {
        let from = start.elapsed();
        let performed = perform(store, identity, operation.clone(), in_batch);
        let task = tokio::spawn(timeout(PATIENCE, performed));
        let answer = match task.await {
            Ok(Ok(Ok(answer))) => answer,
            Ok(Ok(Err(error))) => return Err(format!("{operation} failed: {error}")),
            Ok(Err(_)) => return Err(format!("{operation} got no answer in {PATIENCE:?}")),
            Err(panic) => return Err(format!("{operation} failed: {panic}")),
        };
        Ok(Call { operation, answer, during: Span { from, to: start.elapsed() + self.grain } })
    }
}

async fn perform(
    store: Arc<dyn Store>,
    identity: Identity,
    operation: Operation,
    in_batch: bool,
) -> Result<Answer, StoreError> {
    if in_batch {
        match batch::perform(&*store, identity, operation.clone()).await {
            Ok(Some(answer)) => return Ok(answer),
            Err(error) if error.is_unknown() || !error.is_retryable() => return Err(error),
            Ok(None) | Err(_) => {}
        }
    }
    let mut tries = 0;
    loop {
        let answer = match operation.clone() {
            Operation::Claim(fingerprint, token, lifetimes) => {
                store.claim(identity, fingerprint, token, lifetimes).await.map(Answer::Claim)
            }
            Operation::Complete(token, response) => {
                store.complete(identity, token, response).await.map(Answer::Did)
            }
            Operation::Release(token) => store.release(identity, token).await.map(Answer::Did),
            Operation::Renew(token, lifetimes) => {
                store.renew(identity, token, lifetimes).await.map(Answer::Did)
            }
        };
        tries += 1;
        if tries == TRIES
            || !answer.as_ref().is_err_and(|error| error.is_retryable() && !error.is_unknown())
        {
            return answer;
        }
    }
}

fn complaint(states: &[State], calls: &[Call]) -> String {
    let [call] = calls else {
        return "no order of the last round's concurrent calls explains their answers".to_owned();
    };
    let mut lawful: Vec<_> = states
        .iter()
        .flat_map(|state| outcomes(state, call))
        .map(|(answer, _)| answer.to_string())
        .collect();
    lawful.sort();
    lawful.dedup();
    format!("the last call should have answered {}", lawful.join(" or "))
}

impl std::fmt::Debug for StoreContract {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("StoreContract").field("seed", &self.seed).finish_non_exhaustive()
    }
}
