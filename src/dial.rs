//! Where connections come from.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::BoxFuture;

/// Opens streams to a database. The default uses TCP and Unix sockets; another can use a tunnel or
/// a simulated network. TLS and deadlines are added on top.
pub trait Dialer: Send + Sync + 'static {
    /// Opens one stream.
    fn dial<'a>(&'a self, endpoint: &'a Endpoint) -> BoxFuture<'a, io::Result<Box<dyn Stream>>>;
}

/// Where a database listens.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Endpoint {
    /// A TCP address.
    Tcp {
        /// A name or an IP address, without brackets.
        host: String,
        /// The port.
        port: u16,
    },
    /// The path of a Unix socket.
    Unix(PathBuf),
}

/// Anything that carries bytes both ways.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// TCP keepalive, which finds a dead connection before a request has to, and keeps firewalls from
/// forgetting an idle one. `None` leaves a setting to the operating system.
#[derive(Clone, Copy)]
pub(crate) struct Keepalive {
    pub idle: Duration,
    pub interval: Option<Duration>,
    pub count: Option<u32>,
}

impl Keepalive {
    pub const DEFAULT: Self = Self {
        idle: Duration::from_secs(15),
        interval: Some(Duration::from_secs(5)),
        count: Some(3),
    };
}

/// The operating system's sockets.
pub(crate) struct SystemDialer {
    pub keepalive: Option<Keepalive>,
    /// How long sent bytes may go unacknowledged. Only Linux has this.
    pub user_timeout: Option<Duration>,
}

impl SystemDialer {
    fn configure(&self, stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let socket = SockRef::from(stream);
        if let Some(Keepalive { idle, interval, count }) = self.keepalive {
            let settings = TcpKeepalive::new().with_time(idle);
            #[cfg(any(target_os = "linux", target_os = "macos", target_os = "freebsd", windows))]
            let settings = {
                let settings = interval.into_iter().fold(settings, TcpKeepalive::with_interval);
                count.into_iter().fold(settings, TcpKeepalive::with_retries)
            };
            socket.set_tcp_keepalive(&settings)?;
        }
        #[cfg(target_os = "linux")]
        if self.user_timeout.is_some() {
            socket.set_tcp_user_timeout(self.user_timeout)?;
        }
        Ok(())
    }
}

impl Dialer for SystemDialer {
    fn dial<'a>(&'a self, endpoint: &'a Endpoint) -> BoxFuture<'a, io::Result<Box<dyn Stream>>> {
        Box::pin(async move {
            let stream: Box<dyn Stream> = match endpoint {
                Endpoint::Tcp { host, port } => {
                    let stream = TcpStream::connect((host.as_str(), *port)).await?;
                    self.configure(&stream)?;
                    Box::new(stream)
                }
                #[cfg(unix)]
                Endpoint::Unix(path) => Box::new(tokio::net::UnixStream::connect(path).await?),
                #[cfg(not(unix))]
                Endpoint::Unix(_) => return Err(io::ErrorKind::Unsupported.into()),
            };
            Ok(stream)
        })
    }
}
