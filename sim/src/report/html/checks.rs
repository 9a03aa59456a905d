//! What was checked, and the timing failures that were not reproduced.

use maud::{Markup, html};

use super::run::{explanation, pointers};
use super::table;
use crate::report::Report;
use crate::report::checks::{CHECK_COLUMNS, CheckCounts};
use crate::report::results::Listed;
use crate::report::suspects::NOT_REPRODUCED;
use crate::report::text::plain;

const LEDE: &str = "A check is a moment at which a rule could have been broken. It is waived if \
    something that the harness did, such as a fault, would have excused that.";

impl Report {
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
