//! The matrix of scenarios by store and notifier. Each cell leads to its run.

use maud::{Markup, html};

use super::prose;
use super::untested::reason_anchor;
use crate::judge::Verdict;
use crate::report::Report;
use crate::report::results::Listed;
use crate::report::summary::{Reason, reasons};
use crate::report::tables::{Row, cell_text, generated_text, matrix_rows};
use crate::report::text::plain;
use crate::terms::Pair;

pub(super) fn matrix(report: &Report, listed: &[Listed]) -> Markup {
    let pairs = Vec::from_iter(report.tallies.pairs().map(|(pair, _)| pair));
    let ruled_out = reasons(listed, Verdict::NotApplicable);
    let rows = matrix_rows(listed);
    let generated = Vec::from_iter(report.tallies.pairs().map(|(_, tally)| generated_text(tally)));
    let heading = |theme: &str| html! { tr.theme { th scope="rowgroup" colspan=(pairs.len() + 1) { (plain(theme)) } } };
    html! {
        table.matrix {
            thead { tr {
                th scope="col" { "scenario" }
                @for pair in &pairs { th scope="col" { strong { (pair.store) } "+" (pair.notifier) } }
            } }
            @for theme in rows.chunk_by(|a, b| a.theme == b.theme) {
                tbody {
                    @if !theme[0].theme.is_empty() { (heading(theme[0].theme)) }
                    @for it in theme { (row(it, &pairs, &ruled_out)) }
                }
            }
            @if generated.iter().any(Option::is_some) {
                tbody {
                    (heading("sweep"))
                    tr {
                        th scope="row" { "generated scenarios" }
                        @for cell in &generated {
                            td { @if let Some((verdict, text)) = cell { span class={ "cell " (verdict) } { (text) } } }
                        }
                    }
                }
            }
        }
    }
}

fn row(row: &Row, pairs: &[Pair], ruled_out: &[Reason]) -> Markup {
    html! {
        tr {
            th scope="row" { (plain(row.name)) small { (prose(row.about)) } }
            @for &pair in pairs { td { @if let Some(run) = row.on(pair) { (cell(run, ruled_out)) } } }
        }
    }
}

fn cell(run: &Listed, ruled_out: &[Reason]) -> Markup {
    let class = format!("cell {}", run.entry.verdict);
    let reason = run.entry.reason.as_deref().map(plain);
    let place = ruled_out.iter().position(|group| Some(&group.reason) == reason.as_ref());
    let target = run.timeline_file().or(place.map(|place| format!("#{}", reason_anchor(place))));
    html! {
        @if let Some(target) = target { a class=(class) href=(target) { (cell_text(run)) } }
        @else { span class=(class) { (cell_text(run)) } }
    }
}
