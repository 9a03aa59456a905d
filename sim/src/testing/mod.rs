//! Runs the built-in scenarios and a sweep of seeds on your own Rust, from a `#[test]`.
//!
//! ```no_run
//! use idemkeys::memory::MemoryStore;
//! use idemlab::testing::Simulation;
//!
//! Simulation::engine().store_in_memory(MemoryStore::new).seeds(200).check();
//! ```
//!
//! Start at [`Simulation`]. The manual's page is `docs/testing-rust.md`. This module, unlike the rest
//! of the crate, keeps working in later releases.

mod cargo_test;
mod check;
mod determinism;
mod failure;
mod server;
mod service;
mod setup;
mod store_limits;

use std::sync::Arc;

use bytes::Bytes;
pub use failure::Failure;
use http::{Request, Response};
use hyper::body::{Body, Incoming};
use idemkeys::{BoxError, Notifier, Store};
pub use server::Server;
use tower_service::Service;

use self::setup::{Code, Own};
pub use crate::terms::Database;

/// How many seeds are run unless [`Simulation::seeds`] says otherwise.
const DEFAULT_SEEDS: u64 = 100;

/// What to simulate, and on which scenarios.
///
/// A function that makes a part is called whenever a server starts, which may be during a fault.
/// Runs go on side by side, so what it makes must share nothing with other runs.
#[must_use = "nothing is run until `check` is called"]
pub struct Simulation {
    code: Code,
    profile: String,
    sql: String,
    /// `None` for all the built-in ones.
    scenarios: Option<Vec<String>>,
    seeds: u64,
}

impl Simulation {
    /// The `idemkeys` layer and engine, on the library's Valkey store and notifier until you put
    /// your own in the place of either.
    pub fn engine() -> Self {
        let (profile, sql) = Default::default();
        Self { code: Code::default(), profile, sql, scenarios: None, seeds: DEFAULT_SEEDS }
    }

    /// Your own service, which keeps its records in `store`. It calls [`Server::handle`] where it
    /// would do the request's work. An error from the service is answered with a 500.
    pub fn service<S, B, F>(
        store: Database,
        make: impl Fn(Server) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<S, BoxError>> + Send + 'static,
        S: Service<Request<Incoming>, Response = Response<B>> + Clone + Send + 'static,
        S: Service<Request<Incoming>, Error: Into<BoxError>, Future: Send>,
        B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let mut simulation = Self::engine();
        simulation.code.service = Some((store, setup::maker(make, service::subject)));
        simulation
    }

    /// Gives the engine your store, which reaches `database` through [`Server::connect`].
    pub fn store<S: Store, F>(
        mut self,
        database: Database,
        make: impl Fn(Server) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<S, BoxError>> + Send + 'static,
    {
        self.code.store = Some(Own::On(database, setup::maker(make, |it| Arc::new(it) as _)));
        self
    }

    /// Gives the engine your notifier, which reaches `database` through [`Server::connect`].
    pub fn notifier<N: Notifier, F>(
        mut self,
        database: Database,
        make: impl Fn(Server) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<N, BoxError>> + Send + 'static,
    {
        self.code.notifier = Some(Own::On(database, setup::maker(make, |it| Arc::new(it) as _)));
        self
    }

    /// Gives the engine your store, which needs no database. One is made for each run, and all its
    /// servers share it. Calls are delayed, held, dropped, and failed before or after their effect.
    pub fn store_in_memory<S: Store>(
        mut self,
        make: impl Fn() -> S + Send + Sync + 'static,
    ) -> Self {
        self.code.store = Some(Own::InMemory(Arc::new(move || Arc::new(make()) as _)));
        self
    }

    /// Gives the engine your notifier, which needs no database. One is made for each run, and each
    /// server attaches a sink. Announcements fail and hang, and wakes are lost, late or repeated.
    pub fn notifier_in_memory<N: Notifier>(
        mut self,
        make: impl Fn() -> N + Send + Sync + 'static,
    ) -> Self {
        self.code.notifier = Some(Own::InMemory(Arc::new(move || Arc::new(make()) as _)));
        self
    }

    /// States your lawful choices, in the TOML of `idemlab.toml`. No `command` is needed.
    pub fn profile(self, toml: impl Into<String>) -> Self {
        Self { profile: toml.into(), ..self }
    }

    /// SQL that Postgres runs before any server starts, such as your migrations.
    pub fn migrations(self, sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), ..self }
    }

    /// Runs these names, themes, globs or files, in place of all the built-in scenarios.
    pub fn scenarios(self, wanted: &[&str]) -> Self {
        Self { scenarios: Some(wanted.iter().map(|&it| it.to_owned()).collect()), ..self }
    }

    /// How many generated scenarios to run, from seed 0. Default: 100.
    pub fn seeds(self, seeds: u64) -> Self {
        Self { seeds, ..self }
    }

    /// Runs the scenarios and then the seeds, and prints what was checked.
    ///
    /// # Panics
    /// At the first failure, with the rule, a short scenario, and the command that repeats it.
    #[track_caller]
    pub fn check(self) {
        if let Err(failure) = self.try_check() {
            panic!("\n{failure}");
        }
    }

    /// Like [`check`](Self::check), for a test that expects a failure.
    ///
    /// # Errors
    /// If a rule is broken, the code is not deterministic, or the simulation cannot be run.
    pub fn try_check(self) -> Result<(), Failure> {
        check::run(self).map(|summary| println!("{summary}"))
    }
}
