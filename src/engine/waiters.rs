//! The table of requests that are inside `begin`. It does no I/O and reads no clock.
//!
//! Requests with one identity and fingerprint form a group, whose tries one loop sends. Every
//! waiter has the same wait, so a group is in order of arrival and of deadline at once, and a try
//! that changes nothing touches only the waiters at its two ends.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use crate::{Error, Fingerprint, Identity, Outcome};

pub(super) type GroupKey = (Identity, Fingerprint);
pub(super) type Reply = oneshot::Sender<Result<Outcome, Error>>;

pub(super) struct Table {
    groups: BTreeMap<GroupKey, Group>,
    next_id: u64,
    present: usize,
    /// Those of the present who were told to wait. The limit is on these alone, so that a crowd of
    /// duplicates shuts out neither fresh keys nor replays.
    parked: usize,
    max_parked: usize,
}

struct Group {
    waiters: VecDeque<Waiter>,
    /// Set by a wake, and cleared when a try is sent: one that comes during a try causes another.
    woken: bool,
    changed: Arc<Notify>,
}

struct Waiter {
    id: u64,
    deadline: Instant,
    parked: bool,
    reply: Reply,
}

/// What a group's loop does next.
pub(super) enum Step {
    Send(Try),
    SleepUntil(Instant),
    /// The group was empty, and is gone.
    Stop,
}

#[derive(Clone, Copy)]
pub(super) struct Try {
    pub key: GroupKey,
    pub cause: Cause,
    pub sent: Instant,
    /// When the oldest waiter's wait ends. If that is past, this is its last try.
    pub first_deadline: Instant,
    /// Waiters from this id on came too late. The answer may describe a time before they arrived.
    horizon: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    Arrival,
    Schedule,
    Wake,
}

/// Those who leave although the key is still held.
#[derive(Default)]
pub(super) struct TurnedAway {
    pub out_of_time: Vec<Reply>,
    pub out_of_room: Vec<Reply>,
}

impl Table {
    pub fn new(max_parked: usize) -> Self {
        Self { groups: BTreeMap::new(), next_id: 0, present: 0, parked: 0, max_parked }
    }

    /// The number of waiters and of groups.
    pub fn sizes(&self) -> (usize, usize) {
        (self.present, self.groups.len())
    }

    /// Gives the waiter's id and, if its group is new, the signal for the loop that must be started.
    pub fn join(
        &mut self,
        key: GroupKey,
        deadline: Instant,
        reply: Reply,
    ) -> (u64, Option<Arc<Notify>>) {
        let id = self.next_id;
        self.next_id += 1;
        self.present += 1;
        let waiter = Waiter { id, deadline, parked: false, reply };
        match self.groups.entry(key) {
            Entry::Occupied(mut group) => {
                group.get_mut().waiters.push_back(waiter);
                group.get().changed.notify_one();
                (id, None)
            }
            Entry::Vacant(place) => {
                let group = place.insert(Group {
                    waiters: [waiter].into(),
                    woken: false,
                    changed: Arc::default(),
                });
                (id, Some(Arc::clone(&group.changed)))
            }
        }
    }

    pub fn leave(&mut self, key: GroupKey, id: u64) {
        let Some(group) = self.groups.get_mut(&key) else { return };
        let Ok(index) = group.waiters.binary_search_by_key(&id, |waiter| waiter.id) else { return };
        if group.waiters.len() == 1 {
            group.changed.notify_one();
        }
        self.remove(key, |_| index..index + 1);
    }

    /// Says whether anybody is waiting on `identity`.
    pub fn wake(&mut self, identity: Identity) -> bool {
        let range = (identity, Fingerprint::from_bytes([0; 32]))
            ..=(identity, Fingerprint::from_bytes([u8::MAX; 32]));
        let mut found = false;
        for (_, group) in self.groups.range_mut(range) {
            group.wake();
            found = true;
        }
        found
    }

    pub fn wake_all(&mut self) {
        self.groups.values_mut().for_each(Group::wake);
    }

    /// `poll_due` is the next point of the group's schedule.
    pub fn step(&mut self, key: GroupKey, poll_due: Instant, now: Instant) -> Step {
        let Entry::Occupied(mut entry) = self.groups.entry(key) else { return Step::Stop };
        let group = entry.get_mut();
        let (Some(oldest), Some(newest)) = (group.waiters.front(), group.waiters.back()) else {
            entry.remove();
            return Step::Stop;
        };
        let first_deadline = oldest.deadline;
        let due = poll_due.min(first_deadline);
        let cause = if !newest.parked {
            Cause::Arrival
        } else if due <= now {
            Cause::Schedule
        } else if group.woken {
            Cause::Wake
        } else {
            return Step::SleepUntil(due);
        };
        group.woken = false;
        Step::Send(Try { key, cause, sent: now, first_deadline, horizon: self.next_id })
    }

    /// Removes everybody who may use the answer to `tried`.
    pub fn take_all(&mut self, tried: &Try) -> Vec<Reply> {
        self.remove(tried.key, |group| 0..group.served_by(tried))
    }

    /// Removes the one of them who has waited longest.
    pub fn take_oldest(&mut self, tried: &Try) -> Option<Reply> {
        self.remove(tried.key, |group| 0..group.served_by(tried).min(1)).pop()
    }

    /// `tried` found the key held. Removes those whose last try it was, and parks those whose first
    /// it was while there is room.
    pub fn keep_waiting(&mut self, tried: &Try) -> TurnedAway {
        let out_of_time = self.remove(tried.key, |group| 0..group.out_of_time(tried));
        let Some(group) = self.groups.get_mut(&tried.key) else { return TurnedAway::default() };
        let first_new = group.parked();
        let served = group.served_by(tried);
        let admitted = (served - first_new).min(self.max_parked - self.parked);
        group
            .waiters
            .range_mut(first_new..first_new + admitted)
            .for_each(|waiter| waiter.parked = true);
        self.parked += admitted;
        TurnedAway {
            out_of_time,
            out_of_room: self.remove(tried.key, |_| first_new + admitted..served),
        }
    }

    /// Removes those whose first or last try `tried` was. To the others it was only a poll.
    pub fn take_dependent(&mut self, tried: &Try) -> Vec<Reply> {
        let mut replies = self.remove(tried.key, |group| 0..group.out_of_time(tried));
        replies.extend(self.remove(tried.key, |group| group.parked()..group.served_by(tried)));
        replies
    }

    /// Removes a group whose loop was cut short.
    pub fn abandon(&mut self, key: GroupKey) -> Vec<Reply> {
        let replies = self.remove(key, |group| 0..group.waiters.len());
        self.groups.remove(&key);
        replies
    }

    fn remove(
        &mut self,
        key: GroupKey,
        which: impl FnOnce(&Group) -> std::ops::Range<usize>,
    ) -> Vec<Reply> {
        let Some(group) = self.groups.get_mut(&key) else { return Vec::new() };
        let range = which(group);
        self.present -= range.len();
        let unpark = |waiter: Waiter| {
            self.parked -= usize::from(waiter.parked);
            waiter.reply
        };
        group.waiters.drain(range).map(unpark).collect()
    }
}

impl Group {
    fn wake(&mut self) {
        self.woken = true;
        self.changed.notify_one();
    }

    /// How many waiters, from the front, are past their first try.
    fn parked(&self) -> usize {
        self.waiters.partition_point(|waiter| waiter.parked)
    }

    /// How many waiters, from the front, have `tried` as their last try.
    fn out_of_time(&self, tried: &Try) -> usize {
        self.waiters
            .partition_point(|waiter| waiter.id < tried.horizon && waiter.deadline <= tried.sent)
    }

    /// How many waiters, from the front, were there when `tried` was sent.
    fn served_by(&self, tried: &Try) -> usize {
        self.waiters.partition_point(|waiter| waiter.id < tried.horizon)
    }
}
