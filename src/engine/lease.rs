//! A token's hold on a key: what an attempt shares with its renewals and with a retried ending.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::Engine;
use super::batches::{Answer, Call};
use super::calls::{Called, Plan};
use crate::{Ending, Error, ErrorKind, Identity, StoredResponse, Token, Update, UpdateCall, lock};

pub(super) struct Lease {
    pub engine: Arc<Engine>,
    pub identity: Identity,
    pub token: Token,
    /// Counted from the store's last reply, so the lease has certainly ended by then.
    end: Mutex<Instant>,
    is_ending: AtomicBool,
    is_lost: AtomicBool,
}

impl Lease {
    pub fn new(engine: Arc<Engine>, identity: Identity, token: Token, end: Instant) -> Arc<Self> {
        let (end, is_ending, is_lost) = (Mutex::new(end), false.into(), false.into());
        Arc::new(Self { engine, identity, token, end, is_ending, is_lost })
    }

    pub fn end(&self) -> Instant {
        *lock(&self.end)
    }

    pub async fn renew(&self) -> Result<bool, Error> {
        let engine = &self.engine;
        let called = self.update(Plan::RENEWAL, Update::Renew).await;
        if called.result.is_ok() || called.in_doubt {
            *lock(&self.end) = called.ended + engine.lifetimes.lease;
        }
        let held = called
            .result
            .map_err(|cause| self.report(Error::new(ErrorKind::RenewFailed).because(cause)))?;
        if !held && !self.is_ending.load(Ordering::SeqCst) {
            self.report_lost();
        }
        Ok(held)
    }

    /// Stops only between calls, because dropping one would cost its connection.
    pub async fn renew_until(self: Arc<Self>, mut stopped: oneshot::Receiver<()>) {
        let period = (self.engine.lifetimes.lease / 3).max(Duration::from_millis(1));
        let mut sent = Instant::now();
        while timeout_at(sent + period, &mut stopped).await.is_err() {
            sent = Instant::now();
            if matches!(self.renew().await, Ok(false)) {
                break;
            }
        }
    }

    /// From here on, a renewal that finds no token may only have been overtaken by the ending.
    pub fn start_ending(&self) {
        self.is_ending.store(true, Ordering::SeqCst);
    }

    /// Completes with `response`, or releases if there is none.
    pub fn send_ending(
        &self,
        plan: Plan,
        response: Option<&StoredResponse>,
    ) -> impl Future<Output = Called<bool>> {
        self.update(plan, response.cloned().map_or(Update::Release, Update::Complete))
    }

    /// Says whether the token still held the key.
    fn update(&self, plan: Plan, update: Update) -> impl Future<Output = Called<bool>> {
        let Self { ref engine, identity, token, .. } = *self;
        let call = (plan.retries() && update.fits_a_batch())
            .then(|| Call::Update(UpdateCall { identity, token, update: update.clone() }));
        let accept = |answer| if let Answer::Held(held) = answer { Some(held) } else { None };
        engine.call(plan, call, accept, move || match &update {
            Update::Complete(response) => engine.store.complete(identity, token, response.clone()),
            Update::Release => engine.store.release(identity, token),
            Update::Renew => engine.store.renew(identity, token, engine.lifetimes),
        })
    }

    /// Announces or reports an ending that the store has answered.
    pub fn ended(&self, ending: Ending) {
        tracing::debug!(identity = %self.identity, ?ending, "ended");
        match ending {
            Ending::Lost => self.report_lost(),
            Ending::Completed | Ending::Released | Ending::Unknown => self.announce(),
        }
    }

    pub fn announce(&self) {
        self.engine.announce(self.identity);
    }

    fn report_lost(&self) {
        if !self.is_lost.swap(true, Ordering::Relaxed) {
            self.engine.counters.lost_leases.add(1);
            self.report(Error::new(ErrorKind::LeaseLost));
        }
    }

    pub fn report(&self, error: Error) -> Error {
        let error = error.about(self.identity);
        self.engine.report(&error);
        error
    }
}
