//! Where progress and results go.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Error, print, print_json};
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
        report::check_folder(self.folder())?;
        ["", "runs", "shrunk"].iter().try_for_each(|part| check_writable(&self.folder().join(part)))
    }

    /// Delivers what ran before `ended` cut it short, and passes on the cause.
    pub fn deliver_what_ran(
        &self,
        report: &mut Report,
        ended: Result<(), Error>,
    ) -> Result<ExitCode, Error> {
        let Err(error) = ended else { return self.deliver(report) };
        let cause = error.to_string();
        report.doubt(format!("The run ended early: {}", cause.lines().next().unwrap_or_default()));
        match self.deliver(report) {
            Ok(_) => Err(error),
            Err(unsaved) => {
                Err(format!("{error}\nThe report could not be saved: {unsaved}").into())
            }
        }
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
        match self.json {
            true => print_json(&report.json_in(saved_in))?,
            false => print(report.terminal(saved_in, wants_colour()))?,
        }
        let contents = || (report.github_annotations(saved_in), report.github_summary(saved_in));
        super::github::publish(self.json, contents)?;
        Ok(exit_status(report.verdict()))
    }
}

pub fn exit_status(verdict: Verdict) -> ExitCode {
    ExitCode::from(match verdict {
        Verdict::Pass | Verdict::Known => 0,
        Verdict::Fail => 1,
        Verdict::Inconclusive | Verdict::NotApplicable => 3,
    })
}

/// Tries a write in `folder`, or where it would be made. It leaves nothing behind.
pub fn check_writable(folder: &Path) -> Result<(), Error> {
    let probe = || {
        let folder = std::path::absolute(folder)?;
        let nearest =
            folder.ancestors().find(|it| it.symlink_metadata().is_ok()).unwrap_or(&folder);
        tempfile::tempfile_in(nearest)?.write_all(b"probe")
    };
    let folder = folder.components().as_path().display();
    probe().map_err(|error| format!("{folder}: the report cannot be written there: {error}").into())
}

pub fn wants_colour() -> bool {
    std::io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}
