//! `idemlab check` and `idemlab merge`, which work on what earlier runs saved.

use std::path::PathBuf;
use std::process::ExitCode;

use super::{Error, Output, shell_words};
use crate::history::History;
use crate::judge::judge;
use crate::report::{Report, Run, timeline_svg};

/// Judge a saved history again
#[derive(clap::Args)]
#[command(after_help = "It writes a report only where --out says.")]
pub struct CheckArgs {
    /// A .jsonl file from a report's folder
    history: PathBuf,
    /// Also draw the run's timeline in this .svg file
    #[arg(long, value_name = "FILE", value_parser = svg_file)]
    timeline: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

/// So that arguments in the wrong order cannot overwrite a history.
fn svg_file(text: &str) -> Result<PathBuf, &'static str> {
    text.ends_with(".svg").then(|| text.into()).ok_or("its name must end in .svg")
}

pub fn check(CheckArgs { history: path, timeline, output }: CheckArgs) -> Result<ExitCode, Error> {
    let history = History::load(&path)?;
    let judgement = judge(&history);
    if let Some(file) = timeline {
        std::fs::write(&file, timeline_svg(&history, &judgement))
            .map_err(|error| format!("{}: {error}", file.display()))?;
    }
    let mut report = Report::new("check");
    report.add(Run::new(
        history,
        judgement,
        shell_words(["idemlab", "check", &path.to_string_lossy()]),
    ));
    // Saving in the default folder would replace the very report that the history came from.
    match output.out {
        Some(_) => output.deliver(&report),
        None => output.show(&report, None),
    }
}

/// Make one report from the folders of several shards
#[derive(clap::Args)]
#[command(after_help = "Example:\n  idemlab merge shard-1 shard-2 --out all")]
pub struct MergeArgs {
    /// What each shard had as --out
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

pub fn merge(MergeArgs { folders, output }: MergeArgs) -> Result<ExitCode, Error> {
    output.prepare()?;
    let mut all = Report::default();
    let mut seen = std::collections::BTreeSet::new();
    for folder in &folders {
        let report = Report::load(folder)?;
        if !seen.insert(folder.canonicalize()?) {
            return Err(format!(
                "{} is named twice, and its runs would count twice",
                folder.display()
            )
            .into());
        }
        if let Some(shard) = report.common_shard(&all) {
            let folder = folder.display();
            return Err(format!("{folder} has shard {shard} again, which would count twice").into());
        }
        all.merge(report);
    }
    all.require_all_shards();
    output.deliver(&all)
}
