//! The numbered steps, and the subject's statements with their replies.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::prose;
use crate::judge::Violation;
use crate::report::statements::Said;
use crate::report::story::Story;
use crate::report::text::{clip, counted, moment};
use crate::report::timeline::Focus;

const MAX_STATEMENTS: usize = 80;
/// SQL that is longer than this is cut in a step, and shown whole beneath it.
const SHORT_SQL: usize = 160;

pub(super) fn steps(story: &Story, violation: &Violation) -> Markup {
    let mut spelt_out = BTreeSet::new();
    html! {
        ol.steps { @for step in story.steps(violation) {
            li.suspect[step.is_suspect] {
                span.muted { (step.at) }
                div {
                    @if let Some(said) = story.said(step.event) {
                        (prose(&story.speaker(step.event)))
                        @if step.is_suspect { " " span.tag { "look here first" } }
                        (statement(&said, step.is_suspect && spelt_out.insert(said.source.clone())))
                    } @else {
                        (prose(&step.text))
                        @if step.is_suspect { " " span.tag { "look here first" } }
                    }
                }
            }
        } }
    }
}

/// With `is_open`, the whole of its SQL or script is in view.
fn statement(said: &Said, is_open: bool) -> Markup {
    let is_cut =
        !is_open && said.line.len() > SHORT_SQL && !said.is_script && said.source.is_some();
    html! {
        pre.statement {
            @if is_cut { (clip(&said.line, SHORT_SQL)) }
            @else if is_open && !said.is_script { (said.source.as_ref().unwrap_or(&said.line)) }
            @else { (said.line) }
            @if let Some(parameters) = &said.parameters { "\n" span.muted { "with " } (parameters) }
            "\n" span.muted { "→ " } (said.reply)
        }
        @if let Some(source) = said.source.as_ref().filter(|_| is_cut || said.is_script) {
            details.source open[is_open] {
                summary { @if said.is_script { "The script" } @else { "The whole statement" } }
                pre { (source) }
            }
        }
    }
}

/// What the servers said about the keys in view. Of a long run, the part around the violation.
pub(super) fn statements(story: &Story, focus: &Focus) -> Markup {
    let events = &story.history.events;
    let all = story.history.transcript.statements.keys().copied();
    let is_shown = |&it: &usize| focus.pins.contains(&it) || focus.concerns(story, &events[it]);
    let relevant = Vec::from_iter(all.filter(is_shown));
    let wrong = focus.pins.last().map_or(0, |&pin| relevant.partition_point(|&it| it <= pin));
    let first = wrong.saturating_sub(MAX_STATEMENTS * 3 / 4);
    let shown = &relevant[first..relevant.len().min(first + MAX_STATEMENTS)];
    let mut seen = BTreeSet::new();
    html! {
        @if !shown.is_empty() {
            h2 { "Statements and replies" }
            p.lede {
                "What the servers sent to their databases: " (counted(shown.len() as u64, "statement"))
                " of the " (story.history.transcript.statements.len()) " in the history. Long values are cut."
            }
            div.card { ol.statements { @for &event in shown {
                @if let Some(mut said) = story.said(event) {
                    @let _ = said.source.take_if(|source| said.is_script && !seen.insert(source.clone()));
                    li.quoted[focus.pins.contains(&event)] {
                        span.muted { (moment(events[event].at)) }
                        div { (prose(&story.speaker(event))) (statement(&said, false)) }
                    }
                }
            } } }
        }
    }
}
