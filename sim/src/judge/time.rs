//! Instants and stretches on a history's clock.
//!
//! Every input is clamped to about 200 days, so the rules can add and subtract without overflow.

use std::fmt;
use std::time::Duration;

/// Microseconds: since the run began, or between two instants.
pub(super) type Time = i64;

pub(super) const MILLISECOND: Time = 1_000;
pub(super) const SECOND: Time = 1_000_000;
/// Later than any instant plus any allowance.
pub(super) const NEVER: Time = 1 << 58;

pub(super) fn micros(duration: Duration) -> Time {
    duration.as_micros().min(1 << 44) as Time
}

/// Shows a time in whole milliseconds.
pub(super) struct Ms(pub Time);

impl fmt::Display for Ms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ms", self.0 / MILLISECOND)
    }
}

/// An event's time, and its index in the history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment {
    pub at: Time,
    pub event: usize,
}

/// A stretch of time, both ends included. It is empty if it ends before it begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Span {
    pub from: Time,
    pub to: Time,
}

pub(super) const fn span(from: Time, to: Time) -> Span {
    Span { from, to }
}

pub(super) const fn instant(at: Time) -> Span {
    span(at, at)
}

impl Span {
    pub fn length(self) -> Time {
        self.to - self.from
    }

    pub fn contains(self, time: Time) -> bool {
        self.from <= time && time <= self.to
    }

    pub fn overlap(self, other: Self) -> Option<Self> {
        let both = span(self.from.max(other.from), self.to.min(other.to));
        (both.length() >= 0).then_some(both)
    }

    pub fn meets(self, other: Self) -> bool {
        self.overlap(other).is_some()
    }
}

/// A union of spans, in order.
#[derive(Clone, Debug, Default)]
pub(super) struct Spans(Vec<Span>);

impl Spans {
    pub fn new(mut spans: Vec<Span>) -> Self {
        spans.retain(|span| span.length() >= 0);
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let joins = next.from <= kept.to;
            if joins {
                kept.to = kept.to.max(next.to);
            }
            joins
        });
        Self(spans)
    }

    /// The parts that meet `window`.
    pub fn meeting(&self, window: Span) -> &[Span] {
        let rest = &self.0[self.0.partition_point(|span| span.to < window.from)..];
        &rest[..rest.partition_point(|span| span.meets(window))]
    }
}

/// Items that each cover a span, arranged to find those that meet a window.
#[derive(Clone, Debug)]
pub(super) struct Timeline<T> {
    /// By start, each with the furthest that it or any earlier one reaches.
    entries: Vec<(Span, Time, T)>,
}

impl<T: Copy> Timeline<T> {
    pub fn new(items: impl Iterator<Item = (Span, T)>) -> Self {
        let mut entries: Vec<_> = items.map(|(span, item)| (span, span.to, item)).collect();
        entries.sort_by_key(|(span, ..)| span.from);
        let mut reach = Time::MIN;
        for entry in &mut entries {
            reach = reach.max(entry.1);
            entry.1 = reach;
        }
        Self { entries }
    }

    /// The items that meet `window`, by their start.
    pub fn meeting(&self, window: Span) -> impl Iterator<Item = T> {
        let first = self.entries.partition_point(|&(_, reach, _)| reach < window.from);
        let begun =
            self.entries[first..].iter().take_while(move |(span, ..)| span.from <= window.to);
        begun.filter(move |(span, ..)| span.meets(window)).map(|&(.., item)| item)
    }
}

/// The part of `items`, which are in order of `time`, that lies in `window`.
pub(super) fn within<T>(items: &[T], window: Span, time: impl Fn(&T) -> Time) -> &[T] {
    let rest = &items[items.partition_point(|item| time(item) < window.from)..];
    &rest[..rest.partition_point(|item| time(item) <= window.to)]
}

/// Counts things that happen over time.
#[derive(Clone, Debug, Default)]
pub(super) struct Tally(Vec<(Time, i64)>);

impl Tally {
    /// Times must not decrease.
    pub fn add(&mut self, at: Time, count: u32) {
        self.0.push((at, self.0.last().map_or(0, |&(_, total)| total) + i64::from(count)));
    }

    pub fn during(&self, window: Span) -> i64 {
        (self.until(window.to) - self.until(window.from - 1)).max(0)
    }

    pub fn until(&self, time: Time) -> i64 {
        let counted = &self.0[..self.0.partition_point(|&(at, _)| at <= time)];
        counted.last().map_or(0, |&(_, total)| total)
    }
}
