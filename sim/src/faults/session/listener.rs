//! A listening connection: its notifications, and the faults that strike it unasked.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::{Delivery, Ending, Holds, Session, Undelivered};
use crate::faults::forgery;
use crate::faults::schedule::Act;
use crate::history::{About, What};
use crate::terms::{Fault, FaultKind};

/// A flood is 800 notifications a second, half of them for its key.
const BURST_EVERY: Duration = Duration::from_millis(25);
const BURST_SIZE: u32 = 10;

impl Session {
    pub(super) fn set_listening(&mut self, is_listening: bool) {
        let (server, schedule) = (self.server, &self.layer.schedule);
        match (std::mem::replace(&mut self.is_listening, is_listening), is_listening) {
            (false, true) => {
                self.record(What::Subscribed { server });
                schedule.listener_came(self.id, server);
            }
            (true, false) => {
                self.record(What::Unsubscribed { server });
                schedule.listener_went(self.id);
                self.alarms.clear();
            }
            _ => {}
        }
    }

    pub(super) fn notification(&mut self, bytes: Bytes, payload: &[u8]) {
        use FaultKind::*;
        if self.ending.is_some() || self.is_on_standby() {
            return;
        }
        let schedule = self.layer.schedule.clone();
        schedule.count_message();
        // A fault that this very message set off comes before it.
        self.suffer_strikes();
        if self.ending.is_some() || self.is_half_open {
            return;
        }
        let about = self.layer.keys.borrow_mut().first_in([payload]);
        let is_probe = self.layer.keys.borrow().is_probe(about);
        let is_overtaking =
            !is_probe && self.set_aside.iter().any(|it| it.holds.has(ReorderNotifications));
        let acts_on = |fault: &Fault| match fault.kind {
            DeafenListener => true,
            DropNotifications | DelayNotifications | DuplicateNotifications => !is_probe,
            ReorderNotifications => !is_probe && !is_overtaking,
            _ => false,
        };
        let (mut count, mut holds) = (1, Holds::default());
        for act in schedule.acting(self.server, about, acts_on) {
            match act.kind {
                DropNotifications | DeafenListener => return,
                DuplicateNotifications => count = 2,
                _ => holds.push(schedule.hold(act, Some(Instant::now() + act.delay))),
            }
        }
        let bytes = if count == 1 { bytes } else { bytes.repeat(count as usize).into() };
        let delivery = Delivery::Notification { about, count, forged: false };
        let notification = Undelivered { bytes, holds, delivery };
        if !notification.holds.is_empty() {
            return self.set_aside.push(notification);
        }
        match self.replies.front_mut().filter(|front| front.holds.has(RaceHeartbeat)) {
            Some(heartbeat) => {
                if !is_probe {
                    heartbeat.holds.release(RaceHeartbeat);
                }
                self.replies.push_front(notification);
            }
            None => self.replies.push_back(notification),
        }
        for overtaken in self.set_aside.iter_mut().filter(|_| is_overtaking) {
            overtaken.holds.release(ReorderNotifications);
        }
    }

    pub(super) fn suffer_strikes(&mut self) {
        let schedule = self.layer.schedule.clone();
        while let Some(act) = schedule.next_strike(self.id) {
            match act.kind {
                FaultKind::FlapListener => self.alarms.push((Instant::now() + act.delay, act)),
                _ => self.strike(act),
            }
            schedule.struck(act);
        }
        while let Some(due) = self.alarms.iter().position(|&(at, _)| at <= Instant::now()) {
            let (_, act) = self.alarms.remove(due);
            if schedule.is_active(act.fault) {
                self.strike(act);
            }
        }
    }

    fn strike(&mut self, act: Act) {
        use FaultKind::*;
        let named = act
            .key_of
            .and_then(|request| self.layer.keys.borrow().identity_of(request))
            .map(hex::encode);
        self.record(What::FaultHit { fault: act.fault, server: self.server, about: act.key_of });
        match act.kind {
            ForgeEarly => self.forge(act.key_of, named),
            ForgeForeign => self.forge(None, [forgery::foreign(0)]),
            ForgeGarbage => self.forge(None, forgery::garbage()),
            FloodNotifications => {
                if self.accepts_replies() {
                    self.forge(act.key_of, (0..BURST_SIZE).filter_map(|_| named.clone()));
                    self.forge(None, (0..BURST_SIZE).map(forgery::foreign));
                }
                self.alarms.push((Instant::now() + BURST_EVERY, act));
            }
            HalfOpenListener => {
                self.is_half_open = true;
                self.lose_replies();
            }
            ResetListener => self.end(Ending::Reset),
            TerminateListener => self.close_after(&self.dialect.termination()),
            CutListenerMidFrame => {
                let frame = self.dialect.notification(&forgery::foreign(0));
                self.close_after(&frame[..frame.len() / 2]);
            }
            _ => self.end(Ending::HalfClose),
        }
    }

    fn close_after(&mut self, last_bytes: &[u8]) {
        self.to_server.extend_from_slice(last_bytes);
        self.end(Ending::HalfClose);
    }

    fn forge(&mut self, about: About, payloads: impl IntoIterator<Item = String>) {
        let frames: Vec<Bytes> =
            payloads.into_iter().map(|payload| self.dialect.notification(&payload)).collect();
        if !frames.is_empty() {
            let delivery =
                Delivery::Notification { about, count: frames.len() as u32, forged: true };
            self.enqueue(frames.concat().into(), Holds::default(), delivery);
        }
    }
}
