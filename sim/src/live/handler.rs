//! The endpoint behind `IK_HANDLER_URL`: the gate over HTTP, and stand-in runs for the requests
//! that the harness sends outside any scenario.

use std::rc::Rc;
use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::{oneshot, watch};

use super::contract::THROW;
use crate::driver::Gate;
use crate::history::RequestId;
use crate::subject::{Body, whole};

/// The id of a request that is in no history, and whose handler answers at once.
pub(super) const PASSING: RequestId = 1_000_000_000;
/// The same, for a handler that never answers.
pub(super) const HELD: RequestId = PASSING + 1;
/// The same, for a handler that takes just long enough for a duplicate to wait.
pub(super) const BRIEF: RequestId = PASSING + 2;
const BRIEFLY: Duration = Duration::from_millis(40);

/// The calls that were for no request of the scenario.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CallCounts {
    pub passing: usize,
    pub held: usize,
    /// Those with no `x-request-id`, or one that was never sent.
    pub nameless: usize,
}

pub(super) struct Endpoint {
    gate: Gate,
    pub calls: watch::Sender<CallCounts>,
}

impl Endpoint {
    pub fn new(gate: Gate) -> Rc<Self> {
        Rc::new(Self { gate, calls: watch::Sender::default() })
    }

    /// A server that hangs up drops its run, which the gate records.
    pub async fn serve(self: Rc<Self>, stream: TcpStream) {
        let service = hyper::service::service_fn(|request| self.answer(request));
        let mut http = hyper::server::conn::http1::Builder::new();
        let _ = http.auto_date_header(false).serve_connection(TokioIo::new(stream), service).await;
    }

    async fn answer(&self, request: Request<Incoming>) -> http::Result<Response<Body>> {
        let id = request.headers().get("x-request-id");
        match id.and_then(|id| id.to_str().ok()?.parse().ok()) {
            Some(id) if self.gate.knows(id) => return self.run(id).await,
            Some(PASSING) => self.calls.send_modify(|calls| calls.passing += 1),
            Some(BRIEF) => tokio::time::sleep(BRIEFLY).await,
            Some(HELD) => {
                self.calls.send_modify(|calls| calls.held += 1);
                std::future::pending().await
            }
            _ => self.calls.send_modify(|calls| calls.nameless += 1),
        }
        Response::builder().status(201).header("content-type", "application/json").body(whole("{}"))
    }

    /// The run is a task of its own, since a body in chunks outlives this call.
    async fn run(&self, id: RequestId) -> http::Result<Response<Body>> {
        let (gate, (reply, replied)) = (self.gate.clone(), oneshot::channel());
        tokio::task::spawn_local(async move { gate.run(id, reply).await });
        let given = replied.await.ok().flatten();
        given.map_or_else(|| Response::builder().status(THROW).body(whole("")), Ok)
    }
}
