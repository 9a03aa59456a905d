//! The matrix of scenarios by store and notifier. Each cell leads to its run.

use maud::{Markup, html};

use super::prose;
use crate::report::Report;
use crate::report::results::Listed;
use crate::report::tables::{Row, cell_text, generated_text, matrix_rows};
use crate::report::text::plain;
use crate::terms::Pair;

pub(super) fn matrix(report: &Report, listed: &[Listed]) -> Markup {
    let pairs = Vec::from_iter(report.tallies.pairs().map(|(pair, _)| pair));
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
                    @for it in theme { (row(it, &pairs)) }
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

fn row(row: &Row, pairs: &[Pair]) -> Markup {
    html! {
        tr {
            th scope="row" { (plain(row.name)) small { (prose(row.about)) } }
            @for &pair in pairs { td { @if let Some(run) = row.on(pair) { (cell(run)) } } }
        }
    }
}

fn cell(run: &Listed) -> Markup {
    let entry = run.entry;
    let class = format!("cell {}", entry.verdict);
    let why = entry.chief().map(|chief| &chief.message).or(entry.reason.as_ref());
    let why = why.map(|why| plain(why)).or_else(|| Some(entry.checks.as_ref()?.summary()));
    html! {
        @if let Some(page) = run.timeline_file() { a class=(class) href=(page) title=[why] { (cell_text(run)) } }
        @else { span class=(class) title=[why] { (cell_text(run)) } }
    }
}
