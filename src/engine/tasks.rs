//! Work that outlives its caller, at the cost of a task only when it has to.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use tokio::runtime::Handle;

use super::Engine;
use crate::BoxFuture;

impl Engine {
    /// Starts a task that a shutdown waits for.
    pub(super) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        spawn_if_possible(self.work.track_future(work));
    }

    /// Like `spawn`, but starts at once, and needs no task for work that never waits.
    pub(super) fn start(&self, work: impl Future<Output = ()> + Send + 'static) {
        let mut work = Box::pin(work);
        if work.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            self.spawn(work);
        }
    }
}

/// Destructors call this, and may run after the runtime has gone. Leases clear up what is left.
pub(crate) fn spawn_if_possible(work: impl Future<Output: Send> + Send + 'static) {
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn(work);
    }
}

/// A future that runs in its caller's task, and moves to a task of its own if it is dropped.
pub(crate) struct Unstoppable<T: Send + 'static>(Option<BoxFuture<'static, T>>);

impl<T: Send> Unstoppable<T> {
    pub fn new(work: impl Future<Output = T> + Send + 'static) -> Self {
        Self(Some(Box::pin(work)))
    }
}

impl<T: Send> Future for Unstoppable<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        // Taken out meanwhile, so that work which panics is not resumed.
        let mut work = self.0.take().expect("polled after it finished");
        let poll = work.as_mut().poll(context);
        if poll.is_pending() {
            self.0 = Some(work);
        }
        poll
    }
}

impl<T: Send> Drop for Unstoppable<T> {
    fn drop(&mut self) {
        if let Some(work) = self.0.take() {
            spawn_if_possible(work);
        }
    }
}
