//! One run's servers, their proxies and their handler, as the driver's [`World`].

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all, select_all, try_join_all};
use http::StatusCode;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use idemkeys::BoxError;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::backing::Share;
use super::clock::{Clock, Faketime};
use super::contract::{self, CLOSE_NOTIFIER, HANDLER_URL, REPLACE_NOTIFIER, STORE_ADDRESS};
use super::handler::{Endpoint, PASSING};
use super::process::Server;
use super::reaper::Reaper;
use super::{LiveError, sockets};
use crate::driver::{Control, DatabaseControl, Stage, World};
use crate::faults::FaultLayer;
use crate::history::{Record, Request, RequestId, Response};
use crate::profile::{Network, Profile};
use crate::scenario::Options;
use crate::subject::{Config, tables};
use crate::terms::{Database, ServerId, zones};

const WARM_UP_PATIENCE: Duration = Duration::from_secs(5);
const RESTART_PAUSE: Duration = Duration::from_millis(250);
/// How much of the answer to a request outside a scenario is read.
const MAX_ANSWER_BYTES: usize = 1 << 16;

/// How servers are started.
#[derive(Clone)]
pub(super) struct Starter {
    pub reaper: Arc<Reaper>,
    pub patience: Duration,
    pub secrets: Vec<String>,
    /// Whether they reach the databases with no fault layer in between.
    pub is_direct: bool,
    /// Set if their clocks are to be movable.
    pub faketime: Option<Arc<Faketime>>,
}

pub(super) struct LiveWorld {
    pub servers: Vec<Rc<Server>>,
    pub handler: Rc<Endpoint>,
    /// One for each server, if they are movable.
    pub clocks: Vec<Clock>,
    share: Rc<Share>,
    starter: Starter,
    ttl: Duration,
    faults: FaultLayer,
    /// The longest that one of its servers has taken to start.
    slowest_start: Cell<Duration>,
    /// Told whenever a server begins to start again.
    pub restarts: Notify,
}

/// Accepts connections for as long as it is polled, and ends only on a failure.
type Listening = LocalBoxFuture<'static, io::Error>;

impl LiveWorld {
    /// Opens the ports for one server of each of `profiles`. None is started yet.
    pub fn new<'a>(
        profiles: impl Iterator<Item = &'a Profile>,
        options: Options,
        stage: &Stage,
        share: Rc<Share>,
        starter: Starter,
    ) -> io::Result<(Rc<Self>, Listening)> {
        let handler = Endpoint::new(stage.gate.clone());
        let (mut servers, mut clocks, mut listening) = (Vec::new(), Vec::new(), Vec::new());
        for (id, profile) in (1..=ServerId::MAX).zip(profiles) {
            let network = &profile.network;
            let (listener, host, port) = listen_for(network)?;
            let endpoint = handler.clone();
            let serve = move |stream| endpoint.clone().serve(stream);
            listening.push(sockets::serve_each(listener, serve).boxed_local());
            let mut url = |database| match share.address(database) {
                None => Ok(String::new()),
                Some(address) if starter.is_direct => Ok(address.url().to_owned()),
                Some(_) => proxy(id, database, &share, stage, network, &mut listening),
            };
            let mut variables = contract::variables(&Config {
                pair: share.pair,
                postgres_url: url(Database::Postgres)?,
                valkey_url: url(Database::Valkey)?,
                table: share.name.clone(),
                prefix: share.name.clone(),
                channel: share.name.clone(),
                work_table: tables::work_table(&share.name),
                options,
            });
            variables.push((HANDLER_URL, format!("http://{host}:{port}/run")));
            variables.push(("TZ", zones::of_server(id)));
            if let Some(faketime) = &starter.faketime {
                let clock = Clock::new(faketime)?;
                variables.extend(faketime.variables(&clock));
                clocks.push(clock);
            }
            let store_address = match profile.store_address.clone() {
                Some(address) if share.pair.store == Database::External && !starter.is_direct => {
                    plain_relay(id, address, &share, stage, network, &mut listening)?
                }
                address => address.unwrap_or_default(),
            };
            variables.push((STORE_ADDRESS, store_address));
            let secrets = starter.secrets.clone();
            servers.push(Server::new(id, profile.clone(), variables, stage, secrets));
        }
        let (ttl, faults) = (options.ttl, stage.faults.clone());
        let (slowest_start, restarts) = Default::default();
        let world =
            Self { servers, handler, clocks, share, starter, ttl, faults, slowest_start, restarts };
        Ok((Rc::new(world), select_all(listening).map(|(error, ..)| error).boxed_local()))
    }

    /// Starts `server`, and says how long that took.
    pub async fn start(&self, server: &Rc<Server>) -> Result<Duration, LiveError> {
        let began = Instant::now();
        server.start(&self.starter.reaper, self.starter.patience).await?;
        self.slowest_start.update(|slowest| slowest.max(began.elapsed()));
        Ok(began.elapsed())
    }

    /// Starts the servers and warms them up. Says whether each served its first request.
    pub async fn start_all(&self, is_together: bool) -> Result<bool, LiveError> {
        if is_together {
            try_join_all(self.servers.iter().map(|server| self.start(server))).await?;
        } else {
            for server in &self.servers {
                self.start(server).await?;
            }
        }
        Ok(self.warm_up_all(&self.share.key_suffix).await)
    }

    /// Sends one server after another a key that ends in `suffix`, and says whether each served it.
    pub async fn warm_up_all(&self, suffix: &str) -> bool {
        let mut all_serve = true;
        for server in &self.servers {
            let key = format!("warm-up-{}-{suffix}", server.id);
            all_serve &= self.warm_up(server, Some(&key)).await;
        }
        all_serve
    }

    /// Starts a server again. It need not start while its store is down or failing, so it is tried
    /// until it serves, as a supervisor would, or until it fails on a healthy store.
    async fn restart(&self, server: &Rc<Server>) {
        self.restarts.notify_waiters();
        loop {
            let began = Instant::now();
            let Err(error) = self.start(server).await else { break };
            if !self.faults.has_disturbed_store(server.id, began) {
                return server.record_crash(error.to_string());
            }
            tokio::time::sleep(RESTART_PAUSE).await;
        }
        // With no key it leaves the store alone, which a fault may be aimed at.
        self.warm_up(server, None).await;
    }

    /// A first request loads code and opens connections, which would otherwise be timed as the
    /// library's own slowness.
    async fn warm_up(&self, server: &Server, key: Option<&str>) -> bool {
        let answer = timeout(WARM_UP_PATIENCE, post(server, PASSING, key)).await;
        matches!(answer, Ok(Ok((status, _))) if status.is_success())
    }

    pub async fn remove_all(&self) -> Result<(), LiveError> {
        join_all(self.servers.iter().map(|server| server.remove())).await.into_iter().collect()
    }

    fn server(&self, id: ServerId) -> &Rc<Server> {
        &self.servers[usize::from(id) - 1]
    }
}

/// Opens a port for a server on `network`, and gives the host and port by which it is reached.
fn listen_for(network: &Network) -> io::Result<(TcpListener, String, u16)> {
    let address = network.harness_listens_on;
    let listener = sockets::listen_on(address).map_err(|error| {
        io::Error::other(format!("listening on {address} (`harness_listens_on`): {error}"))
    })?;
    let port = listener.local_addr()?.port();
    Ok((listener, network.harness_in_urls(), port))
}

/// Opens `server`'s way to `database`, and gives its URL.
fn proxy(
    server: ServerId,
    database: Database,
    share: &Rc<Share>,
    stage: &Stage,
    network: &Network,
    listening: &mut Vec<Listening>,
) -> io::Result<String> {
    let (listener, host, port) = listen_for(network)?;
    let url = share.used(database).by_way_of(&host, port);
    let (faults, share) = (stage.faults.clone(), share.clone());
    let relay = move |stream| {
        // Looked up each time, as a failover changes it.
        let (faults, socket) = (faults.clone(), share.used(database).socket());
        async move { faults.relay(server, database, stream, sockets::dial(socket)).await }
    };
    listening.push(sockets::serve_each(listener, relay).boxed_local());
    Ok(url)
}

/// Opens `server`'s way to the external store at `address`, and gives its host and port.
fn plain_relay(
    server: ServerId,
    address: String,
    share: &Rc<Share>,
    stage: &Stage,
    network: &Network,
    listening: &mut Vec<Listening>,
) -> io::Result<String> {
    let (listener, host, port) = listen_for(network)?;
    let (faults, share) = (stage.faults.clone(), share.clone());
    let relay = move |stream| {
        let (faults, share, address) = (faults.clone(), share.clone(), address.clone());
        async move {
            faults.relay(server, Database::External, stream, share.external.dial(&address)).await
        }
    };
    listening.push(sockets::serve_each(listener, relay).boxed_local());
    Ok(format!("{host}:{port}"))
}

/// Sends a request that is in no history, and gives the answer's status and text.
pub(super) async fn post(
    server: &Server,
    id: RequestId,
    key: Option<&str>,
) -> Result<(StatusCode, String), BoxError> {
    let stream = sockets::dial(server.socket()?).await?;
    let key = key.map(|name| server.profile.behaviour.key_for(name));
    read(sockets::send(stream, order(Some(id), key.as_deref())?).await?).await
}

/// A request that is in no history. With no `id` it is load, for which no handler is called.
pub(super) fn order(
    id: Option<RequestId>,
    key: Option<&str>,
) -> http::Result<http::Request<Full<Bytes>>> {
    let mut request = http::Request::post("/orders")
        .header("host", "localhost")
        .header("content-type", "application/json")
        .header("x-scope", "harness");
    if let Some(id) = id {
        request = request.header("x-request-id", id);
    }
    if let Some(key) = key {
        request = request.header("idempotency-key", key);
    }
    request.body(r#"{"item":"a"}"#.into())
}

pub(super) async fn read(
    response: http::Response<Incoming>,
) -> Result<(StatusCode, String), BoxError> {
    let status = response.status();
    let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect().await?;
    Ok((status, String::from_utf8_lossy(&body.to_bytes()).into_owned()))
}

impl World for LiveWorld {
    type Stream = TcpStream;

    async fn dial(&self, server: ServerId) -> io::Result<TcpStream> {
        sockets::dial(self.server(server).socket()?).await
    }

    async fn control(&self, server: ServerId, action: Control) -> io::Result<()> {
        let server = self.server(server);
        match action {
            Control::Kill => server.kill().await?,
            Control::Terminate => server.terminate().await,
            Control::ShiftClock(millis) => {
                // Only a generated scenario is played where clocks cannot be moved.
                if let Some(clock) = self.clocks.get(usize::from(server.id) - 1) {
                    clock.shift(millis)?;
                }
            }
            Control::Start => self.restart(server).await,
            Control::Pause => server.pause().await?,
            Control::Resume => server.resume().await?,
            Control::CloseNotifier => server.order(CLOSE_NOTIFIER).await?,
            Control::ReplaceNotifier => server.order(REPLACE_NOTIFIER).await?,
        }
        Ok(())
    }

    fn control_patience(&self) -> Duration {
        2 * self.slowest_start.get()
    }

    async fn control_database(
        &self,
        database: Database,
        action: DatabaseControl,
    ) -> io::Result<()> {
        self.share.control(database, action).await.map_err(io::Error::other)
    }

    async fn committed_work(&self) -> io::Result<Vec<RequestId>> {
        self.share.committed_work().await.map_err(io::Error::other)
    }

    async fn inspect(&self, identity: [u8; 32]) -> io::Result<Option<Record>> {
        self.share.inspect(identity).await.map_err(io::Error::other)
    }

    async fn plant(
        &self,
        identity: [u8; 32],
        request: &Request,
        response: &Response,
    ) -> io::Result<()> {
        self.share.plant(identity, request, response, self.ttl).await.map_err(io::Error::other)
    }
}
