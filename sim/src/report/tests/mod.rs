//! Tests of reports, through their public face.

mod files;
mod sample;
mod sums;
mod telling;

use super::{Report, Run};

fn report_of(runs: impl IntoIterator<Item = Run>) -> Report {
    let mut report = Report::new("sim");
    runs.into_iter().for_each(|run| report.add(run));
    report
}
