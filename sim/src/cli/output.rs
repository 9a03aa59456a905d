//! Where progress and results go.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Error, print};
use crate::judge::Verdict;
use crate::report::{self, Report};

const DEFAULT_FOLDER: &str = "reports/latest";

#[derive(clap::Args)]
pub struct Output {
    /// Where the reports go [default: reports/latest]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print one JSON object, and nothing else
    #[arg(long)]
    pub json: bool,
}

impl Output {
    pub fn folder(&self) -> &Path {
        self.out.as_deref().unwrap_or(Path::new(DEFAULT_FOLDER))
    }

    /// Fails before a long run, not after it, if the report would have nowhere to go.
    pub fn prepare(&self) -> Result<(), Error> {
        Ok(report::check_folder(self.folder())?)
    }

    /// A bar on standard error, if that is a terminal. With a `total` of 0 it only counts.
    pub fn progress(&self, total: u64) -> ProgressBar {
        let template = if total == 0 {
            "{elapsed} {human_pos} {msg}"
        } else {
            "{elapsed} {bar:32} {human_pos}/{human_len} {msg}"
        };
        let style = ProgressStyle::with_template(template).expect("the template is well formed");
        ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear)
    }

    /// Saves and prints the report, and gives the exit status that its verdict calls for.
    pub fn deliver(&self, report: &Report) -> Result<ExitCode, Error> {
        // What took long to find is printed even if it cannot be saved.
        let saved = report.save(self.folder());
        let status = self.show(report, saved.is_ok().then(|| self.folder()))?;
        Ok(saved.map(|()| status)?)
    }

    pub fn show(&self, report: &Report, saved_in: Option<&Path>) -> Result<ExitCode, Error> {
        print(match self.json {
            true => format!("{}\n", report.json()),
            false => report.terminal(saved_in, wants_colour()),
        })?;
        Ok(ExitCode::from(match report.verdict() {
            Verdict::Pass | Verdict::Known | Verdict::NotApplicable => 0,
            Verdict::Fail => 1,
            Verdict::Inconclusive => 3,
        }))
    }
}

pub fn wants_colour() -> bool {
    std::io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}
