//! Clients' connections to the servers, which a generated scenario in the simulation uses again.
//!
//! That makes a seed cheaper. A named scenario has a new connection for each request, so that its
//! requests arrive in the order of its steps, and so has a live one, whose servers may close any.

use std::cell::RefCell;
use std::error::Error;
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;

use super::World;
use super::pieces::Body;
use crate::terms::ServerId;

pub(super) struct Connection {
    server: ServerId,
    pub sender: SendRequest<Body>,
    /// Moves its bytes, and never ends: an error reaches the request too.
    pub driver: LocalBoxFuture<'static, ()>,
}

/// Clones share the idle connections. `None` while none are kept.
#[derive(Clone, Default)]
pub(super) struct Connections(Rc<RefCell<Option<Vec<Connection>>>>);

impl Connections {
    /// Keeps connections from now on, or closes those that are idle and keeps no more.
    pub fn set_kept(&self, are_kept: bool) {
        self.0.replace(are_kept.then(Vec::new));
    }

    pub async fn to(
        &self,
        world: &impl World,
        server: ServerId,
    ) -> Result<Connection, Box<dyn Error>> {
        while let Some(mut idle) = self.take_idle(server) {
            // This is when it finds out that its server has died.
            _ = idle.driver.as_mut().now_or_never();
            if idle.sender.is_ready() {
                return Ok(idle);
            }
        }
        let (sender, connection) = handshake(TokioIo::new(world.dial(server).await?)).await?;
        let driver = connection.then(|_| std::future::pending()).boxed_local();
        Ok(Connection { server, sender, driver })
    }

    fn take_idle(&self, server: ServerId) -> Option<Connection> {
        let mut idle = self.0.borrow_mut();
        let idle = idle.as_mut()?;
        Some(idle.remove(idle.iter().rposition(|it| it.server == server)?))
    }

    pub fn give_back(&self, connection: Connection) {
        if let Some(idle) = &mut *self.0.borrow_mut() {
            idle.push(connection);
        }
    }
}
