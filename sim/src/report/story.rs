//! Puts a history's events into plain words. Every string that leaves here is inert.

use std::time::Duration;

use super::text::{clip, counted, plain, span};
use crate::history::{
    About, CallId, Event, Fate, FaultId, History, Record, Request, RequestId, Response, RunId, What,
};
use crate::terms::{Fault, HARNESS, ServerId, Site};

const MAX_NAME_CHARS: usize = 60;
const MAX_DETAIL_CHARS: usize = 200;

/// A history, with what its ids stand for.
pub(super) struct Story<'a> {
    pub history: &'a History,
    pub faults: Vec<&'a Fault>,
    requests: Vec<Asked<'a>>,
    runs: Vec<RequestId>,
    calls: Vec<Call>,
}

/// A store call.
#[derive(Clone, Copy)]
pub(super) struct Call {
    server: ServerId,
    about: About,
    /// The index of the event with which it was sent.
    pub event: usize,
    /// The index of the event under which the transcript has its statement.
    pub quoted_at: usize,
    pub ended: Option<(Duration, Fate)>,
}

/// A request as it was sent.
pub(super) struct Asked<'a> {
    name: &'a str,
    pub server: ServerId,
    pub sent: &'a Request,
    /// The key without its quotes, if it had any. Good enough to group lanes by.
    pub key: &'a [u8],
    pub at: Duration,
    /// The index of the event with which it was sent.
    pub event: usize,
    /// The index of the event with which its client stopped waiting.
    pub closed: Option<usize>,
}

impl<'a> Story<'a> {
    pub fn new(history: &'a History) -> Self {
        let mut story =
            Self { history, requests: vec![], runs: vec![], faults: vec![], calls: vec![] };
        for (index, &Event { at, ref what }) in history.events.iter().enumerate() {
            match what {
                &What::Sent { ref name, server, ref sent, .. } => {
                    let header = sent.key_headers.first().map_or(&[][..], |header| header);
                    let bare = header.strip_prefix(b"\"").and_then(|key| key.strip_suffix(b"\""));
                    let key = bare.unwrap_or(header);
                    story.requests.push(Asked {
                        name,
                        server,
                        sent,
                        key,
                        at,
                        event: index,
                        closed: None,
                    });
                }
                What::Answered { request, .. }
                | What::Broken { request, .. }
                | What::Disconnected { request } => {
                    story.requests[*request as usize].closed.get_or_insert(index);
                }
                What::RunStarted { request, .. } => story.runs.push(*request),
                What::FaultArmed { plan, .. } => story.faults.push(plan),
                &What::CallSent { server, about, batch, .. } => {
                    let first = batch.and_then(|first| story.calls.get(first as usize));
                    let quoted_at = first.map_or(index, |first| first.event);
                    story.calls.push(Call { server, about, event: index, quoted_at, ended: None })
                }
                What::CallEnded { call, fate } => {
                    story.calls[*call as usize].ended = Some((at, *fate))
                }
                _ => {}
            }
        }
        story
    }

    pub fn asked(&self, request: RequestId) -> &Asked<'a> {
        &self.requests[request as usize]
    }

    pub fn same_key(&self, a: RequestId, b: RequestId) -> bool {
        let (a, b) = (self.asked(a), self.asked(b));
        a.key == b.key && a.sent.scope == b.sent.scope
    }

    pub fn request_ids(&self) -> std::ops::Range<RequestId> {
        0..self.requests.len() as RequestId
    }

    pub fn call(&self, call: CallId) -> Call {
        self.calls[call as usize]
    }

    /// The request whose client or handler `what` happened to.
    pub fn whose(&self, what: &What) -> Option<RequestId> {
        use What::*;
        match *what {
            Sent { request, .. }
            | Answered { request, .. }
            | Broken { request, .. }
            | Disconnected { request }
            | RunStarted { request, .. }
            | Expected { request, .. }
            | Inspected { request, .. } => Some(request),
            RunEnded { run, .. } | RunAbandoned { run } => Some(self.request_of(run)),
            _ => None,
        }
    }

    /// The server that `what` happened to, and the key that it was about.
    pub fn wire(&self, what: &What) -> Option<(ServerId, About)> {
        use What::*;
        match *what {
            CallEnded { call, .. } => {
                self.calls.get(call as usize).map(|call| (call.server, call.about))
            }
            CallSent { server, about, .. }
            | FaultHit { server, about, .. }
            | Announced { server, about, .. }
            | Notified { server, about, .. } => Some((server, about)),
            Connected { server, .. }
            | ConnectionEnded { server, .. }
            | StaleConnectionUsed { server, .. }
            | SubscribeSent { server }
            | Subscribed { server }
            | Unsubscribed { server }
            | Reported { server, .. }
            | Crashed { server, .. }
            | Leaked { server, .. } => Some((server, None)),
            _ => None,
        }
    }

    pub fn subject(&self, server: ServerId) -> String {
        plain(&clip(&self.history.setup.server(server).subject, MAX_NAME_CHARS))
    }

    pub fn name(&self, request: RequestId) -> String {
        plain(&clip(self.asked(request).name, MAX_NAME_CHARS))
    }

    pub fn request_of(&self, run: RunId) -> RequestId {
        self.runs[run as usize]
    }

    /// The `Idempotency-Key` as it was sent.
    pub fn key(&self, request: RequestId) -> String {
        let headers = &self.asked(request).sent.key_headers;
        let values = Vec::from_iter(headers.iter().cloned().map(String::from));
        match values.is_empty() {
            true => "no key".to_owned(),
            false => format!("key {}", plain(&clip(&values.join(", "), MAX_NAME_CHARS))),
        }
    }

    /// The run that made `response`, if it names one.
    pub fn author(&self, response: &Response) -> Option<RunId> {
        let run: RunId = str::from_utf8(response.header("x-run").next()?).ok()?.parse().ok()?;
        ((run as usize) < self.runs.len()).then_some(run)
    }

    fn is_marked_as_replay(&self, request: RequestId, response: &Response) -> bool {
        let server = self.history.setup.server(self.asked(request).server);
        response.header(&server.behaviour.replay_header).next().is_some()
    }

    /// One event, as a sentence without its full stop.
    pub fn tell(&self, event: &Event) -> String {
        use What::*;
        match &event.what {
            Sent { request, server: HARNESS, .. } => {
                format!("the harness plants `{}` under {}", self.name(*request), self.key(*request))
            }
            Sent { request, server, .. } => {
                format!(
                    "`{}` is sent to server {server} with {}",
                    self.name(*request),
                    self.key(*request)
                )
            }
            Answered { request, response } => self.answer(*request, response),
            Broken { request, cause } => {
                format!("`{}` gets no answer: {}", self.name(*request), detail(cause))
            }
            Disconnected { request } => format!("the client of `{}` hangs up", self.name(*request)),
            RunStarted { run, request } => {
                format!("{} starts on {}", self.handler(*run), place(self.asked(*request).server))
            }
            RunEnded { run, response: Some(response) } => {
                format!("{} returns {}", self.handler(*run), response.status)
            }
            RunEnded { run, response: None } => format!("{} throws", self.handler(*run)),
            RunAbandoned { run } => format!("{} is abandoned by its server", self.handler(*run)),
            FaultArmed { fault, .. } => format!("fault {} is armed", self.fault(*fault)),
            FaultBegan { fault } => format!("fault {} begins", self.fault(*fault)),
            FaultHit { fault, server, about } => {
                let kind = self.faults[*fault as usize].kind;
                format!("fault {kind} hits server {server}{}", self.about(*about))
            }
            FaultEnded { fault } => format!("fault {} ends", self.fault(*fault)),
            Connected { server, database } => format!("server {server} connects to {database}"),
            ConnectionEnded { server, database } => {
                format!("a connection of server {server} ends at {database}")
            }
            StaleConnectionUsed { server, database } => {
                format!(
                    "server {server} uses a connection to {database} that a fault had made useless"
                )
            }
            CallSent { server, about, batch, .. } => {
                let how = if batch.is_some() { ", in a batch" } else { "" };
                format!("server {server} calls the store{}{how}", self.about(*about))
            }
            CallEnded { call, fate } => {
                let Call { server, about, .. } = self.call(*call);
                let fate = if self.is_trouble(*call) { *fate } else { Fate::Replied };
                format!("server {server}'s store call{} {}", self.about(about), fate_of_call(fate))
            }
            SubscribeSent { server } => format!("server {server} asks to listen"),
            Subscribed { server } => format!("server {server} is listening"),
            Unsubscribed { server } => format!("server {server} loses a listening connection"),
            Announced { server, about: None, within: None } => {
                format!(
                    "server {server} publishes a message that names no key, as a heartbeat does"
                )
            }
            Announced { server, about, .. } => {
                format!("server {server} publishes a notification{}", self.about(*about))
            }
            Notified { server, about: None, forged: false, .. } => {
                format!("server {server} hears a message that names no key, as a heartbeat does")
            }
            Notified { server, about, count, forged } => {
                let noun = if *forged { "forged notification" } else { "notification" };
                format!(
                    "server {server} hears {}{}",
                    counted((*count).into(), noun),
                    self.about(*about)
                )
            }
            Reported { server, kind } => {
                format!("server {server} reports {} to on_error", detail(kind))
            }
            Crashed { server, detail: words } => {
                format!("server {server} crashes: {}", detail(words))
            }
            Leaked { server, what, count } => {
                format!("server {server} is left with {count} too many: {}", detail(what))
            }
            Inspected { request, record } => {
                format!(
                    "the store holds {} under {}",
                    stored(record.as_deref()),
                    self.key(*request)
                )
            }
            Overheard { payload } => format!("the channel carries \"{}\"", detail(payload)),
            Stalled { length } => format!("the harness itself was {} late", span(*length)),
            Expected { step, request, .. } => {
                format!("step {step} checks `{}`", self.name(*request))
            }
            Unmet { step, message } => format!("step {step} is not met: {}", detail(message)),
            Trial { held_by: Some(_), .. } => {
                "a trial ends, in which notifications were held back".to_owned()
            }
            Trial { .. } => "a trial ends, in which notifications were let through".to_owned(),
            Load { name, requests } => {
                format!(
                    "the load `{}` is over, after {}",
                    detail(name),
                    counted(requests.len() as u64, "request")
                )
            }
            WorkCommitted { requests } => {
                format!("the table of work has {}", counted(requests.len() as u64, "row"))
            }
            Settling => "the steps are over, and every fault and handler is let go".to_owned(),
            End => "the run ends".to_owned(),
        }
    }

    fn answer(&self, request: RequestId, response: &Response) -> String {
        let whose = match self.author(response) {
            Some(run) if self.request_of(run) == request => " from its own run".to_owned(),
            Some(run) => format!(" from the run for `{}`", self.name(self.request_of(run))),
            None => String::new(),
        };
        let mark =
            if self.is_marked_as_replay(request, response) { ", marked as a replay" } else { "" };
        format!("`{}` gets {}{whose}{mark}", self.name(request), response.status)
    }

    fn handler(&self, run: RunId) -> String {
        format!("the handler for `{}`", self.name(self.request_of(run)))
    }

    fn fault(&self, fault: FaultId) -> String {
        let plan = self.faults[fault as usize];
        format!("{} on {}", plan.kind, target(plan))
    }

    fn about(&self, about: About) -> String {
        about.map(|request| format!(" for {}", self.key(request))).unwrap_or_default()
    }
}

/// What a fault is aimed at.
pub(super) fn target(plan: &Fault) -> String {
    match (plan.on, plan.database) {
        (Some(server), _) => place(server),
        (None, Some(database)) if plan.kind.site() == Site::Database => database.to_string(),
        (None, _) => "every server".to_owned(),
    }
}

pub(super) fn place(server: ServerId) -> String {
    if server == HARNESS { "the harness".to_owned() } else { format!("server {server}") }
}

fn detail(text: &str) -> String {
    plain(&clip(text.trim(), MAX_DETAIL_CHARS))
}

fn fate_of_call(fate: Fate) -> &'static str {
    match fate {
        Fate::Replied => "is answered",
        Fate::Failed => "gets the database's error",
        Fate::Refused => "is refused before it reaches the database",
        Fate::Discarded => "is lost before it reaches the database",
        Fate::ReplyLost => "reaches the database, but its reply is lost",
    }
}

fn stored(record: Option<&Record>) -> String {
    match record {
        None => "nothing".to_owned(),
        Some(Record { status: Some(status), .. }) => {
            format!("a completed record ({})", detail(status))
        }
        Some(_) => "a running record".to_owned(),
    }
}
