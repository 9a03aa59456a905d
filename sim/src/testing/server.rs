//! What a user's code gets from the simulated server that it runs on.

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{HeaderMap, Response};
use idemkeys::{BoxError, BoxFuture, Dialer, Endpoint, Random, Stream};

use crate::subject::Backends;
use crate::terms::Database;

/// One simulated server. Clones are cheap.
///
/// It is also the [`Dialer`] and the [`Random`] to give to the library's own parts.
#[derive(Clone)]
pub struct Server(pub(super) Arc<Backends>);

impl Server {
    /// Opens a stream to `database`, through the fault layer. Speak its protocol, without TLS.
    ///
    /// # Errors
    /// If the connection is refused.
    pub fn connect(
        &self,
        database: Database,
    ) -> impl Future<Output = io::Result<Box<dyn Stream>>> + Send + use<> {
        let server = self.clone();
        // Both URLs name their port.
        async move { server.0.dial(server.url(database), 0).await.map_err(io::Error::other) }
    }

    /// The URL of `database`, for the user and the database's name. Only this server can dial it.
    pub fn url(&self, database: Database) -> &str {
        match database {
            Database::Postgres => &self.0.config.postgres_url,
            Database::Valkey => &self.0.config.valkey_url,
            Database::External => "",
        }
    }

    /// Where this run's records are to be kept.
    pub fn store(&self) -> Database {
        self.0.config.pair.store
    }

    /// What is to carry this run's notifications, if anything.
    pub fn notifier(&self) -> Option<Database> {
        self.0.config.pair.notifier.database()
    }

    /// How long a claim is to hold a key.
    pub fn lease(&self) -> Duration {
        self.0.config.options.lease
    }

    /// How long a duplicate is to wait.
    pub fn wait(&self) -> Duration {
        self.0.config.options.wait
    }

    /// How long a key is to live.
    pub fn ttl(&self) -> Duration {
        self.0.config.options.ttl
    }

    /// Set in the runs that check `exactly_once`, if the profile offers it. The transaction that stores
    /// a response must then add the request's `x-request-id` to this table's column `request`.
    pub fn work_table(&self) -> Option<&str> {
        Some(self.0.config.work_table.as_str()).filter(|_| self.0.config.options.exactly_once)
    }

    /// The simulated time of day, in place of `SystemTime::now()`. The faults `clock-ahead` and
    /// `clock-behind` move it.
    pub fn now(&self) -> SystemTime {
        (self.0.surroundings.clock)()
    }

    /// Overwrites `bytes` with random ones that the seed decides.
    pub fn fill(&self, bytes: &mut [u8]) {
        self.0.surroundings.random.fill(bytes);
    }

    /// Does the work of the request that has these `headers`, and gives the response to send. The
    /// scenario decides how long that takes. Call it once, and set no timeout.
    ///
    /// # Errors
    /// When the scenario has the handler throw.
    ///
    /// # Panics
    /// If `headers` lack the `x-request-id` that the request came with.
    pub fn handle(
        &self,
        headers: &HeaderMap,
    ) -> impl Future<Output = Result<Response<Bytes>, BoxError>> + Send + use<> {
        let id = headers.get("x-request-id").expect("`handle` needs the request's own headers");
        let (handler, id) = (self.0.surroundings.handler.clone(), id.clone());
        async move { handler.run(id).await }
    }
}

impl Dialer for Server {
    fn dial<'a>(&'a self, endpoint: &'a Endpoint) -> BoxFuture<'a, io::Result<Box<dyn Stream>>> {
        self.0.surroundings.dialer.dial(endpoint)
    }
}

impl Random for Server {
    fn fill(&self, bytes: &mut [u8]) {
        self.fill(bytes);
    }
}
