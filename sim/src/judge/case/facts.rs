//! A history's events, gathered by the request, run, fault and server that they are about.
//!
//! Nothing is inferred here. If something ends twice, the first ending counts.

use std::collections::HashMap;
use std::hash::Hash;

use super::outcome::Outcome;
use super::protocol::Key;
use crate::history::{About, Fate, History, Record, Request, RequestId, Response, What};
use crate::judge::time::{Moment, NEVER, Span, Tally, Time, micros, span};
use crate::profile::PathRole;
use crate::terms::{Fault, ServerId};

/// Keys that agree on this many bytes, in either case, are of one family.
const FAMILY_PREFIX: usize = 32;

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
    /// The ledger of its scope and key, if the key is valid.
    pub ledger: Option<usize>,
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

/// One fault, and where it acted.
pub(in crate::judge) struct Injection<'a> {
    pub plan: &'a Fault,
    pub began: Option<Moment>,
    /// [`NEVER`] if it did not end.
    pub ended: Time,
    pub hits: Vec<Hit>,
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
    pub ended: Option<(Moment, Fate)>,
    /// When it and all of its server's earlier calls had ended.
    pub drained: Time,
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
    /// The requests of each ledger.
    pub keys: Vec<Vec<usize>>,
    /// The ledgers of each family.
    pub families: Vec<Vec<usize>>,
    pub stalls: Vec<Span>,
    pub inspections: Vec<(Moment, usize, Option<&'a Record>)>,
    pub overheard: Vec<(Moment, &'a str)>,
    pub leaks: Vec<(Moment, ServerId, &'a str, u32)>,
    pub unmet: Option<(Moment, usize, &'a str)>,
    pub settling: Option<Moment>,
}

impl<'a> Facts<'a> {
    pub fn gather(history: &'a History, end: Moment) -> Self {
        let traffic = (0..=history.setup.servers.len()).map(|_| Traffic::default()).collect();
        let mut facts = Self { traffic, ..Self::default() };
        let mut calls = Vec::new();
        for (event, happened) in history.events.iter().enumerate() {
            let now = Moment { at: micros(happened.at), event };
            if let What::Sent { request: id, name, server, sent } = &happened.what {
                facts.of(*server).arrivals.add(now.at, 1);
                facts.requests.push(Exchange {
                    id: *id,
                    name,
                    server: *server,
                    request: sent,
                    sent: now,
                    closed: end,
                    closing: Closing::Outwaited,
                    key: Key::read(
                        &sent.key_headers,
                        history.setup.server(*server).behaviour.key_syntax,
                    ),
                    ledger: None,
                    family: None,
                    fingerprint: 0,
                    run: None,
                    rerun: None,
                    outcome: Outcome::Nothing,
                });
            }
            facts.note_progress(now, &happened.what);
            facts.note_traffic(now, &happened.what, &mut calls);
            facts.note_harness(now, &happened.what);
        }
        for traffic in &mut facts.traffic {
            let mut drained = 0;
            for call in &mut traffic.calls {
                drained = call.ended.map_or(NEVER, |(ended, _)| ended.at).max(drained);
                call.drained = drained;
            }
        }
        facts.group_by_key(history);
        facts
    }

    fn of(&mut self, server: ServerId) -> &mut Traffic<'a> {
        &mut self.traffic[usize::from(server)]
    }

    fn note_progress(&mut self, now: Moment, what: &'a What) {
        match what {
            What::Answered { request, response } => {
                self.close(*request, now, Closing::Answered(response))
            }
            What::Broken { request, cause } => self.close(*request, now, Closing::Broken(cause)),
            What::Disconnected { request } => self.close(*request, now, Closing::Disconnected),
            What::RunStarted { request, .. } => {
                let request = *request as usize;
                let Exchange { run, rerun, .. } = &mut self.requests[request];
                if *run.get_or_insert(self.runs.len()) != self.runs.len() {
                    rerun.get_or_insert(now);
                }
                self.runs.push(Run {
                    request,
                    started: now,
                    ended: None,
                    abandoned: None,
                    response: None,
                    replayed: None,
                });
            }
            What::RunEnded { run, response } if self.runs[*run as usize].ended.is_none() => {
                let run = &mut self.runs[*run as usize];
                (run.ended, run.response) = (Some(now), response.as_deref());
            }
            What::RunAbandoned { run } => _ = self.runs[*run as usize].abandoned.get_or_insert(now),
            _ => {}
        }
    }

    fn close(&mut self, request: RequestId, now: Moment, closing: Closing<'a>) {
        let request = &mut self.requests[request as usize];
        if request.closing == Closing::Outwaited {
            (request.closed, request.closing) = (now, closing);
            self.traffic[usize::from(request.server)].departures.add(now.at, 1);
        }
    }

    /// `calls` has each call's server, and its place among that server's calls.
    fn note_traffic(&mut self, now: Moment, what: &'a What, calls: &mut Vec<(ServerId, usize)>) {
        match *what {
            What::CallSent { server, about, .. } => {
                calls.push((server, self.of(server).calls.len()));
                self.of(server).calls.push(Call { sent: now, about, ended: None, drained: NEVER });
            }
            What::CallEnded { call, fate } => {
                let (server, place) = calls[call as usize];
                self.of(server).calls[place].ended.get_or_insert((now, fate));
            }
            What::SubscribeSent { server } => self.of(server).subscribe_attempts.push(now),
            What::Subscribed { server } => {
                self.of(server).subscriptions.add(now.at, 1);
                self.count_listeners(server, now.at, 1);
            }
            What::Unsubscribed { server } => self.count_listeners(server, now.at, -1),
            What::Announced { server, about, .. } => {
                self.of(server).announcements.push((now.at, about))
            }
            What::Notified { server, about, count, forged } => {
                self.of(server).deliveries.push(Delivery { at: now.at, about, count, forged });
            }
            What::Crashed { server, ref detail } => {
                _ = self.of(server).crash.get_or_insert((now, detail))
            }
            _ => {}
        }
    }

    fn count_listeners(&mut self, server: ServerId, at: Time, change: i32) {
        let listeners = &mut self.of(server).listeners;
        listeners.push((
            at,
            listeners.last().map_or(0, |&(_, count)| count).saturating_add_signed(change),
        ));
    }

    fn note_harness(&mut self, now: Moment, what: &'a What) {
        match what {
            What::FaultArmed { plan, .. } => {
                self.faults.push(Injection { plan, began: None, ended: NEVER, hits: Vec::new() });
            }
            What::FaultBegan { fault } => _ = self.faults[*fault as usize].began.get_or_insert(now),
            &What::FaultHit { fault, server, about } => {
                self.faults[fault as usize].hits.push(Hit { at: now.at, server, about });
            }
            What::FaultEnded { fault } => self.faults[*fault as usize].ended = now.at,
            What::Stalled { length } => self.stalls.push(span(now.at - micros(*length), now.at)),
            What::Inspected { request, record } => {
                self.inspections.push((now, *request as usize, record.as_deref()))
            }
            What::Overheard { payload } => self.overheard.push((now, payload)),
            What::Leaked { server, what, count } => self.leaks.push((now, *server, what, *count)),
            What::Unmet { step, message } => _ = self.unmet.get_or_insert((now, *step, message)),
            What::Settling => _ = self.settling.get_or_insert(now),
            _ => {}
        }
    }

    /// A fleet shares its keys, so a part of a request counts only if it counts on every server.
    fn group_by_key(&mut self, history: &History) {
        let fleet = || history.setup.servers.iter().map(|server| &server.behaviour);
        let is_scoped = fleet().all(|behaviour| behaviour.scoped);
        let path_is = |role| fleet().all(|behaviour| behaviour.path == role);
        let (path_names, path_marks) =
            (path_is(PathRole::Identity), path_is(PathRole::Fingerprint));
        let (mut ledgers, mut families, mut fingerprints) =
            (HashMap::new(), HashMap::new(), HashMap::new());
        for (index, exchange) in self.requests.iter_mut().enumerate() {
            let Some(key) = exchange.key.text() else { continue };
            let Request { scope, target, body, .. } = exchange.request;
            let path = target.split('?').next().filter(|_| path_names);
            let ledger = number(&mut ledgers, (is_scoped.then_some(scope), path, key));
            let family =
                number(&mut families, key[..key.len().min(FAMILY_PREFIX)].to_ascii_lowercase());
            exchange.fingerprint = number(&mut fingerprints, (path_marks.then_some(target), body));
            (exchange.ledger, exchange.family) = (Some(ledger), Some(family));
            if family == self.families.len() {
                self.families.push(Vec::new());
            }
            if ledger == self.keys.len() {
                self.keys.push(Vec::new());
                self.families[family].push(ledger);
            }
            self.keys[ledger].push(index);
        }
    }
}

/// Numbers values in the order of their first appearance.
fn number<T: Hash + Eq>(numbers: &mut HashMap<T, usize>, value: T) -> usize {
    let next = numbers.len();
    *numbers.entry(value).or_insert(next)
}
