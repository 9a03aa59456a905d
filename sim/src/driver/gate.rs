//! The application behind every server. It sees each run, and holds it for as long as the scenario
//! needs.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;

use super::answers::Reply;
use crate::history::{Recorder, RequestId, Response, RunId, What};

/// A shared handle to the handler.
#[derive(Clone, Debug)]
pub struct Gate(Rc<Shared>);

#[derive(Debug)]
struct Shared {
    recorder: Recorder,
    /// By request id.
    plans: RefCell<Vec<Plan>>,
    runs: Cell<RunId>,
    is_open: Cell<bool>,
    changed: Notify,
}

/// What a request's handler is to do.
#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub reply: Reply,
    /// `None` holds it until it is let go.
    pub takes: Option<Duration>,
}

impl Gate {
    pub(super) fn new(recorder: Recorder) -> Self {
        Self(Rc::new(Shared {
            recorder,
            plans: RefCell::default(),
            runs: Cell::new(0),
            is_open: Cell::new(false),
            changed: Notify::new(),
        }))
    }

    /// Whether the driver has sent a request with this id.
    pub fn knows(&self, request: RequestId) -> bool {
        (request as usize) < self.0.plans.borrow().len()
    }

    /// Runs the handler for a request that the gate [`knows`](Self::knows). `None` means that it
    /// throws. Dropping the future abandons the run.
    pub async fn run(&self, request: RequestId) -> Option<Response> {
        let Shared { recorder, runs, is_open, changed, .. } = &*self.0;
        let run = runs.replace(runs.get() + 1);
        recorder.record(What::RunStarted { run, request });
        let mut unfinished = Unfinished { recorder, run: Some(run) };
        let started = tokio::time::Instant::now();
        while !is_open.get() {
            match self.plan(request).takes {
                Some(takes) if started.elapsed() >= takes => break,
                Some(takes) => {
                    _ = tokio::time::timeout_at(started + takes, changed.notified()).await
                }
                None => changed.notified().await,
            }
        }
        unfinished.run = None;
        let response = self.plan(request).reply.for_run(run);
        recorder.record(What::RunEnded { run, response: response.clone().map(Box::new) });
        response
    }

    /// Notes the next request's plan, and gives its id.
    pub(super) fn expect(&self, plan: Plan) -> RequestId {
        let mut plans = self.0.plans.borrow_mut();
        plans.push(plan);
        (plans.len() - 1) as RequestId
    }

    pub(super) fn plan(&self, request: RequestId) -> Plan {
        self.0.plans.borrow()[request as usize]
    }

    pub(super) fn let_go(&self, request: RequestId, reply: Reply) {
        self.0.plans.borrow_mut()[request as usize] = Plan { reply, takes: Some(Duration::ZERO) };
        self.0.changed.notify_waiters();
    }

    /// Forgets every request, none of which may still be under way.
    pub(super) fn begin_again(&self) {
        self.0.plans.take();
        self.0.runs.set(0);
        self.0.is_open.set(false);
    }

    /// Lets every run go, now and from now on.
    pub(super) fn open(&self) {
        self.0.is_open.set(true);
        self.0.changed.notify_waiters();
    }
}

struct Unfinished<'a> {
    recorder: &'a Recorder,
    run: Option<RunId>,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        if let Some(run) = self.run {
            self.recorder.record(What::RunAbandoned { run });
        }
    }
}
