//! Sends messages in order, and matches each reply to the message that it answers.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};

use super::rewrite::{self, Handling, Step};
use crate::history::About;
use crate::wire::postgres::encode;

/// A message whose reply is not yet whole.
#[derive(Clone, Copy)]
pub struct Awaited {
    /// Its type byte. `Startup` has none, but the first byte of its length is 0.
    tag: u8,
    pub handling: Handling,
    pub notifies_about: Option<About>,
}

impl Awaited {
    /// The types of reply that end its answer, if it has one.
    fn last_replies(&self) -> &'static [u8] {
        match self.tag {
            b'P' => b"1",
            b'B' => b"2",
            b'C' => b"3",
            b'D' => b"Tn",
            b'E' => b"CIs",
            0 | b'Q' | b'S' | b'F' => b"Z",
            _ => b"",
        }
    }
}

#[derive(Default)]
pub struct Pipeline {
    /// The open transaction has notified, and that is not yet on record.
    pub has_notified: bool,
    unsent: VecDeque<(Step, Option<About>)>,
    awaited: VecDeque<Awaited>,
    /// After an error in the extended protocol, Postgres ignores all up to `Sync`.
    is_skipping: bool,
    is_flushed: bool,
    is_paused: bool,
}

impl Pipeline {
    pub fn push(&mut self, steps: Vec<Step>, notifies_about: Option<About>) {
        self.unsent.extend(steps.into_iter().map(|step| (step, notifies_about)));
    }

    pub fn is_all_sent(&self) -> bool {
        self.unsent.is_empty()
    }

    /// Appends what can be sent to `out`, and says if it stopped before a commit that announces.
    pub fn write(&mut self, out: &mut BytesMut) -> Option<About> {
        while !self.is_paused {
            if matches!(self.unsent.front()?, (Step::BeforeCommit, _)) && !self.awaited.is_empty() {
                if !std::mem::replace(&mut self.is_flushed, true) {
                    out.extend_from_slice(&encode::flush());
                }
                return None;
            }
            match self.unsent.pop_front()? {
                (Step::Send(message, handling), notifies_about) => {
                    self.send(&message, Awaited { tag: message[0], handling, notifies_about }, out);
                }
                (Step::BeforeCommit, Some(about)) if self.has_notified => {
                    (self.has_notified, self.is_paused) = (false, true);
                    return Some(about);
                }
                (Step::BeforeCommit, _) => {}
            }
        }
        None
    }

    fn send(&mut self, message: &Bytes, awaited: Awaited, out: &mut BytesMut) {
        out.extend_from_slice(message);
        self.is_flushed = false;
        self.is_skipping &= awaited.tag != b'S';
        if !self.is_skipping && !awaited.last_replies().is_empty() {
            self.awaited.push_back(awaited);
        }
    }

    pub fn resume(&mut self, fails: bool) {
        self.is_paused = false;
        if fails {
            rewrite::failing_commit().rev().for_each(|step| self.unsent.push_front((step, None)));
        }
    }

    /// The message that a reply of type `tag` answers.
    pub fn answered_by(&mut self, tag: u8) -> Option<Awaited> {
        let awaited = *self.awaited.front()?;
        if tag == b'E' && awaited.last_replies() != b"Z" {
            while self.awaited.pop_front_if(|skipped| skipped.tag != b'S').is_some() {}
            self.is_skipping = self.awaited.is_empty();
        } else if awaited.last_replies().contains(&tag) {
            self.awaited.pop_front();
        }
        Some(awaited)
    }
}
