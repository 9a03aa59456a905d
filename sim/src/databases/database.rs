//! A private server that has been launched: where it is, and how to stop and start it.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::options::{DATA, VALKEY_SOCKET};
use super::{Daemon, DatabaseError, Kind, Options, Signal, free_port};

/// Another process can take a port between its being found free and the server's binding it.
const PORT_RETRIES: usize = 5;

/// A handle to a private server. Clones share it, and dropping the last one ends it.
///
/// Calls block until the server has done as asked; those named `_async` do so on another thread.
#[derive(Clone, Debug)]
pub struct Database(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    options: Options,
    server: PathBuf,
    folder: PathBuf,
    port: u16,
    daemon: Mutex<Daemon>,
}

impl Database {
    pub(super) fn launch(options: Options) -> Result<Self, DatabaseError> {
        let server = options.kind.locate(options.path.as_deref())?;
        let unprivileged = options.kind == Kind::Postgres;
        let mut daemon = Daemon::new(crash_signal(options.kind), unprivileged)?;
        if options.keep_folder {
            daemon.keep_folder();
        }
        options.create_data(&mut daemon, &server)?;
        let port = start_on_a_free_port(&options, &mut daemon, &server)?;
        Ok(Self(Arc::new(Shared {
            options,
            server,
            folder: daemon.folder().to_owned(),
            port,
            daemon: Mutex::new(daemon),
        })))
    }

    /// Which server this is.
    pub fn kind(&self) -> Kind {
        self.0.options.kind
    }

    /// How it was set up, for launching another like it.
    pub fn options(&self) -> &Options {
        &self.0.options
    }

    /// Its port, which stays the same across restarts.
    pub fn port(&self) -> u16 {
        self.0.port
    }

    /// Its port on 127.0.0.1.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port()).into()
    }

    /// Its URL; for Postgres, that of the superuser and database `postgres`.
    pub fn url(&self) -> String {
        match self.kind() {
            Kind::Postgres => format!("postgres://postgres@{}/postgres", self.address()),
            Kind::Valkey => format!("redis://{}", self.address()),
        }
    }

    /// The temporary folder, which holds the data folder, the Unix socket and the file `log`.
    pub fn folder(&self) -> &Path {
        &self.0.folder
    }

    /// The server's data folder.
    pub fn data_folder(&self) -> PathBuf {
        self.folder().join(DATA)
    }

    /// The Unix socket. Postgres clients want [`folder`](Self::folder) and the port instead.
    pub fn socket(&self) -> PathBuf {
        match self.kind() {
            Kind::Postgres => self.folder().join(format!(".s.PGSQL.{}", self.port())),
            Kind::Valkey => self.folder().join(VALKEY_SOCKET),
        }
    }

    /// The server's main process, while it runs.
    pub fn process_id(&self) -> Option<u32> {
        self.daemon().process_id()
    }

    /// What the server has printed since it last started.
    pub fn log(&self) -> String {
        self.daemon().log()
    }

    /// Leaves the folder behind after all, as when a run has failed.
    pub fn keep_folder(&self) {
        self.daemon().keep_folder();
    }

    /// Shuts the server down in order, if it is running. Postgres tells each session (57P01).
    pub fn stop(&self) -> Result<(), DatabaseError> {
        self.daemon().stop(Signal::SIGINT)
    }

    /// Ends the server at once, if it is running. It recovers its data at the next start.
    pub fn crash(&self) -> Result<(), DatabaseError> {
        self.daemon().stop(crash_signal(self.kind()))
    }

    /// Starts the server again on the same port, unless it is running.
    pub fn start(&self) -> Result<(), DatabaseError> {
        let mut daemon = self.daemon();
        if daemon.process_id().is_some() {
            return Ok(());
        }
        self.0.options.start(&mut daemon, &self.0.server, self.port())
    }

    /// Stops the server and wipes its data, so that the next [`start`](Self::start) is as new.
    pub fn lose_data(&self) -> Result<(), DatabaseError> {
        self.stop()?;
        std::fs::remove_dir_all(self.data_folder())
            .map_err(DatabaseError::to("remove a data folder"))?;
        self.0.options.create_data(&mut self.daemon(), &self.0.server)
    }

    /// [`stop`](Self::stop), without blocking the runtime.
    pub async fn stop_async(&self) -> Result<(), DatabaseError> {
        self.on_another_thread(Self::stop).await
    }

    /// [`start`](Self::start), without blocking the runtime.
    pub async fn start_async(&self) -> Result<(), DatabaseError> {
        self.on_another_thread(Self::start).await
    }

    /// [`lose_data`](Self::lose_data), without blocking the runtime.
    pub async fn lose_data_async(&self) -> Result<(), DatabaseError> {
        self.on_another_thread(Self::lose_data).await
    }

    async fn on_another_thread(
        &self,
        call: fn(&Self) -> Result<(), DatabaseError>,
    ) -> Result<(), DatabaseError> {
        let database = self.clone();
        unblock(move || call(&database)).await
    }

    fn daemon(&self) -> MutexGuard<'_, Daemon> {
        self.0.daemon.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `SIGKILL` would leave Postgres's shared memory and busy sessions behind.
fn crash_signal(kind: Kind) -> Signal {
    match kind {
        Kind::Postgres => Signal::SIGQUIT,
        Kind::Valkey => Signal::SIGKILL,
    }
}

fn start_on_a_free_port(
    options: &Options,
    daemon: &mut Daemon,
    server: &Path,
) -> Result<u16, DatabaseError> {
    let mut retries = 0..PORT_RETRIES;
    loop {
        let port = free_port()?;
        let started = options.start(daemon, server, port);
        let port_was_taken = started.is_err() && daemon.log().contains("in use");
        if !port_was_taken || retries.next().is_none() {
            return started.map(|()| port);
        }
    }
}

pub(super) async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, DatabaseError> + Send + 'static,
) -> Result<T, DatabaseError> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(DatabaseError::to("finish a task on another thread"))?
}
