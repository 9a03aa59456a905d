//! Where Postgres is, and how to open a connection to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres::tls::TlsConnect;
use tokio_postgres::{
    AsyncMessage, Client, Config, Connection, NoTls, Notification, SimpleQueryMessage,
};

use super::failure::plain;
use super::{statements, url};
use crate::dial::SystemDialer;
use crate::link::{Driver, Link, dial, within};
use crate::{BoxError, Dialer, Endpoint, OptionError, Stream};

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

impl Address {
    /// Reads a `postgres://` or `postgresql://` URL, or libpq's `name=value` pairs.
    ///
    /// A URL may also have `sslmode=verify-full`, `sslrootcert`, `sslcert` and `sslkey`. Whenever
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
        if files == url::TlsFiles::default() { Ok(address) } else { Err(needs_tls()) }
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
    pub(super) async fn connect(&self) -> Result<Link<Client>, BoxError> {
        Ok(self.connect_hearing(|_| {}).await?.0)
    }

    /// Connects to the first host that will do. Also gives the reason why the connection ends.
    pub(super) async fn connect_hearing(
        &self,
        heard: impl Fn(&Notification) + Clone + Send + 'static,
    ) -> Result<(Link<Client>, oneshot::Receiver<BoxError>), BoxError> {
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
    ) -> Result<(Link<Client>, oneshot::Receiver<BoxError>), BoxError> {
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
        Ok((Link { client, driver }, reason))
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
    async fn open_with_tls(
        &self,
        endpoint: &Endpoint,
        name: &str,
    ) -> Result<(Client, Messages), BoxError> {
        use tokio_postgres::tls::MakeTlsConnect;
        let settings = self.tls.clone().unwrap_or_else(crate::link::tls::system);
        let mut maker = tokio_postgres_rustls::MakeRustlsConnect::new((*settings).clone());
        let Ok(tls) = MakeTlsConnect::<Box<dyn Stream>>::make_tls_connect(&mut maker, name);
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
        Ok(Self {
            config: Arc::new(config),
            dialer: Arc::new(SystemDialer),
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

/// What a server says unasked. Polling it is what moves the connection's bytes.
pub(super) type Messages = BoxStream<'static, Result<AsyncMessage, tokio_postgres::Error>>;

pub(super) fn messages<S, T>(mut connection: Connection<S, T>) -> Messages
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    T: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    stream::poll_fn(move |context| connection.poll_message(context)).boxed()
}

/// Generic and boxed, because rustc cannot prove a TLS handshake over a `dyn` stream to be `Send`.
fn start<S, T>(
    config: &Config,
    stream: S,
    tls: T,
) -> crate::BoxFuture<'_, Result<(Client, Messages), tokio_postgres::Error>>
where
    S: Stream + 'static,
    T: TlsConnect<S, Stream: Send + 'static, Future: Send> + Send + 'static,
{
    Box::pin(async move {
        let (client, connection) = config.connect_raw(stream, tls).await?;
        Ok((client, messages(connection)))
    })
}

/// Drives a connection to its end, and says what that was.
pub(super) async fn pump(mut messages: Messages, heard: impl Fn(&Notification)) -> BoxError {
    loop {
        match messages.next().await {
            Some(Ok(AsyncMessage::Notification(notification))) => heard(&notification),
            Some(Ok(_)) => {}
            Some(Err(error)) => return plain(error),
            None => return "postgres: connection closed".into(),
        }
    }
}
