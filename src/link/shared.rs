//! One connection that carries many calls at once, dialled on demand and replaced when it fails.

use std::sync::{Arc, Mutex};

use super::Driver;
use crate::{BoxError, lock};

/// A client, and the task without which it is dead.
pub(crate) struct Link<C> {
    pub client: C,
    pub driver: Driver,
}

pub(crate) struct Shared<C> {
    current: Mutex<Option<Arc<Link<C>>>>,
    /// Calls that find no connection wait for one dial, and do not each make their own.
    dialling: tokio::sync::Mutex<()>,
}

impl<C> Default for Shared<C> {
    fn default() -> Self {
        Self { current: Mutex::default(), dialling: tokio::sync::Mutex::default() }
    }
}

impl<C> Shared<C> {
    /// Starts a call, on a connection from `connect` if there is no live one.
    pub async fn call<F>(&self, connect: impl FnOnce() -> F) -> Result<Call<'_, C>, BoxError>
    where
        F: Future<Output = Result<Link<C>, BoxError>>,
    {
        if let Some(call) = self.call_current() {
            return Ok(call);
        }
        let _turn = self.dialling.lock().await;
        if let Some(call) = self.call_current() {
            return Ok(call);
        }
        // Boxed, so that the rare handshake does not set the size of every call's future.
        let link = Arc::new(Box::pin(connect()).await?);
        *lock(&self.current) = Some(Arc::clone(&link));
        Ok(Call { shared: self, link, answered: false })
    }

    /// Gives the connection no new calls. It closes after its last.
    #[cfg(feature = "valkey")]
    pub fn retire(&self) {
        lock(&self.current).take();
    }

    fn call_current(&self) -> Option<Call<'_, C>> {
        let link = lock(&self.current).clone().filter(|link| link.driver.is_running())?;
        Some(Call { shared: self, link, answered: false })
    }
}

/// A call in flight. Dropping it unanswered closes the connection: the calls behind it would hang
/// too, and now fail in time to be tried again.
pub(crate) struct Call<'a, C> {
    shared: &'a Shared<C>,
    link: Arc<Link<C>>,
    answered: bool,
}

impl<C> Call<'_, C> {
    pub fn client(&self) -> &C {
        &self.link.client
    }

    /// Ends the call. A connection that is not `reusable` gets no new calls, and closes after its last.
    pub fn answered(mut self, reusable: bool) {
        self.answered = true;
        if !reusable {
            self.retire();
        }
    }

    fn retire(&self) {
        lock(&self.shared.current).take_if(|current| Arc::ptr_eq(current, &self.link));
    }
}

impl<C> Drop for Call<'_, C> {
    fn drop(&mut self) {
        if !self.answered {
            self.retire();
            self.link.driver.stop();
        }
    }
}
