//! Asks a user's store what it can do, so that its profile need not say.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use idemkeys::{Identity, Lifetimes, Store, Token};

use super::Failure;
use super::setup::{Code, Own, maker};
use crate::scenario::Scenario;
use crate::search::Target;
use crate::subject::{Make, Parts, engine_with};
use crate::terms::Pair;

/// Makes the store once, and fits the profile to what it says of itself.
pub(super) fn fit_profile(code: &Code, target: &mut Target, pair: Pair) -> Result<(), Failure> {
    let make: Make<dyn Store> = match &code.store {
        Some(Own::On(_, make)) => make.clone(),
        Some(Own::InMemory(make)) => {
            let make = make.clone();
            maker(move |_| std::future::ready(Ok(make())), |store| store)
        }
        None => return Ok(()),
    };
    let answers = Arc::new(OnceLock::new());
    let noted = answers.clone();
    let ask = move |backends| {
        let (making, noted) = (make(backends), noted.clone());
        Box::pin(async move {
            let store = making.await?;
            _ = noted.set((can_renew(&*store), store.max_calls()));
            Err("it was only made to be asked".into())
        }) as _
    };
    let parts = Parts { store: Some(Arc::new(ask)), notifier: None };
    let mut asking = target.clone();
    asking.implementation = engine_with(parts, target.implementation.profile.clone());
    asking.play(&Scenario::default(), pair)?;
    // A store that cannot be made fails the first scenario, which says why.
    let Some(&(renews, max_calls)) = answers.get() else { return Ok(()) };
    let profile = &mut target.implementation.profile;
    profile.renews_on_request = renews;
    if let Some(max_calls) = max_calls.and_then(|it| u32::try_from(it.get()).ok()) {
        profile.load.sheds_above = profile.load.sheds_above.min(Some(max_calls));
    }
    Ok(())
}

/// A store that cannot renew says so at once and for good, as the trait's default does.
fn can_renew(store: &dyn Store) -> bool {
    let second = Duration::from_secs(1);
    let (identity, token) = (Identity::from_bytes([0; 32]), Token::from_bytes([0; 16]));
    let renewal =
        async { store.renew(identity, token, Lifetimes { lease: second, ttl: second }).await };
    match AssertUnwindSafe(renewal).catch_unwind().now_or_never() {
        Some(Ok(Err(error))) => error.is_retryable(),
        Some(Err(_panic)) => false,
        Some(Ok(Ok(_))) | None => true,
    }
}
