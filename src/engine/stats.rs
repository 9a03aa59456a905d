//! Counters and gauges.

use std::sync::atomic::{AtomicU64, Ordering};

use super::Engine;
use crate::lock;

/// What one [`IdempotencyKeys`](crate::IdempotencyKeys) has done so far, and is doing now. The
/// fields are read one after another, so under load they need not add up.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Requests that won their key.
    pub runs: u64,
    /// Requests that got a stored response.
    pub replays: u64,
    /// Requests whose wait ran out.
    pub conflicts: u64,
    /// Requests whose key belongs to another request.
    pub mismatches: u64,
    /// Notifications, and endings in this process, that found a waiter.
    pub wakes: u64,
    /// Claims that were no request's first. One that waiters share counts once.
    pub polls: u64,
    /// Times that the listener came back.
    pub reconnects: u64,
    /// Announcements that overflowed the queue, or whose sending failed.
    pub dropped_announcements: u64,
    /// Attempts that found their key taken over or forgotten.
    pub lost_leases: u64,
    /// Requests that were refused because the store is overloaded.
    pub refusals: u64,
    /// Those of `polls` that were left out because the store is overloaded.
    pub skipped_polls: u64,
    /// Calls of `on_error`.
    pub errors: u64,

    /// Gauge: requests inside `begin`, on their first try or a later one.
    pub waiters: u64,
    /// Gauge: distinct pairs of identity and fingerprint that are being asked about.
    pub watched_keys: u64,
    /// Gauge: attempts that have not ended.
    pub running_attempts: u64,
    /// Gauge: announcements that have not been handed to the notifier.
    pub queued_announcements: u64,
    /// Gauge: calls that the store is working on.
    pub calls_in_flight: u64,
    /// Gauge: calls that are waiting for their turn at the store.
    pub queued_calls: u64,
    /// Gauge: completions and releases that are being tried in the background.
    pub pending_endings: u64,
}

#[derive(Default)]
pub(super) struct Counters {
    pub runs: Count,
    pub replays: Count,
    pub conflicts: Count,
    pub mismatches: Count,
    pub wakes: Count,
    pub polls: Count,
    pub reconnects: Count,
    pub dropped_announcements: Count,
    pub lost_leases: Count,
    pub refusals: Count,
    pub skipped_polls: Count,
    pub errors: Count,
    pub pending_endings: Count,
    pub running_attempts: Count,
}

#[derive(Default)]
pub(super) struct Count(AtomicU64);

impl Count {
    pub fn add(&self, count: usize) {
        self.0.fetch_add(count as u64, Ordering::Relaxed);
    }

    pub fn subtract_one(&self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

impl Engine {
    pub(super) fn stats(&self) -> Stats {
        let counters = &self.counters;
        let (waiters, watched_keys) = lock(&self.waiters).sizes();
        let (calls_in_flight, queued_calls) = lock(&self.admission).sizes();
        Stats {
            runs: counters.runs.get(),
            replays: counters.replays.get(),
            conflicts: counters.conflicts.get(),
            mismatches: counters.mismatches.get(),
            wakes: counters.wakes.get(),
            polls: counters.polls.get(),
            reconnects: counters.reconnects.get(),
            dropped_announcements: counters.dropped_announcements.get(),
            lost_leases: counters.lost_leases.get(),
            refusals: counters.refusals.get(),
            skipped_polls: counters.skipped_polls.get(),
            errors: counters.errors.get(),
            waiters: waiters as u64,
            watched_keys: watched_keys as u64,
            running_attempts: counters.running_attempts.get(),
            queued_announcements: lock(&self.announcements).len() as u64,
            calls_in_flight: calls_in_flight as u64,
            queued_calls: queued_calls as u64,
            pending_endings: counters.pending_endings.get(),
        }
    }
}
