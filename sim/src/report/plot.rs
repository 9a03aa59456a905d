//! The plot of waiting times: a row for each pair and state of its notifier, on a logarithmic axis.

use std::collections::BTreeMap;
use std::time::Duration;

use maud::{Markup, html};

use super::Report;
use super::histogram::Histogram;
use super::svg::{Picture, WIDTH, label, lowered, path};
use super::tables::CLAIM;
use super::tally::{Tally, add_counts};
use super::text::{counted, number, span};
use crate::judge::NotifierState;
use crate::terms::Pair;

const STATE_X: i32 = 190;
const LEFT: i32 = 270;
const RIGHT: i32 = 770;
const FIGURES: [(&str, i32); 3] = [("p50", 850), ("p99", 920), ("waits", WIDTH)];
const TOP: i32 = 28;
const ROW: i32 = 36;
const BASELINE: i32 = 27;
const BIN: i32 = 10;

/// Whole powers of ten, in microseconds. Anything shorter is drawn at the left edge.
#[derive(Clone, Copy)]
struct Axis {
    from: u32,
    to: u32,
}

impl Axis {
    fn fitting<'a>(waits: impl Iterator<Item = &'a Histogram>) -> Self {
        let lengths = waits.flat_map(Histogram::buckets).map(|(wait, _)| wait.as_micros());
        lengths.fold(Self { from: 3, to: 6 }, |axis, micros| Self {
            from: axis.from.min(micros.max(100).ilog10()),
            to: axis.to.max((micros.max(2) - 1).ilog10() + 1),
        })
    }

    fn x(self, wait: Duration) -> i32 {
        let decades = (wait.as_micros().max(1) as f64).log10() - f64::from(self.from);
        let share = decades.max(0.0) / f64::from(self.to - self.from);
        LEFT + (share * f64::from(RIGHT - LEFT)).round() as i32
    }

    fn draw(self, bottom: i32) -> Markup {
        let ticks =
            (self.from..=self.to).map(|power| Duration::from_micros(10_u64.saturating_pow(power)));
        html! {
            @for tick in ticks {
                (path("grid", &format!("M{} {TOP}V{bottom}", self.x(tick))))
                (label("small middle", self.x(tick), TOP - 9, &span(tick)))
            }
        }
    }
}

impl Report {
    /// `None` if no duplicate waited on another server.
    pub(super) fn plot(&self) -> Option<Picture> {
        let pairs =
            Vec::from_iter(self.tallies.pairs().filter(|(_, tally)| !tally.waits.is_empty()));
        let axis = Axis::fitting(pairs.iter().flat_map(|(_, tally)| tally.waits.values()));
        let (mut groups, mut bottom) = (Vec::new(), TOP);
        for &(pair, tally) in &pairs {
            groups.push(lowered(bottom, group(pair, tally, axis)));
            bottom += ROW * tally.waits.len() as i32 + 8;
        }
        let key = "Bars show how the waits are spread. The dot is the median, and its line ends at the 99th percentile.";
        let shapes = html! {
            (axis.draw(bottom))
            (label("small", 0, TOP - 9, "store+notifier"))
            (label("small", STATE_X, TOP - 9, "notifier"))
            @for (heading, x) in FIGURES { (label("small end", x, TOP - 9, heading)) }
            @for group in &groups { (group) }
            (path("rule", &format!("M0 {bottom}H{WIDTH}")))
            (label("small", 0, bottom + 20, key))
        };
        (!groups.is_empty()).then(|| Picture {
            label: CLAIM.to_owned(),
            height: bottom + 24,
            shapes,
        })
    }

    pub(super) fn plot_svg(&self) -> String {
        match self.plot() {
            Some(plot) => Picture::heading(CLAIM, &[]).above(plot),
            None => Picture::heading(CLAIM, &["No such wait was seen.".to_owned()]),
        }
        .standalone()
    }
}

fn group(pair: Pair, tally: &Tally, axis: Axis) -> Markup {
    let broken = tally.rules_broken() as u64;
    let record = format!("{} broken in {}", counted(broken, "rule"), counted(tally.runs, "run"));
    html! {
        (path("rule", &format!("M0 0H{WIDTH}")))
        (label("strong", 0, 20, &pair.to_string()))
        (label(if broken > 0 { "small wrong" } else { "small" }, 0, 35, &record))
        @for ((&state, waits), index) in tally.waits.iter().zip(0..) {
            (lowered(ROW * index + 2, row(state, waits, axis)))
        }
    }
}

fn row(state: NotifierState, waits: &Histogram, axis: Axis) -> Markup {
    let mut bins = BTreeMap::new();
    add_counts(
        &mut bins,
        waits.buckets().map(|(wait, count)| ((axis.x(wait) + BIN / 2) / BIN * BIN, count)),
    );
    let tallest = bins.values().copied().max().unwrap_or(1);
    let bar = |(x, count): (&i32, &u64)| {
        let height = (count * 20).div_ceil(tallest) + 1;
        format!("M{} {BASELINE}v-{height}h{}v{height}z", x - BIN / 2, BIN - 1)
    };
    let (p50, p99) = (waits.percentile(50), waits.percentile(99));
    let figures = [span(p50), span(p99), number(waits.count())];
    html! {
        g class=(state) {
            (label("state", STATE_X, BASELINE - 3, state.name()))
            (path("share", &String::from_iter(bins.iter().map(bar))))
            (path("reach", &format!("M{} {}H{}m0 -4v8", axis.x(p50), BASELINE + 1, axis.x(p99))))
            circle.median cx=(axis.x(p50)) cy=(BASELINE + 1) r="5" {}
            @for (figure, (_, x)) in figures.iter().zip(FIGURES) { (label("end", x, BASELINE - 3, figure)) }
        }
    }
}
