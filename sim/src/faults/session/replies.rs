//! From the database to the server: replies, in the order of their requests.

use bytes::{Bytes, BytesMut};
use tokio::time::Instant;

use super::{Delivery, Ending, Exchange, Holds, Session, Undelivered};
use crate::faults::dialect::{Frame, Meaning, Role};
use crate::history::{Fate, What};
use crate::terms::{Fault, FaultKind};

impl Session {
    /// Takes every whole frame off the front of `buffer`.
    pub fn take_replies(&mut self, buffer: &mut BytesMut) {
        while !buffer.is_empty() && !self.is_half_open {
            let frame = self.dialect.read_frame(buffer, &mut self.layer.keys.borrow_mut());
            match frame {
                Ok(Some(frame)) => self.take_frame(frame),
                Ok(None) => return,
                Err(_) => {
                    buffer.clear();
                    self.database_is_gone();
                }
            }
            self.hand_over_replies();
        }
    }

    fn take_frame(&mut self, Frame { bytes, meaning, effects }: Frame) {
        // What is reserved for a command inside `MULTI` is settled by the reply to `EXEC`.
        match (self.open.front_mut(), &meaning) {
            (Some(it), Meaning::Queued) => self.queued_reservations.append(&mut it.reservations),
            (Some(it), Meaning::Reply { .. }) => {
                it.reservations.append(&mut self.queued_reservations)
            }
            _ => {}
        }
        self.observe(effects);
        match meaning {
            Meaning::Reply { is_error, is_last } => self.reply(bytes, is_error, is_last),
            Meaning::Queued => self.reply(bytes, false, true),
            Meaning::Notification { payload } => self.notification(bytes, &payload),
            Meaning::Unsolicited => self.enqueue(bytes, Holds::default(), Delivery::Nothing),
            Meaning::Internal => {}
            Meaning::Unknown => {
                let exchange =
                    Exchange { role: Role::Unknown, is_closed: true, ..Exchange::default() };
                self.open.push_front(exchange);
                self.reply(bytes, false, true);
            }
        }
    }

    fn reply(&mut self, bytes: Bytes, is_error: bool, is_last: bool) {
        let Some(mut exchange) = self.open.pop_front() else {
            return self.enqueue(bytes, Holds::default(), Delivery::Nothing);
        };
        if !exchange.has_reply {
            self.begin_reply(&mut exchange, is_error);
        }
        exchange.has_failed |= is_error;
        if let Some(event) = exchange.quoted_at
            && let Some(part) = self.dialect.quote_reply(&bytes)
        {
            self.layer.transcriber.borrow().replied(&self.layer.recorder, event, &part);
        }
        let holds = std::mem::take(&mut exchange.reply_holds);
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
        let fate = match exchange {
            Exchange { has_failed: false, .. } => Fate::Replied,
            Exchange { was_refused: true, may_have_written: false, .. } => Fate::Refused,
            _ => Fate::Failed,
        };
        let mut answered = Some(exchange);
        while let Some(exchange) = answered {
            self.finish(&exchange, fate);
            answered = if exchange.is_closed { None } else { self.open.pop_front() };
        }
    }

    /// Decides the fate of a reply when its first frame comes.
    fn begin_reply(&self, exchange: &mut Exchange, is_error: bool) {
        let schedule = &self.layer.schedule;
        exchange.has_reply = true;
        if exchange.role >= Role::Subscribe {
            schedule.count_message();
        }
        let is_awaited = self.ending.is_none();
        let acts_on = |fault: &Fault| match fault.kind {
            // An error, such as the `NOSCRIPT` of a script's first use, follows no write.
            FaultKind::CutAfterWrite | FaultKind::HoldReplies => {
                exchange.role >= Role::Read && !exchange.was_refused && !is_error
            }
            FaultKind::RaceHeartbeat => self.is_listening && exchange.role == Role::Housekeeping,
            _ => false,
        };
        for act in
            schedule.acting(self.server, exchange.about, |fault| is_awaited && acts_on(fault))
        {
            match act.kind {
                FaultKind::CutAfterWrite => exchange.is_cut = true,
                FaultKind::RaceHeartbeat => {
                    exchange.reply_holds.push(schedule.hold(act, Some(Instant::now() + act.delay)))
                }
                _ => exchange.reply_holds.push(schedule.hold(act, None)),
            }
        }
    }

    fn finish(&mut self, exchange: &Exchange, fate: Fate) {
        if !exchange.calls.is_empty() {
            let delivery = Delivery::CallsEnd(exchange.calls.clone(), fate);
            self.enqueue(Bytes::new(), Holds::default(), delivery);
        }
        self.enqueue(
            Bytes::new(),
            Holds::default(),
            Delivery::Listening(self.dialect.is_listening() && !self.is_on_standby()),
        );
    }

    pub(super) fn enqueue(&mut self, bytes: Bytes, holds: Holds, delivery: Delivery) {
        self.replies.push_back(Undelivered { bytes, holds, delivery });
    }

    /// Hands over the replies and notifications that nothing holds any more.
    pub(super) fn hand_over_replies(&mut self) {
        if self.ending.is_some() {
            return self.lose_replies();
        }
        self.replies.extend(self.set_aside.extract_if(.., |reply| reply.holds.are_over()));
        while let Some(Undelivered { bytes, delivery, .. }) =
            self.replies.pop_front_if(|reply| reply.holds.are_over())
        {
            self.to_server.extend_from_slice(&bytes);
            match delivery {
                Delivery::Nothing => {}
                Delivery::CallsEnd(calls, fate) => self.end_calls(calls, fate),
                Delivery::Listening(is_listening) => self.set_listening(is_listening),
                Delivery::Notification { about, count, forged } => {
                    self.record(What::Notified { server: self.server, about, count, forged });
                }
            }
        }
    }
}
