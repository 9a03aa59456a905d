//! The shapes of a timeline. Each kind differs in shape or place as well as in colour.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::Focus;
use super::lanes::{Lane, Sign, Stretch};
use super::scale::Scale;
use crate::report::steps::Step;
use crate::report::story::Story;
use crate::report::svg::{Picture, WIDTH, label, lowered, path};
use crate::report::text::{clip, counted, moment, plain};

/// Where the parts of a timeline go.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub width: i32,
    /// The ends of the time axis.
    left: i32,
    right: i32,
    /// The room for captions above each lane's shapes. With none, they go on either side.
    caption_row: i32,
}

pub(super) const WIDE: Layout = Layout { width: WIDTH, left: 205, right: 815, caption_row: 0 };
pub(super) const NARROW: Layout = Layout { width: 340, left: 26, right: 314, caption_row: 32 };

const LANE: i32 = 44;
const MIDDLE: i32 = LANE / 2;
const PIN_ROW: i32 = 38;
const PINS_APART: i32 = 23;
const TICKS_APART: i32 = 64;
/// Marks of one kind that fall in the same few pixels are drawn once.
const MARKS_APART: i32 = 3;

pub(super) fn timeline(story: &Story, focus: &Focus, lanes: &[Lane], layout: Layout) -> Picture {
    let Layout { width, left, right, caption_row } = layout;
    let pinned = Vec::from_iter(focus.pins.iter().map(|&pin| story.history.events[pin].at));
    let ends = [*focus.window.start(), *focus.window.end()];
    let bars = lanes.iter().flat_map(|lane| &lane.bars).flat_map(|bar| [bar.from, bar.to]);
    let marks = lanes.iter().flat_map(|lane| &lane.marks).map(|mark| mark.at);
    let moments = bars.clone().chain(marks).chain(ends).chain(pinned.iter().copied());
    let scale = Scale::new(moments.collect(), left, right);
    let ticks = scale.ticks(pinned.iter().rev().copied().chain(ends).chain(bars), TICKS_APART);

    let top = if pinned.is_empty() { 1 } else { PIN_ROW };
    let top_of = |lane: usize| top + (LANE + caption_row) * lane as i32;
    let bottom = top_of(lanes.len());
    let footer = bottom + if caption_row == 0 { 17 } else { 33 };
    let points = focus.pins.iter().zip(&pinned).map(|(pin, &at)| {
        let lane = lanes.iter().position(|lane| lane.events.contains(pin));
        (scale.x(at), lane.map_or(bottom, |lane| top_of(lane) + caption_row + MIDDLE))
    });
    let shapes = html! {
        @for (index, _) in lanes.iter().enumerate().filter(|(_, lane)| lane.is_blamed) {
            rect.blamed y=(top_of(index)) width=(width) height=(LANE + caption_row) {}
        }
        @for &(at, x) in &ticks {
            (path("grid", &format!("M{x} {top}V{}", bottom + 5)))
            (label("small middle", x, bottom + 17, &moment(at)))
        }
        (label("small", 8, footer, "quiet stretches are shortened"))
        @if focus.left_out > 0 {
            (label("small end", width, footer, &format!("{} not shown", counted(focus.left_out as u64, "request"))))
        }
        (pins(&Vec::from_iter(points), width))
        @for (index, it) in lanes.iter().enumerate() { (lowered(top_of(index), lane(it, &scale, layout))) }
        (path("rule", &format!("M0 {bottom}H{width}")))
    };
    let label = format!("Timeline of {}", plain(&story.history.setup.scenario));
    Picture { label, height: footer + 11, shapes }.above(legend(lanes, width))
}

fn lane(lane: &Lane, scale: &Scale, layout: Layout) -> Markup {
    let mut drawn = BTreeSet::new();
    let marks =
        lane.marks.iter().filter(|mark| drawn.insert((mark.sign, scale.x(mark.at) / MARKS_APART)));
    let mut marks = Vec::from_iter(marks);
    marks.sort_by_key(|mark| mark.sign);
    let bars = BTreeSet::from_iter(
        lane.bars.iter().map(|it| (it.stretch, scale.x(it.from), scale.x(it.to))),
    );
    let (outcome, room) = match layout.caption_row {
        0 => (("", layout.right + 25), [24, 28]),
        _ => (("end", layout.width - 6), [22, 22]),
    };
    html! {
        (path("rule", &format!("M0 0H{}", layout.width)))
        (caption(&lane.title, ["strong", ""], 8, [if layout.caption_row == 0 { 25 } else { 22 }, 31]))
        (caption(&lane.outcome, [outcome.0; 2], outcome.1, room))
        (lowered(layout.caption_row, html! {
            @for (stretch, from, to) in bars { (bar(stretch, from, to)) }
            @for mark in marks { (sign(mark.sign, scale.x(mark.at), &mark.tip)) }
        }))
    }
}

fn caption([first, second]: &[String; 2], classes: [&str; 2], x: i32, room: [usize; 2]) -> Markup {
    html! {
        (label(classes[0], x, MIDDLE - 2, &clip(first, room[0])))
        (label(format!("small {}", classes[1]).trim_end(), x, MIDDLE + 13, &clip(second, room[1])))
    }
}

fn bar(stretch: Stretch, from: i32, to: i32) -> Markup {
    let (class, top, height) = match stretch {
        Stretch::Open => ("open", -1, 2),
        Stretch::Handler => ("handler", -6, 12),
        Stretch::Lease => ("lease", 10, 3),
        Stretch::Listening => ("listening", -2, 4),
        Stretch::Fault => ("fault", -8, 16),
    };
    html! { rect class=(class) x=(from) y=(MIDDLE + top) width=((to - from).max(3)) height=(height) rx="1.5" {} }
}

fn sign(sign: Sign, x: i32, tip: &str) -> Markup {
    const CIRCLE: &str = "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0";
    const DOWN: &str = "m0-6l-5-9h10z";
    let (class, shape) = match sign {
        Sign::Edge => ("edge", "m0-7v14"),
        Sign::Try => ("try", CIRCLE),
        Sign::FailedTry => ("failed-try", "m-3-3h6v6h-6z"),
        Sign::Announce => ("announce", "m0-16l-5 9h10z"),
        Sign::Wake => ("wake", DOWN),
        Sign::Forged => ("forged", DOWN),
        Sign::LeaseEnd => ("lease-end", "m0 7v10"),
        Sign::Hit => ("hit", "m-4-4l8 8m0-8l-8 8"),
        Sign::Notice => ("notice", "m0-6l6 6-6 6-6-6z"),
    };
    html! { path class=(class) d={ "M" (x) " " (MIDDLE) (shape) } { @if !tip.is_empty() { title { (tip) } } } }
}

/// Numbered heads in a row, moved apart where they would overlap, each with a line to its point.
fn pins(points: &[(i32, i32)], width: i32) -> Markup {
    let mut by_place = Vec::from_iter(points.iter().zip(1..));
    by_place.sort_by_key(|&(&(x, _), number)| (x, number));
    let mut free = i32::MIN;
    let heads = by_place.into_iter().zip((0..points.len() as i32).rev()).map(
        |((&(x, y), number), later)| {
            let head = x.max(free).min(width - PINS_APART / 2 - later * PINS_APART);
            free = head + PINS_APART;
            let line = format!("M{head} 20L{x} {}V{y}", PIN_ROW - 4);
            pin(number, number == points.len(), head, html! { path d=(line) {} })
        },
    );
    html! { @for head in heads { (head) } }
}

fn pin(number: usize, is_last: bool, x: i32, line: Markup) -> Markup {
    html! { g.pin.last[is_last] { (line) circle cx=(x) cy="11" r="10" {} text x=(x) y="15" { (number) } } }
}

/// Explains the shapes that the lanes use, and no others.
fn legend(lanes: &[Lane], room: i32) -> Picture {
    let stretches =
        BTreeSet::from_iter(lanes.iter().flat_map(|lane| &lane.bars).map(|bar| bar.stretch));
    let signs =
        BTreeSet::from_iter(lanes.iter().flat_map(|lane| &lane.marks).map(|mark| mark.sign));
    let stretches = stretches.into_iter().map(|stretch| {
        let (name, lift) = match stretch {
            Stretch::Open => ("request", 0),
            Stretch::Handler => ("handler", 0),
            Stretch::Lease => ("lease", 11),
            Stretch::Listening => ("listening", 0),
            Stretch::Fault => ("fault", 0),
        };
        (name, lowered(-lift, bar(stretch, 0, 16)))
    });
    let signs = signs.into_iter().filter_map(|it| {
        let (name, lift) = match it {
            Sign::Edge => return None,
            Sign::Try => ("store call", 0),
            Sign::FailedTry => ("failed store call", 0),
            Sign::Announce => ("publishes", -11),
            Sign::Wake => ("notified", -11),
            Sign::Forged => ("forged notification", -11),
            Sign::LeaseEnd => ("lease ends", 12),
            Sign::Hit => ("fault hits", 0),
            Sign::Notice => ("error or crash", 0),
        };
        Some((name, lowered(-lift, sign(it, 11, ""))))
    });
    let (mut x, mut y, mut items) = (8, -8, Vec::new());
    for (name, shape) in stretches.chain(signs) {
        let width = 44 + 6 * name.len() as i32;
        if x + width > room {
            (x, y) = (8, y + 22);
        }
        items.push(html! { g transform={ "translate(" (x) " " (y) ")" } { (shape) (label("small", 22, MIDDLE + 4, name)) } });
        x += width;
    }
    Picture {
        label: String::new(),
        height: y + 34,
        shapes: html! { @for item in items { (item) } },
    }
}

/// What the pins stand for, where no page says it.
pub(super) fn steps(quoted: &[Step]) -> Picture {
    let shapes = html! {
        @for (Step { at, text, .. }, number) in quoted.iter().zip(1..) {
            (lowered(25 * number as i32 - 13, html! {
                (pin(number, number == quoted.len(), 18, html! {}))
                (label("small end", 88, 15, at))
                (label("", 102, 15, &clip(text, 130)))
            }))
        }
    };
    let height = if quoted.is_empty() { 0 } else { 25 * quoted.len() as i32 + 10 };
    Picture { label: String::new(), height, shapes }
}
