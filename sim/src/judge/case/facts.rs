//! A history's events, sorted by the request, run, fault and server that they are about.

use std::collections::BTreeMap;

use super::outcome::Outcome;
use super::protocol::Key;
use crate::history::{About, Expectation, Fate, FaultId, Record, Request, RequestId, Response};
use crate::judge::time::{Moment, Span, Tally, Time, span, within};
use crate::terms::{Database, Fault, Pair, ServerId, Site};

/// One request, and what came of it.
pub(in crate::judge) struct Exchange<'a> {
    pub id: RequestId,
    pub name: &'a str,
    pub server: ServerId,
    pub request: &'a Request,
    pub sent: Moment,
    /// When the client was answered, cut off or gone; else the end of the history.
    pub closed: Moment,
    pub closing: Closing<'a>,
    pub key: Key,
    /// Shared by requests with one scope and key, if the key is valid.
    pub identity: Option<usize>,
    /// Shared by keys that a careless subject, or a search of the wire, could take for one another.
    pub family: Option<usize>,
    /// Shared by requests that count as the same one.
    pub fingerprint: usize,
    /// Its first run.
    pub run: Option<usize>,
    /// When a second one started.
    pub rerun: Option<Moment>,
    pub outcome: Outcome,
}

/// How a request ended for its client.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::judge) enum Closing<'a> {
    Answered(&'a Response),
    Broken(&'a str),
    Disconnected,
    Outwaited,
}

impl<'a> Exchange<'a> {
    pub fn response(&self) -> Option<&'a Response> {
        match self.closing {
            Closing::Answered(response) => Some(response),
            _ => None,
        }
    }

    /// Whether its client got a handler's response.
    pub fn is_served(&self) -> bool {
        matches!(self.outcome, Outcome::Own | Outcome::Replay(_) | Outcome::SomeReplay)
    }

    /// From its sending until the client was done with it.
    pub fn life(&self) -> Span {
        span(self.sent.at, self.closed.at)
    }
}

/// One run of the handler.
pub(in crate::judge) struct Run<'a> {
    pub request: usize,
    pub started: Moment,
    pub ended: Option<Moment>,
    pub abandoned: Option<Moment>,
    /// `None` if it threw, or never ended.
    pub response: Option<&'a Response>,
    /// When another request was first answered with its response.
    pub replayed: Option<Moment>,
}

impl Run<'_> {
    pub fn note_replay(&mut self, answered: Moment) {
        self.replayed = Some(self.replayed.map_or(answered, |first| first.min(answered)));
    }
}

/// One fault, and where it acted.
pub(in crate::judge) struct Injection<'a> {
    pub plan: &'a Fault,
    /// The database that it acts on, if it acts on a whole one.
    pub database: Option<Database>,
    pub began: Option<Moment>,
    /// The end of the history, if it did not end before.
    pub ended: Time,
    pub hits: Vec<Hit>,
}

impl Injection<'_> {
    /// The times that it acted on `server`. One on a whole database acts on every server.
    pub fn hits_on(&self, server: ServerId) -> impl DoubleEndedIterator<Item = &Hit> {
        self.hits.iter().filter(move |hit| hit.server == server || self.database.is_some())
    }

    pub fn hit_during(&self, server: ServerId, window: Span) -> bool {
        within(&self.hits, window, |hit| hit.at).iter().any(|hit| hit.server == server)
    }

    /// Whether it is on the store, or on the way to it.
    pub fn is_on_store(&self, pair: Pair) -> bool {
        self.plan.kind.site() == Site::Store || self.database == Some(pair.store)
    }
}

#[derive(Clone, Copy)]
pub(in crate::judge) struct Hit {
    pub at: Time,
    pub server: ServerId,
    pub about: About,
}

/// One store call.
pub(in crate::judge) struct Call {
    pub sent: Moment,
    pub about: About,
    pub is_in_batch: bool,
    pub ended: Option<(Moment, Fate)>,
    /// When it and all of its server's earlier calls had ended.
    pub drained: Time,
}

impl Call {
    pub fn is_replied(&self) -> bool {
        matches!(self.ended, Some((_, Fate::Replied)))
    }
}

/// One round of a `prove` step.
pub(in crate::judge) struct Trial<'a> {
    pub step: usize,
    pub waiters: &'a [RequestId],
    pub held_by: Option<FaultId>,
}

/// One `load` step.
pub(in crate::judge) struct Load<'a> {
    pub name: &'a str,
    /// From its first request until its clients were done.
    pub during: Span,
    pub ids: &'a [RequestId],
}

impl Load<'_> {
    /// In the order of sending.
    pub fn requests<'f>(
        &self,
        facts: &'f Facts<'f>,
    ) -> impl Iterator<Item = &'f Exchange<'f>> + Clone {
        self.ids.iter().map(|&id| &facts.requests[id as usize])
    }
}

/// Notifications that were handed to a server.
pub(in crate::judge) struct Delivery {
    pub at: Time,
    pub about: About,
    pub count: u32,
    pub forged: bool,
}

/// What one server did and was told, each list in order.
#[derive(Default)]
pub(in crate::judge) struct Traffic<'a> {
    pub calls: Vec<Call>,
    pub announcements: Vec<(Time, About)>,
    /// Whether any of them was part of a store call.
    pub announces_in_calls: bool,
    pub stale_connections_used: Vec<(Time, Database)>,
    /// Each connection that it opened (1) or that ended at the database (-1).
    pub connections: Vec<(Moment, Database, i64)>,
    pub deliveries: Vec<Delivery>,
    pub subscribe_attempts: Vec<Moment>,
    /// How many of its connections were listening, from each time on.
    pub listeners: Vec<(Time, u32)>,
    pub subscriptions: Tally,
    pub arrivals: Tally,
    pub departures: Tally,
    pub crash: Option<(Moment, &'a str)>,
}

/// Everything that a history states.
#[derive(Default)]
pub(in crate::judge) struct Facts<'a> {
    pub requests: Vec<Exchange<'a>>,
    pub runs: Vec<Run<'a>>,
    pub faults: Vec<Injection<'a>>,
    /// By server id. The harness's own is first.
    pub traffic: Vec<Traffic<'a>>,
    /// The requests of each identity.
    pub identities: Vec<Vec<usize>>,
    /// The identities of each family.
    pub families: Vec<Vec<usize>>,
    pub stalls: Vec<Span>,
    pub inspections: Vec<(Moment, usize, Option<&'a Record>)>,
    pub overheard: Vec<(Moment, &'a str)>,
    pub leaks: Vec<(Moment, ServerId, &'a str, u32)>,
    pub unmet: Option<(Moment, usize, &'a str)>,
    /// Each with its step and its request.
    pub expectations: Vec<(Moment, usize, usize, &'a Expectation)>,
    pub trials: Vec<Trial<'a>>,
    pub loads: Vec<Load<'a>>,
    /// When the table of work was read, and how many rows each request had there.
    pub work: Option<(Moment, BTreeMap<RequestId, usize>)>,
    pub settling: Option<Moment>,
    pub end: Moment,
}
