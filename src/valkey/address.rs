//! Where Valkey is, and how to open a connection to it.

use std::sync::Arc;

use redis::aio::{MultiplexedConnection, PubSub};
use redis::{AsyncConnectionConfig, ConnectionAddr, ConnectionInfo, RedisConnectionInfo};

use super::commands::plain;
use crate::dial::{Keepalive, SystemDialer};
use crate::link::{Driver, Link, dial};
use crate::{BoxError, Dialer, Endpoint, OptionError, Stream};

/// A Valkey or Redis server, with the credentials for it. `Debug` shows no password.
#[derive(Clone)]
pub struct Address {
    endpoint: Endpoint,
    session: RedisConnectionInfo,
    dialer: Arc<dyn Dialer>,
    #[cfg(feature = "tls")]
    tls: Tls,
}

#[cfg(feature = "tls")]
#[derive(Clone)]
enum Tls {
    Off,
    System,
    Custom(Arc<rustls::ClientConfig>),
}

impl Address {
    /// Reads a `redis://`, `rediss://`, `valkey://`, `valkeys://` or `unix://` URL, as the `redis`
    /// crate does. With TLS, the server's certificate and name are verified.
    ///
    /// # Errors
    /// If the URL cannot be read, turns verification off, or needs TLS and the `tls` feature is off.
    pub fn parse(url: &str) -> Result<Self, OptionError> {
        Self::from_info(
            &url.parse()
                .map_err(|error| OptionError::new("url", format!("cannot be read: {error}")))?,
        )
    }

    /// Opens streams with `dialer`, and not with the operating system's sockets.
    #[must_use]
    pub fn dialer(self, dialer: impl Dialer) -> Self {
        Self { dialer: Arc::new(dialer), ..self }
    }

    /// Uses TLS over TCP with these settings, in place of the system's authorities.
    #[cfg(feature = "tls")]
    #[must_use]
    pub fn tls(self, config: rustls::ClientConfig) -> Self {
        Self { tls: Tls::Custom(Arc::new(config)), ..self }
    }

    fn from_info(info: &ConnectionInfo) -> Result<Self, OptionError> {
        let refuse = |problem| Err(OptionError::new("url", problem));
        let endpoint = match info.addr().clone() {
            ConnectionAddr::TcpTls { .. } if cfg!(not(feature = "tls")) => {
                return refuse("asks for TLS, which needs the `tls` feature of idemkeys");
            }
            ConnectionAddr::TcpTls { insecure: true, .. }
            | ConnectionAddr::TcpTls { tls_params: Some(_), .. } => {
                return refuse(
                    "has `#insecure` or TLS settings of its own; give yours to `Address::tls`",
                );
            }
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                Endpoint::Tcp { host, port }
            }
            ConnectionAddr::Unix(path) => Endpoint::Unix(path),
            _ => return refuse("is neither a TCP address nor a Unix socket"),
        };
        Ok(Self {
            endpoint,
            session: info.redis_settings().clone(),
            dialer: Arc::new(SystemDialer {
                keepalive: Some(Keepalive::DEFAULT),
                user_timeout: None,
            }),
            #[cfg(feature = "tls")]
            tls: if matches!(info.addr(), ConnectionAddr::TcpTls { .. }) {
                Tls::System
            } else {
                Tls::Off
            },
        })
    }

    pub(super) async fn connect(&self) -> Result<Link<MultiplexedConnection>, BoxError> {
        // Deadlines are the caller's; the crate's own would be 500 ms.
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let (client, connection) =
            MultiplexedConnection::new_with_config(&self.session, self.open().await?, config)
                .await
                .map_err(plain)?;
        Ok(Link { client, driver: Driver::spawn(connection) })
    }

    pub(super) async fn connect_pubsub(&self) -> Result<PubSub, BoxError> {
        PubSub::new(&self.session, self.open().await?).await.map_err(plain)
    }

    async fn open(&self) -> Result<Box<dyn Stream>, BoxError> {
        let stream = dial(&*self.dialer, &self.endpoint).await?;
        #[cfg(feature = "tls")]
        let stream = self.secure(stream).await?;
        Ok(stream)
    }

    #[cfg(feature = "tls")]
    async fn secure(&self, stream: Box<dyn Stream>) -> Result<Box<dyn Stream>, BoxError> {
        let (host, config) = match (&self.endpoint, &self.tls) {
            (Endpoint::Tcp { host, .. }, Tls::System) => (host, crate::link::tls::system()),
            (Endpoint::Tcp { host, .. }, Tls::Custom(config)) => (host, Arc::clone(config)),
            _ => return Ok(stream),
        };
        let secured = tokio_rustls::TlsConnector::from(config)
            .connect(host.clone().try_into()?, stream)
            .await;
        Ok(Box::new(secured.map_err(|error| format!("valkey: the TLS handshake failed: {error}"))?))
    }
}

/// Takes the client's address, credentials, database and protocol.
impl TryFrom<&redis::Client> for Address {
    type Error = OptionError;

    fn try_from(client: &redis::Client) -> Result<Self, OptionError> {
        Self::from_info(client.get_connection_info())
    }
}

impl std::fmt::Debug for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Address").field(&self.endpoint).finish()
    }
}
