//! Code that a team might have written for itself. `tests/` runs both parts in the simulation.
//!
//! All that this asks of them is to take their connections from outside.

pub mod service;
pub mod store;

use std::io;

use idemkeys::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/testing-rust.md")]
struct ManualSamples;

/// Opens a stream to the database: `TcpStream::connect` in production.
pub struct Connector(Box<dyn Fn() -> Connecting + Send + Sync>);

type Connecting = BoxFuture<'static, io::Result<Box<dyn Stream>>>;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

impl Connector {
    pub fn new<S, F>(connect: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
        F: Future<Output = io::Result<S>> + Send + 'static,
    {
        Self(Box::new(move || {
            let connecting = connect();
            Box::pin(async { Ok(Box::new(connecting.await?) as _) })
        }))
    }

    async fn connect(&self) -> io::Result<Box<dyn Stream>> {
        (self.0)().await
    }
}
