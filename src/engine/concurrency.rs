//! How many calls the store should have at once, learnt from how long its replies take.
//!
//! A distant store needs many calls in flight. One that is saturated only queues them, where an
//! ending cannot overtake a claim. The two differ in whether more calls make replies slower.

use std::time::Duration;

/// The limit stays at or above this, and so few calls are taken not to delay each other.
const FLOOR: usize = 16;

/// The limit at first, and what it returns to while replies are prompt.
const INITIAL: usize = 128;

/// What a call showed of the store's load.
#[derive(Clone, Copy)]
pub(super) enum Sample {
    Replied(Duration),
    TimedOut,
}

pub(super) struct ConcurrencyLimit {
    limit: usize,
    ceiling: usize,
    /// How long a reply takes when it queues behind nothing.
    round_trip: Duration,
    last_latency: Duration,
    /// How much queueing in the store is put up with.
    tolerance: Duration,
    skips_next_cut: bool,
}

impl ConcurrencyLimit {
    pub fn new(ceiling: usize, tolerance: Duration) -> Self {
        let limit = INITIAL.min(ceiling);
        Self {
            limit,
            ceiling,
            round_trip: Duration::ZERO,
            last_latency: Duration::ZERO,
            tolerance,
            skips_next_cut: false,
        }
    }

    pub fn get(&self) -> usize {
        self.limit
    }

    pub fn round_trip(&self) -> Duration {
        self.round_trip
    }

    /// The least time that a queued call must have left. One that is sent with less is likely to
    /// time out, which costs its connection and slows the calls after it.
    pub fn time_needed(&self) -> Duration {
        let lately = (self.last_latency * 3 / 2).max(self.round_trip * 2);
        // Capped, because the last replies may only have sat out a pause.
        lately.clamp(self.tolerance, self.tolerance * 4)
    }

    /// Takes a call's sample, and the calls that were in flight when it was sent and are now.
    pub fn learn(&mut self, sample: Sample, in_flight_then: usize, in_flight: usize) {
        match sample {
            Sample::Replied(latency) => self.replied(latency, in_flight_then, in_flight),
            Sample::TimedOut => self.cut(in_flight, 1),
        }
    }

    /// Each prompt reply adds one and each slow one takes off a half, so the limit doubles or
    /// halves in a round trip.
    fn replied(&mut self, latency: Duration, in_flight_then: usize, in_flight: usize) {
        self.last_latency = latency;
        if latency < self.round_trip {
            self.round_trip = latency;
        } else if in_flight_then <= FLOOR {
            // Under load a slow reply says nothing of distance. A store that has moved away drives
            // the limit down to the floor, is measured there, and the limit grows again.
            self.round_trip += (latency - self.round_trip) / 8;
        }
        // A store that is slow enough makes even the floor queue, which would pass for distance. So
        // beyond some latency none is believed.
        let slow = (self.round_trip * 3 / 2 + self.tolerance).min(self.tolerance * 3);
        if latency > slow {
            self.cut(in_flight, usize::from(!self.skips_next_cut));
            self.skips_next_cut = !self.skips_next_cut;
        } else if latency <= self.tolerance * 2 && self.limit < INITIAL.max(in_flight_then * 2) {
            self.limit = (self.limit + 1).min(self.ceiling);
        }
    }

    /// Counts from the calls in flight, since a limit far above them holds nothing back.
    fn cut(&mut self, in_flight: usize, by: usize) {
        self.limit = self.limit.min(in_flight).saturating_sub(by).max(FLOOR).min(self.ceiling);
    }
}
