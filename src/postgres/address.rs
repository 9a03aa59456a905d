//! Where Postgres is, and how to open a connection to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres::{CancelToken, Client, Config, NoTls, Notification, SimpleQueryMessage};
#[cfg(feature = "tls")]
use {
    crate::Stream, tokio_postgres::tls::MakeTlsConnect, tokio_postgres_rustls::MakeRustlsConnect,
};

use super::failure::plain;
use super::session::{Messages, pump, start};
use super::{cancel, statements, url};
use crate::backend::within;
use crate::dial::{Keepalive, SystemDialer};
use crate::link::{Driver, Link, dial};
use crate::{BoxError, Dialer, Endpoint, OptionError};

const DEFAULT_PORT: u16 = 5432;

/// How long a host may take when there is another to try, unless `connect_timeout` says.
const BEFORE_NEXT_HOST: Duration = Duration::from_secs(1);

/// A Postgres server, with the credentials for it. `Debug` shows no password.
#[derive(Clone)]
pub struct Address {
    config: Arc<Config>,
    dialer: Arc<dyn Dialer>,
    /// The host to try first: the one after the last that outlasted a caller's deadline.
    first_host: Arc<AtomicUsize>,
    #[cfg(feature = "tls")]
    tls: Option<Arc<rustls::ClientConfig>>,
}

#[cfg(feature = "tls")]
type TlsConnector = <MakeRustlsConnect as MakeTlsConnect<Box<dyn Stream>>>::TlsConnect;

pub(super) struct Connected {
    pub link: Link<Client>,
    /// Which of the address's hosts it goes to.
    pub host: usize,
    /// Why the connection ended, once it has.
    pub reason: oneshot::Receiver<BoxError>,
}

impl Address {
    /// Reads a `postgres://` or `postgresql://` URL, or libpq's `name=value` pairs.
    ///
    /// Either may have `sslmode=verify-full`, `sslrootcert`, `sslcert` and `sslkey`. Whenever
    /// TLS is used, in any mode, the server's certificate and name are verified. An address that
    /// neither requires TLS nor names a TLS file goes on without it if the handshake fails.
    ///
    /// # Errors
    /// If the text or a file that it names cannot be read, it names no host, or it needs TLS and
    /// the `tls` feature is off.
    pub fn parse(url: &str) -> Result<Self, OptionError> {
        let (config, files) = url::parse(url)?;
        let address = Self::try_from(config)?;
        #[cfg(feature = "tls")]
        return Ok(Self { tls: files.load()?.map(Arc::new), ..address });
        #[cfg(not(feature = "tls"))]
        if files == super::tls_files::TlsFiles::default() { Ok(address) } else { Err(needs_tls()) }
    }

    /// Opens streams with `dialer`, and not with the operating system's sockets.
    #[must_use]
    pub fn dialer(self, dialer: impl Dialer) -> Self {
        Self { dialer: Arc::new(dialer), ..self }
    }

    /// Uses these TLS settings, in place of the URL's files or the system's authorities. `sslmode`
    /// still says whether TLS is required.
    #[cfg(feature = "tls")]
    #[must_use]
    pub fn tls(self, config: rustls::ClientConfig) -> Self {
        Self { tls: Some(Arc::new(config)), ..self }
    }

    /// Connects for queries alone.
    pub(super) async fn connect(&self) -> Result<Connected, BoxError> {
        self.connect_hearing(|_| {}).await
    }

    /// Connects to the first host that will do.
    pub(super) async fn connect_hearing(
        &self,
        heard: impl Fn(&Notification) + Clone + Send + 'static,
    ) -> Result<Connected, BoxError> {
        let (hosts, first) = (host_count(&self.config), self.first_host.load(Ordering::Relaxed));
        let mut failures = Vec::new();
        for turn in 0..hosts {
            let index = (first + turn) % hosts;
            let patience = if turn + 1 < hosts { BEFORE_NEXT_HOST } else { Duration::MAX };
            let deadline = self.config.get_connect_timeout().copied().unwrap_or(patience);
            let if_given_up = PassOver { first_host: &self.first_host, index };
            let tried =
                within(deadline, "connecting", self.connect_host(index, heard.clone())).await;
            std::mem::forget(if_given_up);
            match tried {
                Ok(connected) => return Ok(connected),
                Err(error) => failures.push(error.to_string()),
            }
        }
        Err(failures.join("; ").into())
    }

    async fn connect_host(
        &self,
        index: usize,
        heard: impl Fn(&Notification) + Send + 'static,
    ) -> Result<Connected, BoxError> {
        let (endpoint, name) = self.endpoint(index);
        let (client, messages) = match name {
            #[cfg(feature = "tls")]
            Some(name) if self.config.get_ssl_mode() != SslMode::Disable => {
                self.open_with_tls(&endpoint, &name).await?
            }
            _ => self.open_plain(&endpoint).await?,
        };
        let (ended, reason) = oneshot::channel();
        let driver = Driver::spawn(async move { drop(ended.send(pump(messages, heard).await)) });
        if self.config.get_target_session_attrs() == TargetSessionAttrs::ReadWrite {
            let answer = client.simple_query(statements::READ_ONLY).await.map_err(plain)?;
            if answer.iter().any(
                |part| matches!(part, SimpleQueryMessage::Row(row) if row.get(0) == Some("on")),
            ) {
                return Err("the server is read-only".into());
            }
        }
        Ok(Connected { link: Link { client, driver }, host: index, reason })
    }

    /// Asks a host to cancel a statement, over a new connection that is as secure as the statement's.
    pub(super) async fn cancel(&self, host: usize, token: CancelToken) -> Result<(), BoxError> {
        let (endpoint, name) = self.endpoint(host);
        let stream = dial(&*self.dialer, &endpoint).await?;
        match name {
            #[cfg(feature = "tls")]
            Some(name) if self.config.get_ssl_mode() != SslMode::Disable => {
                cancel::send(token, stream, self.tls_connector(&name)).await
            }
            _ => cancel::send(token, stream, NoTls).await,
        }
    }

    /// Where to dial, and the name that a certificate must have. A Unix socket has none.
    fn endpoint(&self, index: usize) -> (Endpoint, Option<String>) {
        let ports = self.config.get_ports();
        let port = ports.get(index).or(ports.first()).copied().unwrap_or(DEFAULT_PORT);
        let number = self.config.get_hostaddrs().get(index).map(ToString::to_string);
        let name = match self.config.get_hosts().get(index) {
            #[cfg(unix)]
            Some(Host::Unix(folder)) if number.is_none() => {
                return (Endpoint::Unix(folder.join(format!(".s.PGSQL.{port}"))), None);
            }
            Some(Host::Tcp(name)) => Some(name.clone()),
            _ => number.clone(),
        };
        (Endpoint::Tcp { host: number.or(name.clone()).unwrap_or_default(), port }, name)
    }

    async fn open_plain(&self, endpoint: &Endpoint) -> Result<(Client, Messages), BoxError> {
        let stream = dial(&*self.dialer, endpoint).await?;
        let mut config = Config::clone(&self.config);
        start(config.ssl_mode(SslMode::Disable), stream, NoTls).await.map_err(plain)
    }

    #[cfg(feature = "tls")]
    fn tls_connector(&self, name: &str) -> TlsConnector {
        let settings = self.tls.clone().unwrap_or_else(crate::link::tls::system);
        let mut maker = MakeRustlsConnect::new((*settings).clone());
        let Ok(tls) = MakeTlsConnect::<Box<dyn Stream>>::make_tls_connect(&mut maker, name);
        tls
    }

    #[cfg(feature = "tls")]
    async fn open_with_tls(
        &self,
        endpoint: &Endpoint,
        name: &str,
    ) -> Result<(Client, Messages), BoxError> {
        let tls = self.tls_connector(name);
        let is_optional = self.config.get_ssl_mode() == SslMode::Prefer && self.tls.is_none();
        match start(&self.config, dial(&*self.dialer, endpoint).await?, tls).await {
            // As libpq does. Debian's Postgres has a self-signed certificate, and turning the `tls`
            // feature on must not break an address that never asked for TLS.
            Err(error) if is_optional && super::failure::is_from_tls(&error) => {
                let cause = plain(error);
                tracing::warn!(%cause, "connecting without TLS; `sslmode=require` forbids that");
                let opened = self.open_plain(endpoint).await;
                opened.map_err(|error| format!("{cause}; and without TLS, {error}").into())
            }
            opened => opened.map_err(plain),
        }
    }
}

/// Dropped if the caller gives up on a host. A silent one would otherwise take every deadline, and
/// the hosts after it would never be tried.
struct PassOver<'a> {
    first_host: &'a AtomicUsize,
    index: usize,
}

impl Drop for PassOver<'_> {
    fn drop(&mut self) {
        self.first_host.store(self.index + 1, Ordering::Relaxed);
    }
}

impl TryFrom<Config> for Address {
    type Error = OptionError;

    fn try_from(config: Config) -> Result<Self, OptionError> {
        if host_count(&config) == 0 {
            return Err(OptionError::new(
                "url",
                "must name a host, or a socket's folder as in `?host=/run/postgresql`",
            ));
        }
        #[cfg(not(feature = "tls"))]
        if config.get_ssl_mode() == SslMode::Require {
            return Err(needs_tls());
        }
        let keepalive = config.get_keepalives().then(|| Keepalive {
            idle: config.get_keepalives_idle(),
            interval: config.get_keepalives_interval(),
            count: config.get_keepalives_retries().filter(|count| *count > 0),
        });
        let user_timeout = config.get_tcp_user_timeout().copied();
        Ok(Self {
            config: Arc::new(config),
            dialer: Arc::new(SystemDialer { keepalive, user_timeout }),
            first_host: Arc::default(),
            #[cfg(feature = "tls")]
            tls: None,
        })
    }
}

impl std::fmt::Debug for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let endpoints = (0..host_count(&self.config)).map(|index| self.endpoint(index).0);
        formatter.debug_tuple("Address").field(&endpoints.collect::<Vec<_>>()).finish()
    }
}

#[cfg(not(feature = "tls"))]
fn needs_tls() -> OptionError {
    OptionError::new("url", "asks for TLS, which needs the `tls` feature of idemkeys")
}

fn host_count(config: &Config) -> usize {
    config.get_hosts().len().max(config.get_hostaddrs().len())
}
