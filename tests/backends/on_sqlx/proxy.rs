//! A TCP proxy on loopback, since sqlx takes no dialer.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};

/// Sees each flight of bytes, either way, with its connection's number, and says whether it passes.
type Gate = dyn Fn(usize, &[u8]) -> bool + Send + Sync;

pub struct Proxy {
    port: u16,
    open: Arc<AtomicUsize>,
}

impl Proxy {
    pub async fn start(
        server: SocketAddr,
        gate: impl Fn(usize, &[u8]) -> bool + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), open: Arc::default() };
        let (gate, open) = (Arc::new(gate), Arc::clone(&proxy.open));
        tokio::spawn(async move {
            for number in 0.. {
                let (mut near, _) = listener.accept().await.unwrap();
                let mut far = TcpStream::connect(server).await.unwrap();
                near.set_nodelay(true).and(far.set_nodelay(true)).unwrap();
                let (gate, open) = (Arc::clone(&gate), Arc::clone(&open));
                open.fetch_add(1, Ordering::SeqCst);
                tokio::spawn(async move {
                    let (near, far) = (near.split(), far.split());
                    tokio::select! {
                        () = pass(number, &*gate, near.0, far.1) => {}
                        () = pass(number, &*gate, far.0, near.1) => {}
                    }
                    open.fetch_sub(1, Ordering::SeqCst);
                });
            }
        });
        proxy
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://postgres@127.0.0.1:{}/{database}?sslmode=disable", self.port)
    }

    pub fn open_connections(&self) -> usize {
        self.open.load(Ordering::SeqCst)
    }
}

async fn pass(number: usize, gate: &Gate, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer).await {
        if gate(number, &buffer[..length]) && to.write_all(&buffer[..length]).await.is_err() {
            break;
        }
    }
}

pub fn mentions(flight: &[u8], word: &str) -> bool {
    flight.windows(word.len()).any(|window| window == word.as_bytes())
}
