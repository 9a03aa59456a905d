//! The software of one simulated server, and the line on which the harness talks to it.
//!
//! turmoil cannot stop a host's clock, so a paused server is one whose sockets and handler are
//! frozen while its timers run on. From outside, it is as silent as a stopped process.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use http::{HeaderValue, Response};
use idemkeys::{BoxError, BoxFuture, Dialer, Endpoint, Stream};
use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tokio::runtime::{Handle, Id};
use tokio::sync::{mpsc, oneshot};
use turmoil::net::{TcpListener, TcpStream};

use super::HTTP_PORT;
use super::socket::Sockets;
use super::switchboard::EPOCH;
use crate::driver::Output;
use crate::history::RequestId;
use crate::subject::{Body, Clients, Config, Handler, Implementation, Subject, Surroundings};
use crate::terms::ServerId;

/// How long a server gets to finish what it does in the background, before the rest is a leak.
const WIND_DOWN: Duration = Duration::from_secs(15);
/// More than any pool that an idle server should keep.
const MAX_IDLE_CONNECTIONS: u64 = 40;

/// From the harness to a server.
pub enum Order {
    Start,
    Resume,
    /// Done once the server would exit.
    ShutDown,
    CloseNotifier,
    ReplaceNotifier,
    /// Drop the subject, and say what is left of it.
    TakeStock,
}

/// From a server to the harness.
pub enum Call {
    Run { request: RequestId, reply: oneshot::Sender<Output> },
    Reported(&'static str),
    Crashed(String),
    Leaked(&'static str, u64),
}

type Orders = mpsc::UnboundedReceiver<(Order, oneshot::Sender<()>)>;

/// What lasts across a server's deaths.
pub struct Host {
    pub id: ServerId,
    pub sockets: Arc<Sockets>,
    config: Config,
    implementation: Implementation,
    random: Mutex<ChaCha8Rng>,
    runtime: Mutex<Option<Id>>,
    is_to_be_killed: AtomicBool,
    /// How far its time of day is ahead, in milliseconds.
    skew: AtomicI64,
    orders: mpsc::UnboundedSender<(Order, oneshot::Sender<()>)>,
    pending_orders: tokio::sync::Mutex<Orders>,
    calls: mpsc::UnboundedSender<Call>,
    pub pending_calls: tokio::sync::Mutex<mpsc::UnboundedReceiver<Call>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Host {
    pub fn new(
        id: ServerId,
        seed: u64,
        config: Config,
        implementation: Implementation,
    ) -> Arc<Self> {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(id.into());
        let (orders, pending_orders) = mpsc::unbounded_channel();
        let (calls, pending_calls) = mpsc::unbounded_channel();
        Arc::new(Self {
            id,
            sockets: Arc::default(),
            config,
            implementation,
            random: Mutex::new(random),
            runtime: Mutex::default(),
            is_to_be_killed: AtomicBool::new(false),
            skew: AtomicI64::new(0),
            orders,
            pending_orders: pending_orders.into(),
            calls,
            pending_calls: pending_calls.into(),
        })
    }

    pub fn name(&self) -> String {
        format!("server-{}", self.id)
    }

    pub fn runtime(&self) -> Option<Id> {
        *lock(&self.runtime)
    }

    /// Returns once the order is carried out.
    pub async fn order(&self, order: Order) {
        let (done, is_done) = oneshot::channel();
        let _ = self.orders.send((order, done));
        let _ = is_done.await;
    }

    /// Silences the server at once. Only the loop around the simulation can end its runtime.
    pub fn kill(&self) {
        self.sockets.freeze();
        self.is_to_be_killed.store(true, Ordering::Relaxed);
    }

    pub fn is_dying(&self) -> bool {
        self.is_to_be_killed.load(Ordering::Relaxed)
    }

    pub fn take_kill_order(&self) -> bool {
        self.is_to_be_killed.swap(false, Ordering::Relaxed)
    }

    pub fn shift_clock(&self, millis: i64) {
        self.skew.fetch_add(millis, Ordering::Relaxed);
    }

    fn time_of_day(&self) -> SystemTime {
        let now = SystemTime::UNIX_EPOCH + EPOCH + turmoil::sim_elapsed().unwrap_or_default();
        let skew = self.skew.load(Ordering::Relaxed);
        let by = Duration::from_millis(skew.unsigned_abs());
        if skew < 0 { now - by } else { now + by }
    }

    pub fn crashed(&self, message: String) {
        self.call(Call::Crashed(message));
    }

    fn call(&self, call: Call) {
        if !self.is_dying() {
            let _ = self.calls.send(call);
        }
    }

    /// Runs from each start of the host. Until it is told to start, it refuses connections.
    pub async fn boot(self: Arc<Self>) -> turmoil::Result {
        *lock(&self.runtime) = Some(Handle::current().id());
        self.sockets.thaw();
        let mut orders = self.pending_orders.lock().await;
        let mut running: Option<Running> = None;
        while let Some((order, done)) = orders.recv().await {
            match (order, &running) {
                (Order::Start, _) => running = self.start().await?,
                (Order::Resume, _) => self.sockets.thaw(),
                (Order::CloseNotifier, Some(running)) => running.subject.close_notifier().await,
                (Order::ReplaceNotifier, Some(running)) => running.subject.replace_notifier().await,
                (Order::ShutDown, Some(Running { clients, accepting, .. })) => {
                    accepting.abort();
                    let clients = clients.clone();
                    tokio::spawn(async move {
                        clients.shut_down().await;
                        drop(done);
                    });
                }
                (Order::TakeStock, _) => self.take_stock(running.take()).await,
                (Order::CloseNotifier | Order::ReplaceNotifier | Order::ShutDown, None) => {}
            }
        }
        Ok(())
    }

    async fn start(self: &Arc<Self>) -> io::Result<Option<Running>> {
        let (for_random, for_reports, for_time) = (self.clone(), self.clone(), self.clone());
        let surroundings = Surroundings {
            dialer: self.clone(),
            clock: Arc::new(move || for_time.time_of_day()),
            handler: self.clone(),
            random: Arc::new(move |bytes: &mut [u8]| lock(&for_random.random).fill_bytes(bytes)),
            report: Arc::new(move |kind| for_reports.call(Call::Reported(kind))),
        };
        let subject = match (self.implementation.start)(self.config.clone(), surroundings).await {
            Ok(subject) => subject,
            Err(error) => {
                self.crashed(format!("could not start: {error}"));
                return Ok(None);
            }
        };
        let listener = TcpListener::bind(("0.0.0.0", HTTP_PORT)).await?;
        let clients = Clients::new(subject.clone());
        let (sockets, served) = (self.sockets.clone(), clients.clone());
        let accepting = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                served.serve(sockets.adopt(stream));
            }
        });
        Ok(Some(Running { subject, clients, accepting }))
    }

    /// An idle server holds nothing for requests, and a dropped one leaves no task or connection.
    async fn take_stock(&self, running: Option<Running>) {
        let Some(Running { subject, clients, accepting }) = running else { return };
        let surplus = || ("connections", self.sockets.open().saturating_sub(MAX_IDLE_CONNECTIONS));
        let held =
            || subject.holdings().into_iter().chain(subject.cleans_up().then(surplus)).collect();
        self.await_none(WIND_DOWN, held).await;
        // The release of a claim that may yet land is repeated until the claim's lease is over.
        let calls = || vec![("store calls", subject.store_calls())];
        self.await_none(self.config.options.lease + WIND_DOWN, calls).await;
        if !subject.cleans_up() {
            return;
        }
        accepting.abort();
        drop((subject, clients));
        let tasks = || ("tasks", Handle::current().metrics().num_alive_tasks() as u64);
        self.await_none(WIND_DOWN, || vec![tasks(), ("connections", self.sockets.open())]).await;
    }

    async fn await_none(&self, mut left: Duration, counts: impl Fn() -> Vec<(&'static str, u64)>) {
        let mut pause = Duration::from_millis(1);
        while !left.is_zero() && counts().iter().any(|&(_, count)| count > 0) {
            tokio::time::sleep(pause.min(left)).await;
            left = left.saturating_sub(pause);
            pause *= 2;
        }
        for (what, count) in counts().into_iter().filter(|&(_, count)| count > 0) {
            self.call(Call::Leaked(what, count));
        }
    }
}

struct Running {
    subject: Arc<dyn Subject>,
    clients: Clients,
    accepting: tokio::task::JoinHandle<()>,
}

impl Dialer for Host {
    fn dial<'a>(&'a self, endpoint: &'a Endpoint) -> BoxFuture<'a, io::Result<Box<dyn Stream>>> {
        Box::pin(async move {
            let Endpoint::Tcp { host, port } = endpoint.clone() else {
                return Err(io::ErrorKind::Unsupported.into());
            };
            self.sockets.thawed().await;
            let sockets = self.sockets.clone();
            // turmoil never closes a connection whose `connect` was dropped half way.
            let connect = async move {
                TcpStream::connect((host, port)).await.map(|stream| sockets.adopt(stream))
            };
            Ok(Box::new(tokio::spawn(connect).await??) as Box<dyn Stream>)
        })
    }
}

impl Handler for Host {
    fn stream(&self, request_id: HeaderValue) -> BoxFuture<'_, Result<Response<Body>, BoxError>> {
        Box::pin(async move {
            let request = request_id.to_str()?.parse()?;
            self.sockets.thawed().await;
            let (reply, replied) = oneshot::channel();
            self.call(Call::Run { request, reply });
            let response = replied.await?;
            self.sockets.thawed().await;
            Ok(response.ok_or("the handler threw")?)
        })
    }
}
