//! Makes a drawn call in a batch, among calls on other keys whose answers are known.

use super::fresh;
use super::model::{Answer, Operation};
use crate::{Claim, ClaimCall, Identity, Lifetimes, Store, StoreError, Token, Update, UpdateCall};

/// `None` if the store leaves the call to be made alone.
pub(super) async fn perform(
    store: &dyn Store,
    identity: Identity,
    operation: Operation,
) -> Result<Option<Answer>, StoreError> {
    let unused = Lifetimes { lease: super::PATIENCE, ttl: 2 * super::PATIENCE };
    let (token, update, lifetimes) = match operation {
        Operation::Claim(fingerprint, token, lifetimes) => {
            let (calls, place) =
                among_others(store, ClaimCall { identity, fingerprint, token }, || ClaimCall {
                    identity: Identity::from_bytes(fresh()),
                    fingerprint,
                    token: new_token(),
                });
            let answers = store.claim_batch(&calls, lifetimes).await?;
            return Ok(pick(answers, calls.len(), place, &Claim::Claimed)?.map(Answer::Claim));
        }
        Operation::Complete(token, response) => (token, Update::Complete(response), unused),
        Operation::Release(token) => (token, Update::Release, unused),
        Operation::Renew(token, lifetimes) => (token, Update::Renew, lifetimes),
    };
    let (calls, place) = among_others(store, UpdateCall { identity, token, update }, || {
        UpdateCall { identity: Identity::from_bytes(fresh()), token, update: Update::Release }
    });
    let answers = store.update_batch(&calls, lifetimes).await?;
    Ok(pick(answers, calls.len(), place, &false)?.map(Answer::Did))
}

fn new_token() -> Token {
    Token::from_bytes(fresh())
}

/// The batch, and the place of `call` in it.
fn among_others<T>(store: &dyn Store, call: T, other: impl Fn() -> T) -> (Vec<T>, usize) {
    let mut calls = Vec::from_iter((1..store.max_batch().min(3)).map(|_| other()));
    let place = usize::from(fresh::<1>()[0]) % (calls.len() + 1);
    calls.insert(place, call);
    (calls, place)
}

/// The answer at `place`, if all the others are `expected`.
fn pick<T: PartialEq + std::fmt::Debug>(
    mut answers: Vec<Option<T>>,
    calls: usize,
    place: usize,
    expected: &T,
) -> Result<Option<T>, StoreError> {
    if answers.len() != calls {
        let count = answers.len();
        return Err(StoreError::permanent(format!("a batch of {calls} got {count} answers")));
    }
    let answer = answers.remove(place);
    match answers.iter().flatten().find(|other| *other != expected) {
        Some(other) => Err(StoreError::permanent(format!(
            "in its batch, a call on a key with no record got {other:?}"
        ))),
        None => Ok(answer),
    }
}
