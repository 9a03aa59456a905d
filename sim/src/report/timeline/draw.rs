//! The shapes of a timeline. Each kind differs in shape or place as well as in colour.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::Focus;
use super::lanes::{Lane, Sign, Stretch};
use super::scale::Scale;
use crate::report::story::Story;
use crate::report::svg::{Picture, WIDTH, label, lowered, path};
use crate::report::text::{clip, counted, moment, plain};

const LEFT: i32 = 205;
const RIGHT: i32 = 815;
const OUTCOME_X: i32 = 840;
const LANE: i32 = 44;
const MIDDLE: i32 = LANE / 2;
const PIN_ROW: i32 = 38;
const PINS_APART: i32 = 23;
const TICKS_APART: i32 = 64;
/// Marks of one kind that fall in the same few pixels are drawn once.
const MARKS_APART: i32 = 3;

pub(super) fn timeline(story: &Story, focus: &Focus, lanes: &[Lane]) -> Picture {
    let pinned = Vec::from_iter(focus.pins.iter().map(|&pin| story.history.events[pin].at));
    let ends = [*focus.window.start(), *focus.window.end()];
    let bars = lanes.iter().flat_map(|lane| &lane.bars).flat_map(|bar| [bar.from, bar.to]);
    let marks = lanes.iter().flat_map(|lane| &lane.marks).map(|mark| mark.at);
    let moments = bars.clone().chain(marks).chain(ends).chain(pinned.iter().copied());
    let scale = Scale::new(moments.collect(), LEFT, RIGHT);
    let ticks = scale.ticks(pinned.iter().rev().copied().chain(ends).chain(bars), TICKS_APART);

    let top = if pinned.is_empty() { 1 } else { PIN_ROW };
    let top_of = |lane: usize| top + LANE * lane as i32;
    let bottom = top_of(lanes.len());
    let points = focus.pins.iter().zip(&pinned).map(|(pin, &at)| {
        let lane = lanes.iter().position(|lane| lane.events.contains(pin));
        (scale.x(at), lane.map_or(bottom, |lane| top_of(lane) + MIDDLE))
    });
    let shapes = html! {
        @for (index, _) in lanes.iter().enumerate().filter(|(_, lane)| lane.is_blamed) {
            rect.blamed y=(top_of(index)) width=(WIDTH) height=(LANE) {}
        }
        @for &(at, x) in &ticks {
            (path("grid", &format!("M{x} {top}V{}", bottom + 5)))
            (label("small middle", x, bottom + 17, &moment(at)))
        }
        (label("small", 8, bottom + 17, "quiet stretches are shortened"))
        @if focus.left_out > 0 {
            (label("small end", WIDTH, bottom + 17, &format!("{} not shown", counted(focus.left_out as u64, "request"))))
        }
        (pins(&Vec::from_iter(points)))
        @for (index, it) in lanes.iter().enumerate() { (lowered(top_of(index), lane(it, &scale))) }
        (path("rule", &format!("M0 {bottom}H{WIDTH}")))
    };
    let label = format!("Timeline of {}", plain(&story.history.setup.scenario));
    Picture { label, height: bottom + 28, shapes }.above(legend(lanes))
}

fn lane(lane: &Lane, scale: &Scale) -> Markup {
    let mut drawn = BTreeSet::new();
    let marks =
        lane.marks.iter().filter(|mark| drawn.insert((mark.sign, scale.x(mark.at) / MARKS_APART)));
    let mut marks = Vec::from_iter(marks);
    marks.sort_by_key(|mark| mark.sign);
    let bars = BTreeSet::from_iter(
        lane.bars.iter().map(|it| (it.stretch, scale.x(it.from), scale.x(it.to))),
    );
    html! {
        (path("rule", &format!("M0 0H{WIDTH}")))
        (caption(&lane.title, "strong", 8, [25, 31]))
        (caption(&lane.outcome, "", OUTCOME_X, [24, 28]))
        @for (stretch, from, to) in bars { (bar(stretch, from, to)) }
        @for mark in marks { (sign(mark.sign, scale.x(mark.at), &mark.tip)) }
    }
}

fn caption([first, second]: &[String; 2], class: &str, x: i32, room: [usize; 2]) -> Markup {
    html! {
        (label(class, x, MIDDLE - 2, &clip(first, room[0])))
        (label("small", x, MIDDLE + 13, &clip(second, room[1])))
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
fn pins(points: &[(i32, i32)]) -> Markup {
    let mut by_place = Vec::from_iter(points.iter().zip(1..));
    by_place.sort_by_key(|&(&(x, _), number)| (x, number));
    let mut free = i32::MIN;
    let heads = by_place.into_iter().map(|(&(x, y), number)| {
        let head = x.max(free);
        free = head + PINS_APART;
        let line = format!("M{head} 20L{x} {}V{y}", PIN_ROW - 4);
        pin(number, number == points.len(), head, html! { path d=(line) {} })
    });
    html! { @for head in heads { (head) } }
}

fn pin(number: usize, is_last: bool, x: i32, line: Markup) -> Markup {
    html! { g.pin.last[is_last] { (line) circle cx=(x) cy="11" r="10" {} text x=(x) y="15" { (number) } } }
}

/// Explains the shapes that the lanes use, and no others.
fn legend(lanes: &[Lane]) -> Picture {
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
            Sign::Announce => ("announcement", -11),
            Sign::Wake => ("wake", -11),
            Sign::Forged => ("forged wake", -11),
            Sign::LeaseEnd => ("lease ends", 12),
            Sign::Hit => ("fault hits", 0),
            Sign::Notice => ("error or crash", 0),
        };
        Some((name, lowered(-lift, sign(it, 11, ""))))
    });
    let (mut x, mut y, mut items) = (8, -8, Vec::new());
    for (name, shape) in stretches.chain(signs) {
        let width = 44 + 6 * name.len() as i32;
        if x + width > WIDTH {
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
pub(super) fn steps(quoted: &[(String, String)]) -> Picture {
    let shapes = html! {
        @for ((at, what), number) in quoted.iter().zip(1..) {
            (lowered(25 * number as i32 - 13, html! {
                (pin(number, number == quoted.len(), 18, html! {}))
                (label("small end", 88, 15, at))
                (label("", 102, 15, &clip(what, 130)))
            }))
        }
    };
    let height = if quoted.is_empty() { 0 } else { 25 * quoted.len() as i32 + 10 };
    Picture { label: String::new(), height, shapes }
}
