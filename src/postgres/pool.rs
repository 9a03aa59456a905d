//! The pool behind a store that was made from an address. It grows on demand.
//!
//! A call has its connection to itself, so one that waits for a row lock holds up no other, and
//! concurrent commits share a flush.

use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error, Statement};

use super::address::Connected;
use super::connections::Cache;
use super::{Address, Pool, Pooled, cancel};
use crate::engine::spawn_if_possible;
use crate::link::Link;
use crate::{BoxError, BoxFuture, lock};

pub(super) struct OwnPool {
    address: Address,
    /// The last one in goes out first, so a quiet server keeps few of them busy.
    idle: Mutex<Vec<Connection>>,
    places: Arc<Semaphore>,
}

struct Connection {
    link: Link<Client>,
    host: usize,
    cache: Cache,
}

impl OwnPool {
    pub fn new(address: Address, size: usize) -> Self {
        Self {
            address,
            idle: Mutex::default(),
            places: Arc::new(Semaphore::new(size.min(Semaphore::MAX_PERMITS))),
        }
    }

    fn take_idle(&self) -> Option<Connection> {
        let mut idle = lock(&self.idle);
        std::iter::from_fn(|| idle.pop()).find(|connection| !connection.link.client.is_closed())
    }
}

impl Pool for OwnPool {
    fn get(&self) -> BoxFuture<'_, Result<Box<dyn Pooled + '_>, BoxError>> {
        Box::pin(async {
            let place = Arc::clone(&self.places).acquire_owned().await?;
            let connection = match self.take_idle() {
                Some(connection) => connection,
                None => {
                    let Connected { link, host, .. } = Box::pin(self.address.connect()).await?;
                    Connection { link, host, cache: Cache::default() }
                }
            };
            Ok(Box::new(Lent { pool: self, connection: Some(connection), place: Some(place) })
                as Box<dyn Pooled>)
        })
    }
}

struct Lent<'a> {
    pool: &'a OwnPool,
    connection: Option<Connection>,
    place: Option<OwnedSemaphorePermit>,
}

impl Lent<'_> {
    fn connection(&self) -> &Connection {
        self.connection.as_ref().expect("a connection is held until it is returned or discarded")
    }
}

impl Pooled for Lent<'_> {
    fn client(&self) -> &Client {
        &self.connection().link.client
    }

    fn prepare<'a>(
        &'a self,
        text: &'a str,
        types: &'a [Type],
    ) -> BoxFuture<'a, Result<Option<Statement>, Error>> {
        Box::pin(self.connection().cache.prepare(self.client(), text, types))
    }

    /// The idle connections go too: whatever broke this one has probably broken them, and each would
    /// cost another request its deadline to find out.
    fn discard(mut self: Box<Self>) {
        self.connection = None;
        lock(&self.pool.idle).clear();
    }

    /// The connection keeps its place in the pool until it is closed, so that the backends which
    /// are on their way out and those which replace them do not add up.
    fn abandon(mut self: Box<Self>) {
        let (address, place) = (self.pool.address.clone(), self.place.take());
        if let Some(Connection { link, host, .. }) = self.connection.take() {
            spawn_if_possible(async move {
                cancel::and_close(&address, host, link).await;
                drop(place);
            });
        }
        self.discard();
    }
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        lock(&self.pool.idle).extend(self.connection.take());
    }
}
