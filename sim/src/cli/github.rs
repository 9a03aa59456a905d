//! Hands a report to GitHub Actions, when that is where the program runs.

use std::env;
use std::fs::OpenOptions;
use std::io::Write;

use super::Error;
use super::console::{print_verbatim, without_command_marks};

/// `contents` gives the annotations and the summary. With `is_json`, standard output is taken, and the
/// runner reads commands from standard error too.
pub fn publish(is_json: bool, contents: impl FnOnce() -> (String, String)) -> Result<(), Error> {
    if env::var_os("GITHUB_ACTIONS").is_none_or(|value| value != "true") {
        return Ok(());
    }
    let (annotations, summary) = contents();
    let annotations = without_command_marks(annotations);
    match is_json {
        true => std::io::stderr().write_all(annotations.as_bytes())?,
        false => print_verbatim(&annotations)?,
    }
    let Some(path) = env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) else {
        return Ok(());
    };
    let file = OpenOptions::new().create(true).append(true).open(&path);
    // The verdict matters more than its summary.
    if let Err(error) = file.and_then(|mut file| file.write_all(summary.as_bytes())) {
        eprintln!("warning: no step summary: {}: {error}", path.display());
    }
    Ok(())
}
