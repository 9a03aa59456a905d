//! The application behind every server. It sees each run, and holds it for as long as the scenario
//! needs.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::answers::Reply;
use super::pieces::{self, Body};
use crate::history::{Recorder, RequestId, Response, RunId, What};

/// The handler's response, whose body may still be on its way. `None` means that it throws.
pub type Output = Option<http::Response<Body>>;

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

    /// Runs the handler for a request that the gate [`knows`](Self::knows), and sends `reply` what
    /// it gives. Dropping the future, the receiver or an unfinished body abandons the run.
    pub async fn run(&self, request: RequestId, mut reply: oneshot::Sender<Output>) {
        let run = self.start(request);
        let mut unfinished = Unfinished { recorder: &self.0.recorder, run: Some(run) };
        let started = Instant::now();
        tokio::select! {
            biased;
            () = self.until(|| self.plan(request).takes.map(|takes| started + takes)) => {}
            () = reply.closed() => return,
        }
        let planned = self.plan(request).reply;
        let response = planned.for_run(run);
        let given =
            response.as_ref().map(|it| it.to_http().expect("the handler's heads are valid"));
        let mut end = || {
            unfinished.run = None;
            self.end(run, response.clone());
        };
        let (given, over) = match (given, planned.streams_for) {
            (Some(given), Some(over)) if !given.body().is_empty() => (given, over),
            (given, _) => {
                end();
                return drop(reply.send(given.map(|given| given.map(pieces::whole))));
            }
        };
        let (head, bytes) = given.into_parts();
        let (chunks, body) = pieces::channel(bytes.len());
        let _ = reply.send(Some(http::Response::from_parts(head, body)));
        let (began, mut pieces) = (Instant::now(), pieces::spread(bytes, over).into_iter());
        while let Some((after, piece)) = pieces.next() {
            tokio::select! {
                biased;
                () = chunks.closed() => return,
                () = self.until(|| Some(began + after)) => {}
            }
            if pieces.len() == 0 {
                end();
            }
            let _ = chunks.send(piece);
        }
    }

    /// Records a run that takes no time and has no server. `None` means that it throws.
    pub(super) fn run_at_once(&self, request: RequestId) -> Option<Response> {
        let run = self.start(request);
        let response = self.plan(request).reply.for_run(run);
        self.end(run, response.clone());
        response
    }

    fn start(&self, request: RequestId) -> RunId {
        let run = self.0.runs.replace(self.0.runs.get() + 1);
        self.0.recorder.record(What::RunStarted { run, request });
        run
    }

    fn end(&self, run: RunId, response: Option<Response>) {
        self.0.recorder.record(What::RunEnded { run, response: response.map(Box::new) });
    }

    /// Waits until the gate opens, or until the time that `due` gives, which a step may change.
    async fn until(&self, due: impl Fn() -> Option<Instant>) {
        let Shared { is_open, changed, .. } = &*self.0;
        while !is_open.get() {
            match due() {
                Some(due) if Instant::now() >= due => break,
                Some(due) => _ = tokio::time::timeout_at(due, changed.notified()).await,
                None => changed.notified().await,
            }
        }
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
