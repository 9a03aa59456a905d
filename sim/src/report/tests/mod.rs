//! Tests of reports, through their public face.

mod checks;
mod files;
mod findings;
pub(crate) mod sample;
mod sums;
mod suspects;
mod telling;

use std::path::Path;

use super::{Report, Run};

fn report_of(runs: impl IntoIterator<Item = Run>) -> Report {
    let mut report = Report::new("sim");
    runs.into_iter().for_each(|run| report.add(run));
    report
}

fn assert_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        rest = rest
            .split_once(part)
            .unwrap_or_else(|| panic!("no {part:?} in its place in\n{text}"))
            .1;
    }
}

/// The terminal, Markdown, HTML and JUnit.
fn formats(report: &Report) -> [String; 4] {
    let (listed, terminal) =
        (report.listed_in(Some(Path::new("out"))), report.terminal(Some(Path::new("out")), false));
    [terminal, report.markdown(&listed), report.index_page(&listed), report.junit(&listed)]
}
