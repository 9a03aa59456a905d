//! Reads the facts off a history. Nothing is inferred. If something ends twice, the first counts.

use std::collections::HashMap;
use std::hash::Hash;

use super::facts::{
    Call, Closing, Delivery, Exchange, Facts, Hit, Injection, Load, Run, Traffic, Trial,
};
use super::outcome::Outcome;
use super::protocol::Key;
use crate::history::{Event, Request, RequestId, Setup, What};
use crate::judge::time::{Moment, NEVER, Time, micros, span};
use crate::profile::{Fingerprint, Layout, PathRole};
use crate::terms::{Method, Pair, ServerId};

/// Keys that agree on this many bytes, in either case, are of one family.
const FAMILY_PREFIX: usize = 32;

impl<'a> Facts<'a> {
    pub fn gather(setup: &Setup, events: &'a [Event]) -> Self {
        let at = events.last().map_or(0, |last| micros(last.at));
        let end = Moment { at, event: events.len().saturating_sub(1) };
        let traffic = (0..=setup.servers.len()).map(|_| Traffic::default()).collect();
        let mut facts = Self { traffic, end, ..Self::default() };
        let mut calls = Vec::new();
        for (event, happened) in events.iter().enumerate() {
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
                    key: Key::read(&sent.key_headers, setup.server(*server).behaviour.key_syntax),
                    identity: None,
                    family: None,
                    fingerprint: 0,
                    run: None,
                    rerun: None,
                    outcome: Outcome::Nothing,
                });
            }
            facts.note_progress(now, &happened.what);
            facts.note_traffic(now, &happened.what, &mut calls);
            facts.note_harness(now, &happened.what, setup.pair);
        }
        for traffic in &mut facts.traffic {
            let mut drained = 0;
            for call in &mut traffic.calls {
                drained = call.ended.map_or(NEVER, |(ended, _)| ended.at).max(drained);
                call.drained = drained;
            }
        }
        facts.group_by_key(setup);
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
            What::CallSent { server, about, batch, .. } => {
                calls.push((server, self.of(server).calls.len()));
                let is_in_batch = batch.is_some();
                let call = Call { sent: now, about, is_in_batch, ended: None, drained: NEVER };
                self.of(server).calls.push(call);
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
            What::Announced { server, about, within } => {
                self.of(server).announcements.push((now.at, about));
                self.of(server).announces_in_calls |= within.is_some();
            }
            What::Connected { server, database } => {
                self.of(server).connections.push((now, database, 1))
            }
            What::ConnectionEnded { server, database } => {
                self.of(server).connections.push((now, database, -1))
            }
            What::StaleConnectionUsed { server, database } => {
                self.of(server).stale_connections_used.push((now.at, database))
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

    fn note_harness(&mut self, now: Moment, what: &'a What, pair: Pair) {
        match what {
            What::FaultArmed { plan, .. } => {
                let (database, ended) = (plan.database_in(pair), self.end.at);
                self.faults.push(Injection {
                    plan,
                    database,
                    began: None,
                    ended,
                    hits: Vec::new(),
                });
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
            What::Expected { step, request, expectation } => {
                self.expectations.push((now, *step, *request as usize, expectation))
            }
            What::Trial { step, waiters, held_by } => {
                self.trials.push(Trial { step: *step, waiters, held_by: *held_by })
            }
            What::Load { name, requests: ids } => {
                let sent = ids.iter().map(|&id| self.requests[id as usize].sent.at);
                self.loads.push(Load {
                    name,
                    during: span(sent.min().unwrap_or(now.at), now.at),
                    ids,
                });
            }
            What::WorkCommitted { requests } => {
                let (_, rows) = self.work.insert((now, Default::default()));
                requests.iter().for_each(|&request| *rows.entry(request).or_default() += 1);
            }
            What::Settling => _ = self.settling.get_or_insert(now),
            _ => {}
        }
    }

    /// A fleet shares its keys, so a part of a request counts only if it counts on every server.
    fn group_by_key(&mut self, setup: &Setup) {
        let fleet = || setup.servers.iter().map(|server| &server.behaviour);
        let is_scoped = fleet().all(|behaviour| behaviour.scoped);
        let path_is = |role| fleet().all(|behaviour| behaviour.path == role);
        let (path_names, path_marks) =
            (path_is(PathRole::Identity), path_is(PathRole::Fingerprint));
        let compares = fleet().all(|behaviour| behaviour.fingerprint != Fingerprint::None);
        let may_name_methods =
            !compares || !path_marks || setup.servers.iter().any(|it| it.layout == Layout::Own);
        let method_names = may_name_methods && !self.has_one_key_for_two_methods();
        let (mut identities, mut families, mut fingerprints) =
            (HashMap::new(), HashMap::new(), HashMap::new());
        for (index, exchange) in self.requests.iter_mut().enumerate() {
            let Some(key) = exchange.key.text() else { continue };
            let Request { scope, target, body, .. } = exchange.request;
            let path = target.split('?').next().filter(|_| path_names);
            let method = exchange.request.method();
            let names = (is_scoped.then_some(scope), method_names.then_some(method), path, key);
            let identity = number(&mut identities, names);
            let family =
                number(&mut families, key[..key.len().min(FAMILY_PREFIX)].to_ascii_lowercase());
            exchange.fingerprint =
                number(&mut fingerprints, (method, path_marks.then_some(target), body));
            if !compares {
                exchange.fingerprint = 0;
            }
            (exchange.identity, exchange.family) = (Some(identity), Some(family));
            if family == self.families.len() {
                self.families.push(Vec::new());
            }
            if identity == self.identities.len() {
                self.identities.push(Vec::new());
                self.families[family].push(identity);
            }
            self.identities[identity].push(index);
        }
    }

    /// Outside the shared layout, a key under another method may be the same key or another. No
    /// profile says which. It is the same if its first request with that method did not run.
    fn has_one_key_for_two_methods(&self) -> bool {
        let mut methods: HashMap<&[u8], Vec<Method>> = HashMap::new();
        self.requests.iter().any(|request| {
            let Some(key) = request.key.text() else { return false };
            let (seen, method) = (methods.entry(key).or_default(), request.request.method());
            if seen.contains(&method) {
                return false;
            }
            seen.push(method);
            seen.len() > 1 && request.run.is_none() && request.response().is_some()
        })
    }
}

/// Numbers values in the order of their first appearance.
fn number<T: Hash + Eq>(numbers: &mut HashMap<T, usize>, value: T) -> usize {
    let next = numbers.len();
    *numbers.entry(value).or_insert(next)
}
