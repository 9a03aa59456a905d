//! A run as a picture: a lane for each request, fault and troubled server, with the violation pinned.
//!
//! `focus` picks the requests, `lanes` says what each lane holds, `scale` turns times into places
//! and `draw` makes the shapes. However long the history, a picture has a bounded number of each.

mod draw;
mod focus;
mod lanes;
mod scale;

pub(super) use focus::Focus;
use maud::{Markup, html};

use self::draw::{NARROW, WIDE};
use super::results::chief;
use super::story::Story;
use super::svg::Picture;
use super::text::{MAX_SENTENCE, clip, plain, wrap};
use crate::history::History;
use crate::judge::Judgement;

const LINE_CHARS: usize = 140;

/// The timeline of a run as an SVG file that stands alone, in light and dark.
pub fn timeline_svg(history: &History, judgement: &Judgement) -> String {
    let (story, setup) = (Story::new(history), &history.setup);
    let violation = chief(&judgement.violations);
    let sentence = match violation {
        Some(violation) => format!("Breaks {}: {}", violation.rule, violation.message),
        None => setup.about.clone(),
    };
    let title = format!("{} on {}", plain(&clip(&setup.scenario, 80)), setup.pair);
    let heading =
        Picture::heading(&title, &wrap(&plain(&clip(&sentence, MAX_SENTENCE)), LINE_CHARS));
    let steps = violation.map(|violation| story.steps(violation)).unwrap_or_default();
    let focus = Focus::new(&story, violation);
    let timeline = draw::timeline(&story, &focus, &lanes::lanes(&story, &focus), WIDE);
    heading.above(timeline).above(draw::steps(&steps)).standalone()
}

/// The timeline for a page. A page has no script to scroll with, so a narrow screen gets a picture of
/// its own, which has the lanes' names and the failure in view from the start.
pub(super) fn figure(story: &Story, focus: &Focus) -> Markup {
    let lanes = lanes::lanes(story, focus);
    let drawn = |layout| draw::timeline(story, focus, &lanes, layout).fitted(layout.width);
    html! { div.timeline.wide { (drawn(WIDE)) } div.timeline.narrow { (drawn(NARROW)) } }
}
