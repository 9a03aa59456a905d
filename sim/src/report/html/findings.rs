//! The findings on the front page, each with the smallest run that shows it.

use maud::{Markup, html};

use super::run::{explanation, pointers};
use super::{badge, link, prose};
use crate::report::Report;
use crate::report::findings::{Example, Finding};
use crate::report::results::Listed;
use crate::report::story::Story;
use crate::report::text::{counted, number};
use crate::report::timeline::{self, Focus};

const MAX_EXAMPLES: usize = 60;

impl Report {
    pub(super) fn findings_section(&self, listed: &[Listed]) -> Option<Markup> {
        let (findings, of_the_whole) = (self.findings(listed), self.failures_of_the_whole(listed));
        (!findings.is_empty() || !of_the_whole.is_empty()).then(|| {
            html! {
                @if findings.len() > 1 {
                    p.lede { "Each run is counted once, under the first thing that went wrong in it." }
                    ol.contents { @for (it, place) in findings.iter().zip(1..) {
                        li { a href={ "#finding-" (place) } { (prose(&it.seen())) } " " span.muted { (counted(it.runs, "run")) } }
                    } }
                }
                @for (it, place) in findings.iter().zip(1..) { (finding(it, place)) }
                @for (rank, (line, twins)) in of_the_whole.iter().enumerate() {
                    article.card {
                        p.message.fail { (prose(line)) }
                        @for it in twins { (twin(it, rank == 0)) }
                    }
                }
            }
        })
    }
}

fn finding(finding: &Finding, place: usize) -> Markup {
    let best = finding.examples.first();
    let is_best = |it: &Example| best.is_some_and(|best| std::ptr::eq(best.listed, it.listed));
    let others = finding.examples.iter().filter(|it| !is_best(it) && !it.listed.entry.is_shrunk);
    let others = Vec::from_iter(others);
    let shrunk = finding.examples.iter().filter_map(|example| example.listed.shrunk_run.as_deref());
    let shrunk =
        Vec::from_iter(shrunk.filter(|it| best.is_none_or(|best| best.listed.stem != it.stem)));
    html! {
        article.card id={ "finding-" (place) } {
            p { (badge(finding.verdict())) " " strong { (finding.rule) } }
            h3.seen { (prose(&finding.seen())) }
            p.usual { (prose(&finding.explanation())) }
            p.muted { (finding.extent()) @if finding.cause.is_some() { " The rule: " (prose(finding.rule.about())) } }
            @if let Some(&Example { listed, violation }) = best {
                h4 { @if finding.examples.len() > 1 { "The smallest run that shows it" } @else { "The run that shows it" } }
                p { (link(listed)) ". " span.muted { (prose(&listed.entry.about)) } }
                (explanation(listed, violation, listed.entry.history().map(Story::new).as_ref()))
                (pointers(listed, ""))
            }
            @if !shrunk.is_empty() {
                h4 { "Shrunk from generated scenarios" }
                ul.shrunk { @for it in shrunk { li { (link(it)) (pointers(it, "")) } } }
            }
            @if !others.is_empty() {
                details {
                    summary {
                        @if others.len() > MAX_EXAMPLES { "Show " (number(MAX_EXAMPLES as u64)) " of the other runs" }
                        @else { "Show " (counted(others.len() as u64, "other run")) }
                        " that showed it"
                    }
                    table.stacks { @for example in others.iter().take(MAX_EXAMPLES) {
                        tr { td { (link(example.listed)) } td { strong { (example.violation.rule) } " " (prose(&example.violation.message)) } }
                    } }
                }
            }
        }
    }
}

fn twin(listed: &Listed, is_drawn: bool) -> Markup {
    let story = listed.entry.history().filter(|_| is_drawn).map(Story::new);
    html! {
        p { (link(listed)) }
        @if let Some(story) = &story { (timeline::figure(story, &Focus::of(story, listed.entry))) }
    }
}
