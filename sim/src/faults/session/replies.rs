//! From the database to the server: replies, in the order of their asks.

use bytes::{Bytes, BytesMut};
use tokio::time::Instant;

use super::{Delivery, Ending, Exchange, Parcel, Session};
use crate::faults::dialect::{Meaning, Role, Told};
use crate::faults::schedule::Hold;
use crate::history::{Fate, What};
use crate::terms::{Fault, FaultKind};

impl Session {
    /// Takes every whole frame off the front of `buffer`.
    pub fn take_replies(&mut self, buffer: &mut BytesMut) {
        while !buffer.is_empty() && !self.is_half_open {
            match self.dialect.told(buffer) {
                Ok(Some(Told { bytes, meaning })) => match meaning {
                    Meaning::Reply { is_error, is_last } => self.reply(bytes, is_error, is_last),
                    Meaning::Notification { payload } => self.notification(bytes, &payload),
                    Meaning::Aside => self.enqueue(bytes, Vec::new(), Delivery::Nothing),
                },
                Ok(None) => return,
                Err(_) => {
                    buffer.clear();
                    self.database_is_gone();
                }
            }
            self.hand_over_replies();
        }
    }

    fn reply(&mut self, mut bytes: Bytes, is_error: bool, is_last: bool) {
        let Some(mut exchange) = self.open.pop_front() else {
            return self.enqueue(bytes, Vec::new(), Delivery::Nothing);
        };
        let holds =
            if exchange.has_reply { Vec::new() } else { self.begin_reply(&mut exchange, is_error) };
        exchange.has_failed |= is_error;
        if let Some(refusal) = exchange.refusal.filter(|_| is_error) {
            bytes = self.dialect.error(refusal);
        }
        // A cut comes once the whole reply is in, since only then has the call surely committed.
        if !exchange.is_cut {
            self.enqueue(bytes, holds, Delivery::Nothing);
        }
        if !is_last {
            return self.open.push_front(exchange);
        }
        if exchange.is_cut {
            self.hand_over_replies();
            self.end(Ending::HalfClose);
        }
        let (mut answered, has_failed) = (Some(exchange), is_error);
        while let Some(exchange) = answered {
            self.finish(&exchange, has_failed);
            answered = if exchange.is_closed { None } else { self.open.pop_front() };
        }
    }

    /// Decides the fate of a reply when its first frame comes.
    fn begin_reply(&self, exchange: &mut Exchange, is_error: bool) -> Vec<Hold> {
        let schedule = &self.layer.schedule;
        exchange.has_reply = true;
        if exchange.role >= Role::Subscribe {
            schedule.count_message();
        }
        let is_awaited = self.ending.is_none();
        let acts_on = |fault: &Fault| match fault.kind {
            // An error, such as the `NOSCRIPT` of a script's first use, follows no write.
            FaultKind::CutAfterWrite | FaultKind::HoldReplies => {
                exchange.call.is_some() && exchange.refusal.is_none() && !is_error
            }
            FaultKind::RaceHeartbeat => self.is_listening && exchange.role == Role::Housekeeping,
            _ => false,
        };
        let mut holds = Vec::new();
        for act in
            schedule.acting(self.server, exchange.about, |fault| is_awaited && acts_on(fault))
        {
            match act.kind {
                FaultKind::CutAfterWrite => exchange.is_cut = true,
                FaultKind::RaceHeartbeat => {
                    holds.push(schedule.hold(act, Some(Instant::now() + act.delay)))
                }
                _ => holds.push(schedule.hold(act, None)),
            }
        }
        holds
    }

    fn finish(&mut self, exchange: &Exchange, has_failed: bool) {
        let fate = match exchange.refusal {
            Some(_) => Fate::Refused,
            None if has_failed || exchange.has_failed => Fate::Failed,
            None => Fate::Replied,
        };
        if let Some(call) = exchange.call {
            self.enqueue(Bytes::new(), Vec::new(), Delivery::CallEnds(call, fate));
        }
        self.enqueue(Bytes::new(), Vec::new(), Delivery::Listening(self.dialect.is_listening()));
    }

    pub(super) fn enqueue(&mut self, bytes: Bytes, holds: Vec<Hold>, delivery: Delivery) {
        self.replies.push_back((Parcel { bytes, holds }, delivery));
    }

    /// Hands over the replies and notifications that nothing holds any more.
    pub(super) fn hand_over_replies(&mut self) {
        if self.ending.is_some() {
            return self.lose_replies();
        }
        self.replies.extend(self.set_aside.extract_if(.., |(parcel, _)| parcel.is_free()));
        while let Some((parcel, delivery)) =
            self.replies.pop_front_if(|(parcel, _)| parcel.is_free())
        {
            self.to_server.extend_from_slice(&parcel.bytes);
            match delivery {
                Delivery::Nothing => {}
                Delivery::CallEnds(call, fate) => self.end_call(Some(call), fate),
                Delivery::Listening(is_listening) => self.set_listening(is_listening),
                Delivery::Notification { about, count, forged } => {
                    self.record(What::Notified { server: self.server, about, count, forged });
                }
            }
        }
    }
}
