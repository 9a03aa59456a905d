//! Turns times into places along a timeline.
//!
//! A race takes a millisecond and a lease a minute, and one picture has to show both. So the gap
//! between two neighbouring moments gets room by the square root of its length. Order is kept, and
//! of two gaps the longer is never the narrower, but the axis is not linear.

use std::collections::BTreeSet;
use std::time::Duration;

/// A longer gap gets no more room than this one.
const LONGEST_GAP: Duration = Duration::from_secs(5);

/// Every moment that is drawn, in order, with its place.
pub(super) struct Scale(Vec<(Duration, i32)>);

impl Scale {
    pub fn new(moments: BTreeSet<Duration>, left: i32, right: i32) -> Self {
        let mut previous = moments.first().copied().unwrap_or_default();
        let mut total = 0.0;
        let rooms = Vec::from_iter(moments.into_iter().map(|at| {
            total += (at - previous).min(LONGEST_GAP).as_secs_f64().sqrt();
            previous = at;
            (at, total)
        }));
        let pixels = f64::from(right - left) / total.max(1e-6);
        Self(
            rooms
                .into_iter()
                .map(|(at, room)| (at, left + (room * pixels).round() as i32))
                .collect(),
        )
    }

    /// The place of one of the moments.
    pub fn x(&self, at: Duration) -> i32 {
        let index = self.0.partition_point(|&(moment, _)| moment < at);
        self.0[index.min(self.0.len() - 1)].1
    }

    /// Moments to label, at least `apart` from each other. The `wanted` ones get the first pick.
    pub fn ticks(
        &self,
        wanted: impl Iterator<Item = Duration>,
        apart: i32,
    ) -> Vec<(Duration, i32)> {
        let mut ticks: Vec<(Duration, i32)> = Vec::new();
        for (at, x) in wanted.map(|at| (at, self.x(at))).chain(self.0.iter().copied()) {
            if ticks.iter().all(|(_, taken)| (x - taken).abs() >= apart) {
                ticks.push((at, x));
            }
        }
        ticks
    }
}
