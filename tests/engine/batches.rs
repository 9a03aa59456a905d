//! Calls that wait at the same moment, on a store that takes batches.

use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::join_all;
use idemkeys::contract::StoreContract;
use idemkeys::memory::MemoryStore;
use idemkeys::*;
use tokio::time::Instant;

use crate::rig::*;

const ROUND_TRIP: u64 = 1;

#[derive(Clone, Copy, Default, PartialEq)]
enum Quirk {
    #[default]
    None,
    /// A batch leaves [`KEY`] unanswered, and alone it hangs.
    LockedKey,
    /// Whatever names [`KEY`] fails.
    PoisonedKey,
    LosesBatchReplies,
    ReversesAnswers,
    DropsAnAnswer,
}

/// Keeps the size of each round trip.
#[derive(Default)]
struct Batching {
    records: MemoryStore,
    quirk: Quirk,
    sizes: Mutex<Vec<usize>>,
}

impl Batching {
    fn alone<'a, T: Send + 'a>(
        &'a self,
        identity: Identity,
        call: BoxFuture<'a, Result<T, StoreError>>,
    ) -> BoxFuture<'a, Result<T, StoreError>> {
        Box::pin(async move {
            self.travel(&[identity]).await?;
            if self.quirk == Quirk::LockedKey && identity == KEY {
                std::future::pending::<()>().await;
            }
            call.await
        })
    }

    async fn travel(&self, identities: &[Identity]) -> Result<(), StoreError> {
        assert!((1..identities.len()).all(|at| !identities[..at].contains(&identities[at])));
        self.sizes.lock().unwrap().push(identities.len());
        pass(ROUND_TRIP).await;
        match self.quirk == Quirk::PoisonedKey && identities.contains(&KEY) {
            true => Err(StoreError::permanent("poisoned")),
            false => Ok(()),
        }
    }

    async fn together<T>(
        &self,
        calls: Vec<(Identity, BoxFuture<'_, Result<T, StoreError>>)>,
    ) -> Result<Vec<Option<T>>, StoreError> {
        self.travel(&Vec::from_iter(calls.iter().map(|(identity, _)| *identity))).await?;
        let mut answers = Vec::new();
        for (identity, call) in calls {
            let is_locked = self.quirk == Quirk::LockedKey && identity == KEY;
            answers.push(if is_locked { None } else { Some(call.await?) });
        }
        match self.quirk {
            Quirk::LosesBatchReplies => return Err(StoreError::unknown("reply lost")),
            Quirk::ReversesAnswers => answers.reverse(),
            Quirk::DropsAnAnswer => drop(answers.pop()),
            _ => {}
        }
        Ok(answers)
    }

    fn sizes(&self) -> Vec<usize> {
        std::mem::take(&mut self.sizes.lock().unwrap())
    }
}

/// The memory store acts as it is called, so each call is put off until it is awaited.
fn later<'a, T>(call: impl FnOnce() -> BoxFuture<'a, T> + Send + 'a) -> BoxFuture<'a, T> {
    Box::pin(async { call().await })
}

impl Store for Batching {
    fn claim(
        &self,
        key: Identity,
        request: Fingerprint,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<Claim, StoreError>> {
        self.alone(key, later(move || self.records.claim(key, request, token, lifetimes)))
    }

    fn complete(
        &self,
        key: Identity,
        token: Token,
        response: StoredResponse,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        self.alone(key, later(move || self.records.complete(key, token, response)))
    }

    fn release(&self, key: Identity, token: Token) -> BoxFuture<'_, Result<bool, StoreError>> {
        self.alone(key, later(move || self.records.release(key, token)))
    }

    fn renew(
        &self,
        key: Identity,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        self.alone(key, later(move || self.records.renew(key, token, lifetimes)))
    }

    fn max_batch(&self) -> usize {
        8
    }

    fn claim_batch<'a>(
        &'a self,
        calls: &'a [ClaimCall],
        lifetimes: Lifetimes,
    ) -> BoxFuture<'a, Result<Vec<Option<Claim>>, StoreError>> {
        let claim = |&ClaimCall { identity, fingerprint, token }| {
            (identity, later(move || self.records.claim(identity, fingerprint, token, lifetimes)))
        };
        Box::pin(self.together(calls.iter().map(claim).collect()))
    }

    fn update_batch<'a>(
        &'a self,
        calls: &'a [UpdateCall],
        lifetimes: Lifetimes,
    ) -> BoxFuture<'a, Result<Vec<Option<bool>>, StoreError>> {
        let update = |UpdateCall { identity, token, update }| {
            let call = later(move || match update {
                Update::Complete(response) => self.records.complete(identity, token, response),
                Update::Release => self.records.release(identity, token),
                Update::Renew => self.records.renew(identity, token, lifetimes),
            });
            (identity, call)
        };
        Box::pin(self.together(calls.iter().cloned().map(update).collect()))
    }
}

fn engine(quirk: Quirk) -> (IdempotencyKeys, Arc<Batching>) {
    let store = Arc::new(Batching { quirk, ..Batching::default() });
    (IdempotencyKeys::builder(store.clone()).wait(millis(0)).build().unwrap(), store)
}

async fn run_all(keys: &IdempotencyKeys, count: usize) -> Vec<Attempt> {
    join_all((0..count).map(|number| must_run(keys, numbered(number)))).await
}

/// What two new keys get, then [`KEY`], and then another new key, and after how many milliseconds.
async fn around_the_key(keys: &IdempotencyKeys) -> Vec<String> {
    let began = Instant::now();
    let told = |outcome| format!("{} at {}", describe(outcome), began.elapsed().as_millis());
    let identities = [numbered(0), numbered(1), KEY, numbered(2)];
    join_all(identities.map(|identity| keys.begin(identity, REQUEST).map(told))).await
}

#[tokio::test(start_paused = true)]
async fn a_lone_caller_is_sent_at_once() {
    let ((keys, store), began) = (engine(Quirk::None), Instant::now());
    must_run(&keys, KEY).await.complete(response("done")).await.unwrap();
    assert_eq!((store.sizes(), began.elapsed()), (vec![1, 1], millis(2 * ROUND_TRIP)));
}

#[tokio::test(start_paused = true)]
async fn calls_that_wait_together_travel_together_and_each_gets_its_own_answer() {
    let (keys, store) = engine(Quirk::None);
    let [first, completed, released, renewed] = run_all(&keys, 4).await.try_into().unwrap();
    assert_eq!(store.sizes(), [1, 3]);
    pass(1).await;
    let endings = tokio::join!(
        biased;
        first.complete(response("first")),
        completed.complete(response("second")),
        released.release(),
        renewed.renew(),
    );
    assert_eq!(
        (endings.1.unwrap(), endings.2.unwrap(), endings.3.unwrap()),
        (Ending::Completed, Ending::Released, true)
    );
    pass(1).await;
    let again = (0..4).map(|number| keys.begin(numbered(number), REQUEST).map(describe));
    assert_eq!(join_all(again).await, ["replay first", "replay second", "run", "conflict"]);
    assert_eq!(store.sizes(), [1, 3, 1, 3]);
}

#[tokio::test(start_paused = true)]
async fn callers_that_come_straight_back_stay_in_one_batch() {
    let (keys, store) = engine(Quirk::None);
    let caller = |caller: usize| {
        let keys = keys.clone();
        tokio::spawn(async move {
            for key in 0..3 {
                let attempt = must_run(&keys, numbered(10 * caller + key)).await;
                attempt.complete(response("done")).await.unwrap();
            }
        })
    };
    join_all((0..6).map(caller)).await.into_iter().for_each(Result::unwrap);
    let sizes = store.sizes();
    assert!(sizes.iter().sum::<usize>() == 36 && sizes.len() <= 12, "{sizes:?}");
}

#[tokio::test(start_paused = true)]
async fn a_batch_is_no_larger_than_the_store_takes_and_counts_towards_max_store_calls() {
    let (keys, store) = engine(Quirk::None);
    run_all(&keys, 20).await;
    assert_eq!(store.sizes(), [1, 8, 8, 3]);
    let store = Arc::new(Batching::default());
    run_all(&IdempotencyKeys::builder(store.clone()).max_store_calls(3).build().unwrap(), 7).await;
    assert_eq!(store.sizes(), [1, 3, 3]);
}

#[tokio::test(start_paused = true)]
async fn one_key_is_never_in_a_batch_twice() {
    let (keys, store) = engine(Quirk::None);
    let requests =
        [(numbered(0), REQUEST), (KEY, REQUEST), (KEY, OTHER_REQUEST), (numbered(1), REQUEST)];
    let outcomes = requests.map(|(identity, request)| keys.begin(identity, request).map(describe));
    assert_eq!(join_all(outcomes).await, ["run", "run", "mismatch", "run"]);
    assert_eq!(store.sizes(), [1, 2, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_locked_key_holds_up_no_other() {
    let (keys, _) = engine(Quirk::LockedKey);
    let later = async {
        pass(100).await;
        let began = Instant::now();
        drop(must_run(&keys, numbered(3)).await);
        began.elapsed()
    };
    let (outcomes, took) = tokio::join!(around_the_key(&keys), later);
    assert_eq!(outcomes, ["run at 1", "run at 2", "claim-failed at 5000", "run at 2"]);
    assert_eq!(took, millis(ROUND_TRIP));
}

#[tokio::test(start_paused = true)]
async fn calls_wait_only_briefly_for_a_reply_that_does_not_come() {
    let ((keys, store), began) = (engine(Quirk::LockedKey), Instant::now());
    tokio::select! {
        biased;
        _ = keys.begin(KEY, REQUEST) => panic!("the key is locked"),
        _ = run_all(&keys, 3) => {}
    }
    assert_eq!((store.sizes(), began.elapsed()), (vec![1, 3], millis(2 + ROUND_TRIP)));
}

#[tokio::test(start_paused = true)]
async fn a_bad_record_fails_only_its_own_call() {
    let outcomes = around_the_key(&engine(Quirk::PoisonedKey).0).await;
    assert_eq!(outcomes, ["run at 1", "run at 3", "claim-failed at 3", "run at 3"]);
}

#[tokio::test(start_paused = true)]
async fn a_large_response_travels_alone() {
    let (keys, store) = engine(Quirk::None);
    let attempts = run_all(&keys, 4).await;
    pass(1).await;
    let bodies = ["a", "b", "c".repeat(20_000).leak(), "d"];
    join_all(attempts.into_iter().zip(bodies).map(|(it, body)| it.complete(response(body)))).await;
    assert_eq!(store.sizes()[2..], [1, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn after_a_lost_or_short_reply_each_call_is_made_again_under_its_token() {
    for quirk in [Quirk::LosesBatchReplies, Quirk::DropsAnAnswer] {
        let (keys, store) = engine(quirk);
        let attempts = run_all(&keys, 3).await;
        assert_eq!(store.sizes(), [1, 2, 1, 1]);
        pass(1).await;
        let endings =
            attempts.into_iter().map(|it| it.complete(response("done")).map(Result::unwrap));
        assert_eq!(join_all(endings).await, [Ending::Completed, Ending::Unknown, Ending::Unknown]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_depends_on_none_of_its_callers() {
    let (keys, store) = engine(Quirk::None);
    let [first, stalled, gone, last] = run_all(&keys, 4).await.try_into().unwrap();
    pass(1).await;
    let mut endings = [first, stalled, gone].map(|it| it.complete(response("done")).boxed());
    assert!(endings.iter_mut().all(|ending| ending.now_or_never().is_none()));
    let [first, _never_polled_again, gone] = endings;
    drop((first, gone));
    assert_eq!(last.complete(response("done")).await.unwrap(), Ending::Completed);
    assert_eq!(store.sizes(), [1, 3, 1, 3]);
    assert_eq!(describe(keys.begin(numbered(2), REQUEST).await), "replay done");
}

#[tokio::test(start_paused = true)]
async fn a_key_that_a_batch_won_for_a_caller_who_has_gone_is_released() {
    let (keys, _) = engine(Quirk::None);
    let mut claims = [numbered(0), KEY, numbered(1)].map(|it| keys.begin(it, REQUEST).boxed());
    assert!(claims.iter_mut().all(|claim| claim.now_or_never().is_none()));
    let [_first, gone, last] = claims;
    drop(gone);
    assert_eq!(describe(last.await), "run");
    pass(10).await;
    assert_eq!(describe(keys.begin(KEY, OTHER_REQUEST).await), "run");
}

#[tokio::test(start_paused = true)]
async fn the_contract_kit_checks_batches() {
    let check = |quirk| StoreContract::new(Batching { quirk, ..Batching::default() }).check();
    check(Quirk::None).await.unwrap();
    assert!(check(Quirk::ReversesAnswers).await.is_err());
    let short = check(Quirk::DropsAnAnswer).await.unwrap_err().to_string();
    assert!(short.contains("a batch of 3 got 2 answers"), "{short}");
}

#[tokio::test(start_paused = true)]
async fn calls_that_may_hardly_queue_are_not_held_up_for_a_batch() {
    let store = Arc::new(Batching::default());
    let keys = IdempotencyKeys::builder(store.clone()).max_queue_delay(millis(1)).build().unwrap();
    run_all(&keys, 3).await;
    assert_eq!(store.sizes(), [1, 1, 1]);
}

#[test]
fn a_batch_runs_on_the_runtime_of_its_callers() {
    let runtime = || {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_time().start_paused(true).build().unwrap()
    };
    let (driven, left_idle) = (runtime(), runtime());
    let (keys, _) = driven.block_on(async { engine(Quirk::None) });
    let attempts: [_; 3] = driven.block_on(run_all(&keys, 3)).try_into().unwrap();
    driven.block_on(async { pass(10).await });
    let [mut first, second, third] = attempts.map(|it| it.complete(response("done")).boxed());
    let mut others = join_all([second, third]);
    left_idle.block_on(async {
        pass(100).await;
        assert!((&mut first).now_or_never().is_none());
    });
    driven.block_on(async { assert!((&mut others).now_or_never().is_none()) });
    left_idle.block_on(first).unwrap();
    assert!(
        driven.block_on(others).into_iter().all(|it| it.is_ok_and(|it| it == Ending::Completed))
    );
}
