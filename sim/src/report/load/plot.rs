//! The plot of one run's loads: answers a second above, and their latency below, on one time axis.

use std::time::Duration;

use maud::{Markup, html};

use super::{Answers, LoadFigures};
use crate::report::histogram::Histogram;
use crate::report::svg::{Picture, WIDTH, label, path};
use crate::report::text::{number, span};

const LEFT: i32 = 64;
const RIGHT: i32 = 870;
const KEY_X: i32 = 884;
/// The top and the bottom of each panel.
const RATES: (i32, i32) = (20, 130);
const LATENCIES: (i32, i32) = (152, 232);
/// The latency axis runs from 1 ms to 10 s.
const DECADES: i32 = 4;
/// In the order of [`Answers::counts`]: the class, and the words.
const KINDS: [(&str, &str); 4] = [
    ("served", "served"),
    ("refused", "refused"),
    ("conflict", "conflict"),
    ("unanswered", "no answer"),
];

type Times = fn(&Answers) -> &Histogram;
const LINES: [(&str, &str, Times, u64); 3] = [
    ("served dashed", "served, p99", |it| &it.served, 99),
    ("served", "served, p50", |it| &it.served, 50),
    ("refused", "refused, p50", |it| &it.refused, 50),
];

impl LoadFigures {
    pub fn plot(&self) -> Picture {
        let bottom = LATENCIES.1;
        let seconds = self.bars.len() as u64 * self.bar_seconds;
        let ticks =
            (0..=seconds).step_by(5 * seconds.div_ceil(60) as usize).map(Duration::from_secs);
        let shapes = html! {
            @for (kind, began, ended) in &self.faults {
                rect.fault x=(self.x(*began)) y=(RATES.0) width=((self.x(*ended) - self.x(*began)).max(1)) height=(bottom - RATES.0) {}
                (label("small", self.x(*began), RATES.0 - 5, kind))
            }
            (self.rates())
            (self.latencies())
            @for tick in ticks { (label("small middle", self.x(tick), bottom + 16, &format!("{} s", tick.as_secs()))) }
        };
        let label =
            "Requests served and refused a second, and their latency, by when they were sent";
        Picture { label: label.to_owned(), height: bottom + 36, shapes }
    }

    fn x(&self, at: Duration) -> i32 {
        let share = at.as_secs_f64() / (self.bars.len() as u64 * self.bar_seconds) as f64;
        LEFT + (share.min(1.0) * f64::from(RIGHT - LEFT)).round() as i32
    }

    /// The left edge of a bar.
    fn edge(&self, bar: usize) -> i32 {
        self.x(Duration::from_secs(bar as u64 * self.bar_seconds))
    }

    fn rates(&self) -> Markup {
        let (top, bottom) = RATES;
        let tallest =
            self.bars.iter().map(|bar| bar.counts().iter().sum()).max().unwrap_or(0_u64).max(1);
        let y = |count: u64| bottom - (count * (bottom - top) as u64).div_ceil(tallest) as i32;
        let layer = |kind: usize| {
            let part = |(index, bar): (usize, &Answers)| {
                let (counts, x) = (bar.counts(), self.edge(index));
                let below: u64 = counts[..kind].iter().sum();
                let width = (self.edge(index + 1) - x - 1).max(1);
                (counts[kind] > 0).then(|| {
                    format!("M{x} {}V{}h{width}V{}z", y(below), y(below + counts[kind]), y(below))
                })
            };
            String::from_iter(self.bars.iter().enumerate().filter_map(part))
        };
        html! {
            (path("rule", &format!("M{LEFT} {bottom}H{RIGHT}")))
            (label("small end", LEFT - 6, top + 8, &format!("{}/s", number(tallest / self.bar_seconds))))
            (label("small end", LEFT - 6, bottom, "0"))
            @for (kind, (class, words)) in KINDS.iter().enumerate() {
                @let y = bottom - 18 * kind as i32;
                (path(&format!("amount {class}"), &format!("{}M{KEY_X} {y}v-10h14v10z", layer(kind))))
                (label("small", KEY_X + 22, y - 1, words))
            }
        }
    }

    fn latencies(&self) -> Markup {
        let (top, bottom) = LATENCIES;
        let y = |latency: Duration| {
            let decades = (latency.as_secs_f64() * 1e3).max(1.0).log10() / f64::from(DECADES);
            bottom - (decades.min(1.0) * f64::from(bottom - top)).round() as i32
        };
        let line = |times: Times, percent| {
            let (mut data, mut verb) = (String::new(), 'M');
            for (index, times) in self.bars.iter().map(times).enumerate() {
                if times.count() > 0 {
                    data += &format!(
                        "{verb}{} {}H{}",
                        self.edge(index),
                        y(times.percentile(percent)),
                        self.edge(index + 1)
                    );
                }
                verb = if times.count() > 0 { 'L' } else { 'M' };
            }
            data
        };
        html! {
            @for latency in (0..=DECADES as u32).map(|power| Duration::from_millis(10_u64.pow(power))) {
                (path("grid", &format!("M{LEFT} {}H{RIGHT}", y(latency))))
                (label("small end", LEFT - 6, y(latency) + 4, &span(latency)))
            }
            @for ((class, words, times, percent), row) in LINES.into_iter().zip(0..) {
                @let y = top + 20 + 18 * row;
                (path(&format!("latency {class}"), &format!("{}M{KEY_X} {y}h14", line(times, percent))))
                (label("small", KEY_X + 22, y + 4, words))
            }
        }
    }
}

const _: () = assert!(KEY_X + 100 <= WIDTH, "the key fits beside the panels");
