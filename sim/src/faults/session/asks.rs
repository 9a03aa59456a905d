//! From the server to the database: store calls, announcements and subscriptions.

use bytes::BytesMut;
use tokio::time::Instant;

use super::{Ending, Exchange, Parcel, Session};
use crate::faults::dialect::{Ask, Refusal, Role, Script};
use crate::history::What;
use crate::terms::{Fault, FaultKind};

impl Session {
    /// Takes every whole ask off the front of `buffer`.
    pub fn take_asks(&mut self, buffer: &mut BytesMut) {
        while self.ending.is_none() && !buffer.is_empty() {
            let ask = self.dialect.ask(buffer, &mut self.layer.keys.borrow_mut());
            match ask {
                Ok(Some(Ask { answer: Some(answer), .. })) => {
                    self.to_server.extend_from_slice(answer)
                }
                Ok(Some(ask)) => self.admit(ask),
                Ok(None) => return,
                Err(_) => self.end(Ending::Close),
            }
            self.send_asks();
        }
    }

    /// Reads what the server sends after a half-close, and says whether it tried to use the
    /// connection.
    pub fn notice_late_use(&mut self, buffer: &mut BytesMut) -> bool {
        loop {
            match self.dialect.ask(buffer, &mut self.layer.keys.borrow_mut()) {
                Ok(None) => return false,
                Ok(Some(Ask { role: Role::Goodbye, .. })) => {}
                Ok(Some(_)) | Err(_) => break,
            }
        }
        self.record(What::ClosedConnectionUsed { server: self.server, database: self.database });
        true
    }

    fn admit(&mut self, ask: Ask) {
        let role =
            if ask.role >= Role::Read && !self.is_store { Role::Housekeeping } else { ask.role };
        let about = ask.about.first().copied();
        let mut exchange =
            Exchange { role, about, is_closed: ask.is_closed, ..Exchange::default() };
        self.note_sending(&ask, &mut exchange);

        let mut parcel = Parcel { bytes: ask.bytes, holds: Vec::new() };
        let schedule = &self.layer.schedule;
        let is_probe = role == Role::Announce && self.layer.keys.borrow().is_probe(about);
        let reaches_database = self.has_database;
        for act in schedule
            .acting(self.server, about, |fault| reaches_database && acts_on(fault, role, is_probe))
        {
            match act.kind {
                FaultKind::SlowStore => {
                    parcel.holds.push(schedule.hold(act, Some(Instant::now() + act.delay)))
                }
                FaultKind::HoldCalls | FaultKind::HangPublish => {
                    parcel.holds.push(schedule.hold(act, None))
                }
                FaultKind::CutBeforeWrite => exchange.is_cut = true,
                FaultKind::SerializationFailure => exchange.refusal = Some(Refusal::Serialization),
                FaultKind::RefuseSubscribe => exchange.refusal = Some(Refusal::Subscribe),
                FaultKind::FailPublish => exchange.refusal = Some(Refusal::Announce),
                _ => exchange.refusal = Some(Refusal::ReadOnly),
            }
        }
        match ask.script.filter(|_| exchange.refusal.is_none()) {
            Some(Script::Text(script)) => schedule.remember_script(&script),
            Some(Script::Hash(hash)) if schedule.has_forgotten(self.server, about, &hash) => {
                exchange.refusal = Some(Refusal::NoScript);
            }
            _ => {}
        }
        if exchange.refusal.is_some() {
            parcel.bytes = self.dialect.spoil(&parcel.bytes);
        }
        self.asks.push_back((parcel, exchange));
    }

    fn note_sending(&self, ask: &Ask, exchange: &mut Exchange) {
        let server = self.server;
        if exchange.role >= Role::Subscribe {
            self.layer.schedule.count_message();
        }
        match exchange.role {
            Role::Goodbye | Role::Housekeeping | Role::Unsubscribe => {}
            Role::Subscribe => self.record(What::SubscribeSent { server }),
            Role::Announce if ask.about.is_empty() => {
                self.record(What::Announced { server, about: None, within: None })
            }
            Role::Announce => ask.about.iter().for_each(|&key| {
                self.record(What::Announced { server, about: Some(key), within: None })
            }),
            Role::Read | Role::Write => {
                let call = *exchange.call.insert(self.layer.schedule.next_call());
                self.record(What::CallSent { call, server, about: exchange.about });
            }
        }
    }

    /// Sends on the asks that nothing holds any more.
    pub(super) fn send_asks(&mut self) {
        while let Some((parcel, exchange)) = self.asks.front_mut() {
            if !self.has_database {
                return self.discard_asks();
            }
            if !parcel.is_free() {
                return;
            }
            if exchange.is_cut {
                self.discard_asks();
                return self.end(Ending::HalfClose);
            }
            self.to_database.extend_from_slice(&parcel.bytes);
            // An open ask that is no call has no ending to wait for, and none to report.
            let awaited = self.asks.pop_front().map(|(_, exchange)| exchange);
            self.open.extend(
                awaited.filter(|exchange| exchange.is_closed || exchange.role > Role::Housekeeping),
            );
        }
    }
}

fn acts_on(fault: &Fault, role: Role, is_probe: bool) -> bool {
    use FaultKind::*;
    match fault.kind {
        RefuseSubscribe => role == Role::Subscribe,
        // A scenario that counts announcements means those of its own keys.
        FailPublish | HangPublish => {
            role == Role::Announce && !(is_probe && fault.nth.or(fault.times).is_some())
        }
        SlowStore | HoldCalls | CutBeforeWrite => role >= Role::Read,
        RefuseWrites | SerializationFailure => role == Role::Write,
        _ => false,
    }
}
