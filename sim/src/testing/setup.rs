//! Turns a user's code into an implementation, with the profile that it is held to.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use idemkeys::{BoxError, Notifier, Store};
use tokio_util::task::AbortOnDropHandle;

use super::{Failure, Server};
use crate::profile::{Behaviour, Layout, LoadLimits, Profile};
use crate::subject::remote_store::RemoteStore;
use crate::subject::{
    Backends, Implementation, InMemory, Make, Parts, Subject, engine_with, remarks,
};
use crate::terms::{self, Database, Pair};

/// How long a part gets to be made, in simulated time.
const START_DEADLINE: Duration = Duration::from_secs(10);
/// `WATCH`, a read, `MULTI`, a few writes and `EXEC`.
const CALLS_PER_OPERATION: u8 = 8;

/// What is the user's own.
#[derive(Default)]
pub(super) struct Code {
    pub service: Option<(Database, Make<dyn Subject>)>,
    pub store: Option<Own<dyn Store>>,
    pub notifier: Option<Own<dyn Notifier>>,
}

pub(super) enum Own<T: ?Sized> {
    On(Database, Make<T>),
    InMemory(Arc<dyn Fn() -> Arc<T> + Send + Sync>),
}

/// Has `make` run in a task of its own and under a deadline, so that its panic or hang is the
/// server's failure, and not the harness's.
pub(super) fn maker<S: Send + 'static, T: ?Sized + 'static, F>(
    make: impl Fn(Server) -> F + Send + Sync + 'static,
    erase: fn(S) -> Arc<T>,
) -> Make<T>
where
    F: Future<Output = Result<S, BoxError>> + Send + 'static,
{
    let make = Arc::new(make);
    Arc::new(move |backends| {
        let make = make.clone();
        Box::pin(async move {
            let making = tokio::spawn(async move { make(Server(backends)).await });
            let made = tokio::time::timeout(START_DEADLINE, AbortOnDropHandle::new(making)).await;
            let made = made.map_err(|_| format!("it was not ready after {START_DEADLINE:?}"))??;
            Ok(erase(made.map_err(|error| remarks::with_causes(&*error))?))
        })
    })
}

impl Code {
    /// Its implementation, held to the default profile.
    pub fn implementation(&self) -> Result<Implementation, Failure> {
        let mut profile = Profile::new("your code", vec!["cargo".to_owned()]);
        profile.layout = Layout::Own;
        profile.behaviour.calls_per_operation = CALLS_PER_OPERATION;
        match self {
            Self { service: Some((store, make)), store: None, notifier: None } => {
                (profile.stores, profile.notifiers) = (vec![*store], vec![terms::Notifier::None]);
                let make = make.clone();
                let start =
                    move |config, surroundings| make(Arc::new(Backends { config, surroundings }));
                Ok(Implementation::new(profile, Arc::new(start)))
            }
            Self { service: Some(_), .. } => Err(Failure::new(
                "A service brings its own store and notifier. Those of `store` and `notifier` go \
                 with `Simulation::engine()`.",
            )),
            Self { service: None, .. } => Ok(self.under_the_engine(profile)),
        }
    }

    fn under_the_engine(&self, mut profile: Profile) -> Implementation {
        let (mut parts, mut in_memory) = (Parts::default(), InMemory::default());
        (profile.stores, profile.notifiers) =
            (vec![Database::Valkey], vec![terms::Notifier::Valkey]);
        match &self.store {
            Some(Own::On(database, make)) => {
                (profile.stores, parts.store) = (vec![*database], Some(make.clone()))
            }
            Some(Own::InMemory(make)) => {
                let remote = |backends| async { Ok(Arc::new(RemoteStore::new(backends)) as _) };
                parts.store = Some(Arc::new(move |backends| remote(backends).boxed()));
                in_memory.store = Some(make.clone());
            }
            None => {}
        }
        match &self.notifier {
            Some(Own::On(database, make)) => {
                (profile.notifiers, parts.notifier) = (vec![(*database).into()], Some(make.clone()))
            }
            Some(Own::InMemory(make)) => in_memory.notifier = Some(make.clone()),
            None => {}
        }
        if !matches!(self.store, Some(Own::On(..))) && !matches!(self.notifier, Some(Own::On(..))) {
            profile.layout = Layout::Spec;
        }
        // What the engine decides is held to the strict limits, and what a store decides is not.
        let Behaviour { reconnects, store_patience, calls_per_operation, .. } = profile.behaviour;
        profile.behaviour = Behaviour {
            reconnects,
            store_patience,
            calls_per_operation,
            ..profile.behaviour.strict()
        };
        profile.load.sheds_above = LoadLimits::STRICT.sheds_above;
        profile.renews_on_request = true;
        Implementation { in_memory, ..engine_with(parts, profile) }
    }

    /// Whether it sends Postgres statements of its own on `pair`.
    pub fn has_own_sql(&self, pair: Pair) -> bool {
        let own_store = self.service.is_some() || matches!(self.store, Some(Own::On(..)));
        let own_notifier = self.service.is_some() || matches!(self.notifier, Some(Own::On(..)));
        own_store && pair.store == Database::Postgres
            || own_notifier && pair.notifier == terms::Notifier::Postgres
    }
}
