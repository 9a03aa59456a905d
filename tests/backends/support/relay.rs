//! A dialer whose connections can be counted, frozen, cut and watched. It dials only loopback.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use idemkeys::{BoxFuture, Dialer, Endpoint, Stream};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;

type Watcher = Arc<dyn Fn(&[u8]) + Send + Sync>;

#[derive(Clone, Default)]
pub struct Relay(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    links: Vec<JoinHandle<()>>,
    /// Links numbered below this pass nothing more.
    frozen: usize,
    requests: usize,
    watcher: Option<Watcher>,
    /// Where new connections go, whatever port they ask for.
    port: Option<u16>,
}

impl Relay {
    pub async fn open(&self, server: SocketAddr) -> io::Result<DuplexStream> {
        let mut server = TcpStream::connect(server).await?;
        server.set_nodelay(true)?;
        let (near, far) = tokio::io::duplex(1 << 16);
        let mut state = self.0.lock().unwrap();
        let (relay, number) = (self.clone(), state.links.len());
        state.links.push(tokio::spawn(async move {
            let ((from_client, to_client), (from_server, to_server)) =
                (tokio::io::split(far), server.split());
            tokio::select! {
                () = relay.pass(number, true, from_client, to_server) => {}
                () = relay.pass(number, false, from_server, to_client) => {}
            }
        }));
        Ok(near)
    }

    async fn pass(
        &self,
        number: usize,
        is_request: bool,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
    ) {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            let (frozen, watcher) = {
                let mut state = self.0.lock().unwrap();
                state.requests += usize::from(is_request);
                (number < state.frozen, state.watcher.clone())
            };
            watcher.inspect(|watcher| watcher(&buffer[..length]));
            if !frozen && to.write_all(&buffer[..length]).await.is_err() {
                break;
            }
        }
    }

    /// Makes every connection so far half-open.
    pub fn freeze(&self) {
        let mut state = self.0.lock().unwrap();
        state.frozen = state.links.len();
    }

    /// Closes every connection so far.
    pub fn cut(&self) {
        self.0.lock().unwrap().links.iter().for_each(JoinHandle::abort);
    }

    /// Sends new connections to another server, as a failover behind one address does.
    pub fn redirect(&self, port: u16) {
        self.0.lock().unwrap().port = Some(port);
    }

    /// Shows `watcher` what goes either way, before it is passed on.
    pub fn watch(&self, watcher: impl Fn(&[u8]) + Send + Sync + 'static) {
        self.0.lock().unwrap().watcher = Some(Arc::new(watcher));
    }

    pub fn dials(&self) -> usize {
        self.0.lock().unwrap().links.len()
    }

    pub fn open_connections(&self) -> usize {
        self.0.lock().unwrap().links.iter().filter(|link| !link.is_finished()).count()
    }

    /// How many flights of bytes the clients have sent.
    pub fn requests(&self) -> usize {
        self.0.lock().unwrap().requests
    }
}

impl Dialer for Relay {
    fn dial<'a>(&'a self, endpoint: &'a Endpoint) -> BoxFuture<'a, io::Result<Box<dyn Stream>>> {
        Box::pin(async move {
            let Endpoint::Tcp { port, .. } = endpoint else { panic!("a relay is for TCP") };
            let port = self.0.lock().unwrap().port.unwrap_or(*port);
            Ok(Box::new(self.open((Ipv4Addr::LOCALHOST, port).into()).await?) as Box<dyn Stream>)
        })
    }
}
