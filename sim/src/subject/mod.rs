//! An implementation behind the subject contract, the same in both worlds.

mod backends;
mod clients;
mod config;
mod line;
mod parts;
mod reference;
pub(crate) mod remarks;
pub(crate) mod remote_store;
pub mod replica;
pub mod tables;
mod work;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::SystemTime;

pub use backends::Backends;
use bytes::Bytes;
pub use clients::Clients;
pub use config::Config;
use http::{HeaderValue, Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use idemkeys::{BoxError, BoxFuture, Dialer, Notifier, Random, Store, Stream};
pub(crate) use line::Line;
pub use parts::{Make, Parts};
pub use reference::{engine_with, reference};
pub use work::Work;

use crate::profile::Profile;

/// The operation that every subject puts in its identities.
pub const OPERATION: &str = "conformance";

/// The body of a subject's response.
pub type Body = UnsyncBoxBody<Bytes, BoxError>;

/// A body that is all there.
pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never: Infallible| match never {}).boxed_unsync()
}

/// One running server's idempotency layer, around the harness's handler.
pub trait Subject: Send + Sync + 'static {
    /// Answers one request. The future is dropped if the client hangs up.
    fn answer(self: Arc<Self>, request: Request<Incoming>) -> BoxFuture<'static, Response<Body>>;

    /// Closes the notifier. Only the reference is asked to.
    fn close_notifier(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// Puts a new notifier in place, and closes the old one. Only the reference is asked to.
    fn replace_notifier(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// Does what it does on SIGTERM. The server has stopped listening, and exits once this is done
    /// and its connections have ended.
    fn shut_down(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// What it keeps for requests under way, by name. An idle server has none of any.
    fn holdings(&self) -> Vec<(&'static str, u64)>;

    /// Those that are queued or under way, if it knows.
    fn store_calls(&self) -> u64 {
        0
    }

    /// Whether its pools are small, and dropping it ends every task and connection. A user's code
    /// may lawfully keep them for as long as its process lives.
    fn cleans_up(&self) -> bool {
        true
    }
}

/// The application, which the harness plays.
pub trait Handler: Send + Sync + 'static {
    /// Runs for the request with this `x-request-id`. An error is a throw. The body may come in chunks.
    fn stream(&self, request_id: HeaderValue) -> BoxFuture<'_, Result<Response<Body>, BoxError>>;

    /// The same, with the body read to its end.
    fn run(&self, request_id: HeaderValue) -> BoxFuture<'_, Result<Response<Bytes>, BoxError>> {
        Box::pin(async {
            let (head, body) = self.stream(request_id).await?.into_parts();
            Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
        })
    }
}

/// All that a subject gets from its world.
#[derive(Clone)]
pub struct Surroundings {
    /// The way to the databases.
    pub dialer: Arc<dyn Dialer>,
    /// The source of tokens.
    pub random: Arc<dyn Random>,
    /// The server's time of day, which a fault can make wrong.
    pub clock: Arc<dyn Fn() -> SystemTime + Send + Sync>,
    /// The application.
    pub handler: Arc<dyn Handler>,
    /// Takes the kind of each `on_error` call.
    pub report: Arc<dyn Fn(&'static str) + Send + Sync>,
}

/// A subject that is starting.
pub type Starting = BoxFuture<'static, Result<Arc<dyn Subject>, BoxError>>;

/// An implementation that runs in this process: the reference, a mutant, or a test's own.
#[derive(Clone)]
pub struct Implementation {
    /// What it is held to.
    pub profile: Profile,
    /// Starts one server. It must come up even while its databases are down.
    pub start: Arc<Start>,
    /// What its servers share, in Valkey's place.
    pub in_memory: InMemory,
}

/// Starts one server.
pub type Start = dyn Fn(Config, Surroundings) -> Starting + Send + Sync;

impl Implementation {
    /// One whose servers share nothing but the databases.
    pub fn new(profile: Profile, start: Arc<Start>) -> Self {
        Self { profile, start, in_memory: InMemory::default() }
    }
}

/// Makes a store and a notifier that live in memory, once for each simulated run.
#[derive(Clone, Default)]
pub struct InMemory {
    /// It gets the calls of each server's `RemoteStore`.
    pub store: Option<Arc<dyn Fn() -> Arc<dyn Store> + Send + Sync>>,
    /// It carries the messages of each server's Valkey notifier.
    pub notifier: Option<Arc<dyn Fn() -> Arc<dyn Notifier> + Send + Sync>>,
}

/// Serves HTTP/1.1 on one connection until it ends.
pub async fn serve_connection(subject: Arc<dyn Subject>, stream: impl Stream) {
    let service = hyper::service::service_fn(|request| {
        let answer = subject.clone().answer(request);
        async { Ok::<_, Infallible>(answer.await) }
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    // Live, the date shows the harness that a fault has moved this server's clock.
    http.auto_date_header(turmoil::sim_elapsed().is_none());
    // A client that hangs up is an error to hyper, and part of the story to us.
    let _ = http.serve_connection(TokioIo::new(stream), service).await;
}
