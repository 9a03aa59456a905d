//! One connection that carries many calls at once, dialled on demand and replaced when it fails.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::Driver;
use crate::{BoxError, BoxFuture, lock};

/// A dial whose caller has gone is taken to hang once it is this old.
const INHERITED_DIAL_TIME: Duration = Duration::from_secs(2);

/// A client, and the task without which it is dead.
pub(crate) struct Link<C> {
    pub client: C,
    pub driver: Driver,
}

pub(crate) struct Shared<C> {
    current: Mutex<Option<Arc<Link<C>>>>,
    /// Calls that find no connection wait for one dial, and do not each make their own.
    dialling: tokio::sync::Mutex<Option<Dial<C>>>,
}

/// The next call goes on with it if its own gives up. The call that has waited longest has the
/// least time left, so under load a dial that began afresh with each would never finish.
struct Dial<C> {
    connecting: BoxFuture<'static, Result<Link<C>, BoxError>>,
    expires: Instant,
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
        F: Future<Output = Result<Link<C>, BoxError>> + Send + 'static,
    {
        if let Some(call) = self.call_current() {
            return Ok(call);
        }
        let mut dial = self.dialling.lock().await;
        if let Some(call) = self.call_current() {
            return Ok(call);
        }
        let inherited = match dial.as_mut().filter(|it| Instant::now() < it.expires) {
            Some(Dial { connecting, expires }) => timeout_at(*expires, connecting).await.ok(),
            None => None,
        };
        let connected = match inherited {
            Some(connected) => connected,
            None => {
                let expires = Instant::now() + INHERITED_DIAL_TIME;
                (&mut dial.insert(Dial { connecting: Box::pin(connect()), expires }).connecting)
                    .await
            }
        };
        *dial = None;
        let link = Arc::new(connected?);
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
