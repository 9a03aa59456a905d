//! From the server to the database: store calls, announcements and subscriptions.

use bytes::BytesMut;
use tokio::time::Instant;

use super::{Ending, Exchange, Holds, Session, Unsent};
use crate::faults::dialect::{Announces, Conditions, Request, Role};
use crate::history::{Event, What};
use crate::terms::{Fault, FaultKind};

impl Session {
    /// Takes every whole request off the front of `buffer`.
    pub fn take_requests(&mut self, buffer: &mut BytesMut) {
        while self.ending.is_none() && !buffer.is_empty() {
            let request = self.dialect.read_request(buffer, &mut self.layer.keys.borrow_mut());
            match request {
                Ok(Some(Request { answer: Some(answer), .. })) => {
                    self.to_server.extend_from_slice(answer)
                }
                Ok(Some(request)) => self.admit(request),
                Ok(None) => return,
                Err(_) => self.end(Ending::Close),
            }
            self.send_requests();
        }
    }

    /// Reads what the server sends after a half-close, and says whether it tried to use the
    /// connection.
    pub fn notice_late_use(&mut self, buffer: &mut BytesMut) -> bool {
        loop {
            match self.dialect.read_request(buffer, &mut self.layer.keys.borrow_mut()) {
                Ok(None) => return false,
                Ok(Some(Request { role: Role::Goodbye, .. })) => {}
                Ok(Some(_)) | Err(_) => break,
            }
        }
        self.note_stale_use();
        true
    }

    /// Only the first use counts: from then on the server knows.
    pub(super) fn note_stale_use(&mut self) {
        if !std::mem::replace(&mut self.is_known_stale, true) {
            self.record(What::StaleConnectionUsed { server: self.server, database: self.database });
        }
    }

    /// Records a request, and lets the faults act that its text is enough for.
    fn admit(&mut self, request: Request) {
        let is_store_call = request.role >= Role::Read && self.is_store;
        let role = if request.role < Role::Read || is_store_call {
            request.role
        } else {
            Role::Housekeeping
        };
        let about = if is_store_call { request.key() } else { request.about.first().copied() };
        let (is_closed, announces) = (request.is_closed, request.announces);
        let mut exchange = Exchange { role, about, announces, is_closed, ..Exchange::default() };
        let next_event = self.layer.recorder.read(<[_]>::len);
        self.record_sending(&request, &mut exchange);
        exchange.quoted_at = self.transcribe(next_event);

        let (mut holds, mut conditions) = (Holds::default(), Conditions::default());
        let (mut turns, schedule) = (Vec::new(), &self.layer.schedule);
        let is_probe = self.layer.keys.borrow().is_probe(about);
        let is_for_it = |fault: &Fault| self.has_database && acts_on(fault, &exchange, is_probe);
        for act in schedule.acting(self.server, about, is_for_it) {
            match act.kind {
                FaultKind::SlowStore => {
                    holds.push(schedule.hold(act, Some(Instant::now() + act.delay)))
                }
                FaultKind::LimitCapacity => turns.push((act, Instant::now())),
                FaultKind::HoldCalls | FaultKind::HangPublish => {
                    holds.push(schedule.hold(act, None))
                }
                FaultKind::CutBeforeWrite => exchange.is_cut = true,
                refusing => {
                    conditions.impose(refusing);
                    exchange.was_refused = true;
                }
            }
        }
        if !exchange.was_refused {
            request.script_sent.into_iter().for_each(|hash| schedule.remember_script(hash));
            conditions.forgotten_scripts = request.scripts_named;
            let is_forgotten = |hash: &String| schedule.has_forgotten(self.server, about, hash);
            conditions.forgotten_scripts.retain(is_forgotten);
            exchange.was_refused = !conditions.forgotten_scripts.is_empty();
        }
        let latency = self.layer.latency.get();
        let arrives = (!latency.is_zero()).then(|| Instant::now() + latency);
        self.unsent.push_back(Unsent { exchange, arrives, turns, holds, conditions });
    }

    fn record_sending(&self, request: &Request, exchange: &mut Exchange) {
        let server = self.server;
        if exchange.role >= Role::Subscribe {
            self.layer.schedule.count_message();
        }
        if exchange.role == Role::Subscribe {
            self.record(What::SubscribeSent { server });
        }
        if exchange.role >= Role::Read && exchange.role != Role::Unknown {
            exchange.calls = self.layer.schedule.next_calls(request.about.len().max(1));
            let batch = (request.about.len() > 1).then_some(exchange.calls.start);
            for (index, call) in exchange.calls.clone().enumerate() {
                let about = request.about.get(index).copied();
                self.record(What::CallSent { call, server, about, batch });
            }
        }
        if request.announces == Announces::Always {
            let keys = request.about.iter().copied().map(Some);
            for about in keys.chain(request.about.is_empty().then_some(None)) {
                self.record(What::Announced {
                    server,
                    about,
                    within: exchange.calls.clone().next(),
                });
            }
        }
    }

    /// Quotes the latest request under its own event, which is not before `from`. What leaves no event, such as
    /// logging in, is not quoted.
    fn transcribe(&self, from: usize) -> Option<usize> {
        if self.layer.transcriber.borrow().is_off {
            return None;
        }
        let recorder = &self.layer.recorder;
        let is_its_own = |event: &Event| !matches!(event.what, What::FaultBegan { .. });
        let event = from + recorder.read(|events| events[from..].iter().position(is_its_own))?;
        self.layer.transcriber.borrow_mut().sent(recorder, event, &self.dialect.quote_request());
        Some(event)
    }

    /// Sends on the requests that nothing holds any more.
    pub(super) fn send_requests(&mut self) {
        if !self.has_database {
            return self.discard_requests();
        }
        while let Some(unsent) = self.unsent.front_mut()
            && unsent.is_due(&self.layer.schedule)
        {
            if unsent.exchange.is_cut {
                self.discard_requests();
                self.end(Ending::HalfClose);
            } else if let Some(unsent) = self.unsent.pop_front() {
                self.forward(unsent);
            }
        }
        self.write_to_database();
    }

    fn forward(&mut self, Unsent { mut exchange, mut conditions, .. }: Unsent) {
        self.reserve_faults(&mut exchange, &mut conditions);
        if self.is_on_standby() {
            conditions.become_standby();
        }
        self.dialect.forward(conditions);
        // An open request that is no call has no ending to wait for, and none to report.
        let is_awaited = exchange.is_closed || exchange.role > Role::Housekeeping;
        if is_awaited && exchange.role != Role::Unknown {
            self.open.push_back(exchange);
        }
    }
}

fn acts_on(fault: &Fault, exchange: &Exchange, is_probe: bool) -> bool {
    use FaultKind::*;
    match fault.kind {
        RefuseSubscribe => exchange.role == Role::Subscribe,
        // A scenario that counts announcements means those of its own keys.
        FailPublish | HangPublish => {
            exchange.announces == Announces::Always
                && !(is_probe && fault.nth.or(fault.times).is_some())
        }
        SlowStore | LimitCapacity | HoldCalls | CutBeforeWrite => exchange.role >= Role::Read,
        RefuseWrites | SerializationFailure => exchange.role == Role::Write,
        _ => false,
    }
}
