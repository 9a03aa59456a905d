//! Batches on real servers. The contract kit checks their answers; these check what they leave alone.

use futures_util::future::join_all;
use idemkeys::{
    Claim, ClaimCall, IdempotencyKeys, Identity, Outcome, Store, Token, Update, UpdateCall,
};
use libtest_mimic::Trial;

use crate::support::backend::{Backend, on_both};
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    on_both![a_batch_answers_every_kind_of_call, a_bad_or_large_record_is_left_to_its_own_call]
}

pub fn claims(identities: impl IntoIterator<Item = Identity>) -> Vec<ClaimCall> {
    let claim = |identity| ClaimCall { identity, fingerprint: REQUEST, token: new_token() };
    identities.into_iter().map(claim).collect()
}

pub fn completes(held: impl IntoIterator<Item = (Identity, Token)>) -> Vec<UpdateCall> {
    let complete = |(identity, token)| UpdateCall {
        identity,
        token,
        update: Update::Complete(response("done")),
    };
    held.into_iter().map(complete).collect()
}

/// Takes many keys through an engine at once, and then replays them.
pub async fn assert_serves_a_crowd(store: impl Store) {
    let keys = IdempotencyKeys::builder(store).store_deadline(HANG).build().unwrap();
    let identities = Vec::from_iter((0..100).map(|_| new_identity()));
    let attempts = join_all(identities.iter().map(|&identity| run(&keys, identity))).await;
    let complete = async |attempt: idemkeys::Attempt| {
        let own = response(&attempt.identity().to_string());
        attempt.complete(own).await.unwrap()
    };
    join_all(attempts.into_iter().map(complete)).await;
    let replays = join_all(identities.iter().map(|&identity| keys.begin(identity, REQUEST))).await;
    for (identity, replay) in identities.iter().zip(replays) {
        assert!(matches!(replay, Ok(Outcome::Replay(it)) if it == response(&identity.to_string())));
    }
    assert_eq!(keys.stats().errors, 0);
}

pub async fn assert_answers_every_kind_of_call(store: &dyn Store) {
    let [completed, released, renewed, running] = [
        hold(store, LASTING).await,
        hold(store, LASTING).await,
        hold(store, BRIEF_LEASE).await,
        hold(store, LASTING).await,
    ];
    let [lapsed, expired] = [hold(store, BRIEF_LEASE).await, hold(store, BRIEF_KEY).await];
    let mut stale = completes([(running.0, completed.1)]);
    stale[0].update = Update::Release;
    assert_ne!(store.update_batch(&stale, LASTING).await.unwrap(), [Some(true)]);
    let mut updates = completes([completed, released, renewed]);
    (updates[1].update, updates[2].update) = (Update::Release, Update::Renew);
    assert_eq!(store.update_batch(&updates, LASTING).await.unwrap(), [Some(true); 3]);
    outlive_brief().await;

    let known =
        [completed, released, renewed, running, lapsed, expired].map(|(identity, _)| identity);
    let calls = claims(known.into_iter().chain([new_identity()]));
    let (held, won) = (Claim::Running(REQUEST), Claim::Claimed);
    let replay = Claim::Completed(REQUEST, response("done"));
    let expected = [replay, won.clone(), held.clone(), held, won.clone(), won.clone(), won];
    assert_eq!(store.claim_batch(&calls, LASTING).await.unwrap(), expected.map(Some));
}

async fn a_batch_answers_every_kind_of_call(backend: Backend) {
    let store = backend.shared().store(&unique_name()).await;
    assert_answers_every_kind_of_call(&*store).await;
    assert_serves_a_crowd(store).await;
}

async fn a_bad_or_large_record_is_left_to_its_own_call(backend: Backend) {
    let (server, name) = (backend.shared(), unique_name());
    let store = server.store(&name).await;
    let (large, token) = hold(&*store, LASTING).await;
    assert!(store.complete(large, token, response(&"x".repeat(20_000))).await.unwrap());
    let damages = backend.choose(
        &["fingerprint = 'short'", "status = 999", "headers = '{}'", "body = NULL"][..],
        &["HSET @ fingerprint short", "HDEL @ body", "HDEL @ status", "SET @ text"],
    );
    for damage in damages {
        let (bad, token) = hold(&*store, LASTING).await;
        assert!(store.complete(bad, token, response("done")).await.unwrap());
        if backend == Backend::Postgres {
            let sql = format!("UPDATE {name} SET {damage} WHERE identity = '\\x{bad}'");
            server.client().await.batch_execute(&sql).await.unwrap();
        } else {
            server.command::<()>(&damage.replace('@', &format!("{name}:{bad}"))).await;
        }
        let calls = claims([new_identity(), bad, large, new_identity()]);
        let answers = store.claim_batch(&calls, LASTING).await.unwrap();
        assert_eq!(answers, [Some(Claim::Claimed), None, None, Some(Claim::Claimed)], "{damage}");
        let updates = completes([(bad, token), (calls[0].identity, calls[0].token)]);
        let answers = store.update_batch(&updates, LASTING).await.unwrap();
        assert!(answers[0] != Some(true) && answers[1] == Some(true), "{damage}");
    }
}
