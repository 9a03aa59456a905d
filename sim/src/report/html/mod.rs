//! The HTML pages: an index, and a page for each run that kept its history.
//!
//! Each page holds all that it shows and has no script. `maud` escapes whatever is spliced in; only
//! the style sheets go in unescaped.

mod checks;
mod findings;
mod index;
mod matrix;
mod run;
mod steps;
mod untested;

use maud::{DOCTYPE, Markup, PreEscaped, html};
pub(super) use run::run_page;

use super::results::Listed;
use super::svg;
use super::text::plain;
use crate::judge::Verdict;

/// On a phone, each row of a wider table becomes a list of headings and values.
const MAX_COLUMNS_ON_A_PHONE: usize = 4;

fn page(title: &str, nav: Markup, main: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (plain(title)) }
                style { (PreEscaped(svg::STYLE)) (PreEscaped(include_str!("../style/page.css"))) }
            }
            body { nav { (nav) } main { (main) } }
        }
    };
    page.into_string() + "\n"
}

fn badge(verdict: Verdict) -> Markup {
    html! { span class={ "badge " (verdict) } { (verdict.name().replace('-', " ")) } }
}

/// A run's name. It leads to its page, or else shows how to get one.
fn link(run: &Listed) -> Markup {
    let name = format!("{} on {}", run.name(), run.entry.pair);
    html! {
        @if let Some(page) = run.timeline_file() { a href=(page) { (name) } }
        @else { (name) @if let Some(rerun) = run.rerun() { br; code { (plain(&rerun)) } } }
    }
}

/// `columns` has each heading, and whether the column holds figures.
fn table<const N: usize>(columns: [(&str, bool); N], rows: Vec<[String; N]>) -> Markup {
    html! {
        table.stacks[N > MAX_COLUMNS_ON_A_PHONE] {
            thead { tr { @for (heading, is_figure) in columns { th.figure[is_figure] scope="col" { (heading) } } } }
            @for row in rows {
                tr { @for (cell, (heading, is_figure)) in row.iter().zip(columns) { td.figure[is_figure] data-label=(heading) { (cell) } } }
            }
        }
    }
}

/// A sentence, with what it has between backticks set as code.
fn prose(text: &str) -> Markup {
    let text = plain(text);
    let is_balanced = text.matches('`').count().is_multiple_of(2);
    html! {
        @if is_balanced {
            @for (index, part) in text.split('`').enumerate() {
                @if index % 2 == 1 { code { (part) } } @else { (part) }
            }
        } @else { (text) }
    }
}
