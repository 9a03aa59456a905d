//! All that was not tested: promises, scenarios and pairs, each with what ruled it out.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::prose;
use crate::judge::Verdict;
use crate::report::Report;
use crate::report::results::Listed;
use crate::report::summary::{Reason, reasons};
use crate::report::text::{counted, plain};

impl Report {
    /// A sentence for the top of the page, with a link to the section.
    pub(super) fn untested_pointer(&self, listed: &[Listed]) -> Markup {
        let never_run = listed.chunk_by(|a, b| a.entry.scenario == b.entry.scenario);
        let never_run = never_run.filter(|runs| runs.iter().all(is_ruled_out)).count();
        let parts = [(self.untested().len(), "promise"), (never_run, "scenario")];
        let parts = parts.iter().filter(|(count, _)| *count > 0);
        let parts = Vec::from_iter(parts.map(|&(count, noun)| counted(count as u64, noun)));
        html! { @if !parts.is_empty() { p { a href="#not-tested" { "Not tested: " (parts.join(" and ")) } } } }
    }

    pub(super) fn untested_section(&self, listed: &[Listed]) -> Option<Markup> {
        let (untested, partly) = (self.untested(), self.partly_tested());
        let ruled_out = reasons(listed, Verdict::NotApplicable);
        (!untested.is_empty() || !ruled_out.is_empty()).then(|| {
            html! {
                @if !untested.is_empty() {
                    p.lede { "No run made a check of these promises, so the verdict says nothing about them." }
                    div.card { table.untested.stacks {
                        thead { tr { th scope="col" { "promise" } th scope="col" { "why it was not tested" } } }
                        @for it in &untested {
                            @let own = ruled_out.iter().filter(|group| it.ruled_out.keys().any(|it| plain(it) == group.reason));
                            tr {
                                th scope="row" { strong { (it.rule) } br; (prose(it.rule.about())) }
                                td data-label="why it was not tested" {
                                    @for reason in it.reasons() { div { (prose(&reason)) } }
                                    @for group in own { (profile_lines(group)) }
                                }
                            }
                        }
                    } }
                }
                @if !partly.is_empty() {
                    p.lede { "These rules were checked, but the subject's profile or traffic ruled out some of their scenarios." }
                    div.card { @for group in &partly { p { (prose(&group.line())) } } }
                }
                @if !ruled_out.is_empty() {
                    p.lede { "These scenarios did not apply. One that is followed by pairs did apply on the others." }
                    div.card { table.untested.stacks {
                        thead { tr { th scope="col" { "reason" } th scope="col" { "scenarios" } } }
                        @for (group, place) in by_importance(&ruled_out) {
                            tr id=(reason_anchor(place)) {
                                th scope="row" { (prose(&group.reason)) (profile_lines(group)) }
                                td data-label="scenarios" { (scenarios(group, listed)) }
                            }
                        }
                    } }
                }
            }
        })
    }
}

/// The id of the row for the reason at this place among [`reasons`].
pub(super) fn reason_anchor(place: usize) -> String {
    format!("reason-{place}")
}

/// What the profile ruled out comes before what is only about another pair.
fn by_importance<'a>(groups: &'a [Reason<'a>]) -> Vec<(&'a Reason<'a>, usize)> {
    let mut groups = Vec::from_iter(groups.iter().zip(0..));
    groups.sort_by_key(|(it, _)| {
        std::cmp::Reverse(it.runs.iter().map(|it| it.entry.ruled_out_by).max())
    });
    groups
}

fn is_ruled_out(run: &Listed) -> bool {
    run.entry.verdict == Verdict::NotApplicable
}

fn profile_lines(group: &Reason) -> Markup {
    html! { @for line in group.profile_lines() { div.muted { "The profile: " (prose(&line)) } } }
}

/// Each scenario of `group`. If it applied on other pairs, the pairs on which it did not follow.
fn scenarios(group: &Reason, listed: &[Listed]) -> Markup {
    let applied = listed.iter().filter(|run| !is_ruled_out(run));
    let applied = BTreeSet::from_iter(applied.map(|run| &run.entry.scenario));
    let each = group.runs.chunk_by(|a, b| a.entry.scenario == b.entry.scenario).map(|runs| {
        let pairs = Vec::from_iter(runs.iter().map(|run| run.entry.pair.to_string()));
        let name = &runs[0].entry.scenario;
        (applied.contains(name).then(|| pairs.join(", ")), plain(name))
    });
    let mut each = Vec::from_iter(each);
    each.sort();
    html! {
        @for alike in each.chunk_by(|a, b| a.0 == b.0) {
            div {
                (Vec::from_iter(alike.iter().map(|(_, name)| name.as_str())).join(", "))
                @if let Some(pairs) = &alike[0].0 { " " span.muted { "(on " (pairs) ")" } }
            }
        }
    }
}
