//! What can happen in a run. All of it is seen by the harness, on the harness's clock.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::message::{Expectation, Record, Request, Response};
use crate::terms::{Database, Fault, ServerId, duration};

/// A request, counted from 0 in the order of sending. It travels as `x-request-id`.
pub type RequestId = u32;
/// A run of the handler, counted from 0 in the order of starting.
pub type RunId = u32;
/// A store call, counted from 0 in the order of sending.
pub type CallId = u32;
/// A fault, counted from 0 in the order of arming.
pub type FaultId = u32;

/// Which key a wire message is about, given as some request that carries that key. `None` if the
/// message names no key that the harness can recognise, which proves nothing about it.
pub type About = Option<RequestId>;

/// Something that happened, and when.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Event {
    /// The time since the run began. It never decreases along a history.
    #[serde(rename = "at_us", with = "duration::micros")]
    pub at: Duration,
    /// What happened.
    #[serde(flatten)]
    pub what: What,
}

/// What happened.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
#[non_exhaustive]
pub enum What {
    /// A client began to connect to `server`, to send one request. `name` is the scenario's.
    /// A record that the harness plants shows as a request to [`HARNESS`](crate::terms::HARNESS),
    /// which runs and is answered like any other.
    Sent { request: RequestId, name: String, server: ServerId, sent: Box<Request> },
    /// The client got a whole response.
    Answered { request: RequestId, response: Box<Response> },
    /// The connection was refused or broke, or the response was malformed or endless.
    Broken { request: RequestId, cause: String },
    /// The client hung up, because the scenario said so.
    Disconnected { request: RequestId },

    /// The handler began to run for `request`.
    RunStarted { run: RunId, request: RequestId },
    /// The harness let the handler go, with a response or (`None`) to throw. The response names
    /// the run in its `x-run` header and, unless it is empty, in its body. If it comes in chunks,
    /// this is the time of the last.
    RunEnded { run: RunId, response: Option<Box<Response>> },
    /// The server stopped waiting for its handler: it died, or it cancelled the run.
    RunAbandoned { run: RunId },

    /// A fault was set. It does nothing before it begins. `database` is filled in where it applies.
    FaultArmed { fault: FaultId, plan: Box<Fault> },
    /// From here on the fault may act. A process is signalled only after this.
    FaultBegan { fault: FaultId },
    /// The fault acted on a message, connection or process of `server`.
    FaultHit { fault: FaultId, server: ServerId, about: About },
    /// The fault acts no more and holds nothing. A server or database that it took is serving.
    FaultEnded { fault: FaultId },

    /// `server` opened a connection to `database`, or tried to.
    Connected { server: ServerId, database: Database },
    /// One of those is over at the database. A backend that waits for a lock outlives its client.
    ConnectionEnded { server: ServerId, database: Database },
    /// `server` used a connection that a fault had closed, or had left on a node that is now
    /// read-only, and so learns of it now.
    StaleConnectionUsed { server: ServerId, database: Database },
    /// A store call left `server`: a statement, a script or a command, but no connection set-up,
    /// preparing, heartbeat or notifier traffic. It cannot have taken effect yet.
    ///
    /// A message that names several keys is a batch, with one call for each. `batch` is then the
    /// first of them. They are sent together, and end together.
    CallSent {
        call: CallId,
        server: ServerId,
        about: About,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        batch: Option<CallId>,
    },
    /// The call is over: it can take effect no later than this.
    CallEnded { call: CallId, fate: Fate },
    /// `server` asked to listen.
    SubscribeSent { server: ServerId },
    /// One of `server`'s connections was told that it is listening.
    Subscribed { server: ServerId },
    /// One of `server`'s listening connections ended, stopped listening, or was left half-open.
    Unsubscribed { server: ServerId },
    /// `server` sent an announcement; one event for each payload. `within` is the store call that
    /// stands or falls with it: the same statement or script, or a write of the same transaction.
    Announced {
        server: ServerId,
        about: About,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        within: Option<CallId>,
    },
    /// `count` notifications were handed to `server`. A fault made up the `forged` ones.
    Notified { server: ServerId, about: About, count: u32, forged: bool },

    /// The reference called `on_error`.
    Reported { server: ServerId, kind: String },
    /// `server` exited or panicked, and no fault asked it to. `detail` is its last words.
    Crashed { server: ServerId, detail: String },
    /// Simulated: once all was quiet, `server` still had `count` more of `what` than when idle.
    Leaked { server: ServerId, what: String, count: u32 },

    /// Live, shared layout: the harness read the record under `request`'s identity.
    Inspected { request: RequestId, record: Option<Box<Record>> },
    /// Live, shared layout: the harness's own listener heard this on the channel.
    Overheard { payload: String },
    /// Live: the harness itself woke this much too late, so anything may have been as late.
    Stalled {
        #[serde(rename = "for_us", with = "duration::micros")]
        length: Duration,
    },

    /// The `prove` step `step` played its steps once more, with these requests as the waiters.
    /// Trials come in pairs. In one of each, the fault `held_by` held the notifications back.
    Trial { step: usize, waiters: Vec<RequestId>, held_by: Option<FaultId> },

    /// The clients of the `load` step called `name` are done. They sent these requests.
    Load { name: String, requests: Vec<RequestId> },

    /// The harness read the table of work, once all had settled: one request for each row.
    WorkCommitted { requests: Vec<RequestId> },

    /// Step `step` (counted from 1) has waited for `request`, and expects this of it by now.
    Expected { step: usize, request: RequestId, expectation: Box<Expectation> },
    /// The scenario did not play as step `step` (counted from 1) says.
    Unmet { step: usize, message: String },
    /// The steps are over, and every fault and handler was let go. What follows is one fresh
    /// request to each server, and the answers that were still due.
    Settling,
    /// The last event. A request that is still unanswered was outwaited: see `deadline`.
    End,
}

/// How a store call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Fate {
    /// The database's reply, which was no error, was handed to the server.
    Replied,
    /// The database's error was handed to the server. A script may have written before it failed.
    Failed,
    /// It never reached the database, and the server got an error in the database's name.
    Refused,
    /// It never reached the database, and never will.
    Discarded,
    /// It reached the database, and the server gets no reply.
    ReplyLost,
}
