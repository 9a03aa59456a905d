//! What was checked and what was not, and the timing failures that were not reproduced.

use maud::{Markup, html};

use super::run::{explanation, pointers};
use super::{prose, table};
use crate::report::Report;
use crate::report::checks::{CHECK_COLUMNS, CheckCounts};
use crate::report::results::Listed;
use crate::report::suspects::NOT_REPRODUCED;
use crate::report::text::plain;
use crate::report::untested::abridged;

const LEDE: &str = "A check is a moment at which a rule could have been broken. It is waived if \
    something that the harness did, such as a fault, would have excused that.";

impl Report {
    pub(super) fn untested_section(&self) -> Option<Markup> {
        let ((untested, rest), partly) = (abridged(self.untested()), self.partly_tested());
        let has_untested = !untested.is_empty() || rest.is_some();
        (has_untested || !partly.is_empty()).then(|| {
            html! {
                @if has_untested {
                    p.lede { "No run made a check of these promises, so the verdict says nothing about them." }
                    div.card {
                        @if !untested.is_empty() {
                            table.untested {
                                thead { tr { th scope="col" { "promise" } th scope="col" { "why it was not tested" } } }
                                @for it in &untested {
                                    tr {
                                        th scope="row" { strong { (it.rule) } br; (prose(it.rule.about())) }
                                        td { @for reason in it.reasons() { div { (prose(&reason)) } } }
                                    }
                                }
                            }
                        }
                        @if let Some(line) = &rest { p { (line) } }
                    }
                }
                @if !partly.is_empty() {
                    p.lede { "These rules were checked, but the subject's profile or traffic ruled out some of their scenarios." }
                    div.card { @for group in &partly { p { (prose(&group.line())) } } }
                }
            }
        })
    }

    pub(super) fn checks_section(&self) -> Markup {
        html! {
            @if let Some(line) = self.unrecorded_checks_line() { p { (line) } }
            @if let Some(counts) = self.checks() { (checks(&counts)) }
        }
    }

    pub(super) fn suspects_section(&self) -> Option<Markup> {
        let suspects = self.suspects.listed();
        (!suspects.is_empty()).then(|| {
            html! {
                p.lede { (NOT_REPRODUCED) }
                @for it in &suspects {
                    article.card {
                        h3 { (suspect_link(it, "")) }
                        @if let Some(violation) = it.entry.chief() { (explanation(it, violation, None)) }
                        (pointers(it, ""))
                    }
                }
            }
        })
    }
}

/// `root` leads from the page to the report's folder.
pub(super) fn suspect_link(suspect: &Listed, root: &str) -> Markup {
    let line = plain(&suspect.suspect_line());
    html! { @if let Some(page) = suspect.timeline_file() { a href={ (root) (page) } { (line) } } @else { (line) } }
}

pub(super) fn checks(counts: &CheckCounts) -> Markup {
    html! { p.lede { (LEDE) } div.card.checks { (table(CHECK_COLUMNS, counts.rows())) } }
}
