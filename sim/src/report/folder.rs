//! Saves a report as a folder, and loads it again.
//!
//! The folder holds a list of the files that the report made. The next report removes those and
//! touches nothing else. Shrunk scenarios are not on the list: people run them, edit them and run
//! them again, and each of those runs saves a report of its own.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::html::run_page;
use super::results::{Listed, Results};
use super::story::Story;
use super::{FORMAT, Report};
use crate::history::{History, What};
use crate::judge::Violation;
use crate::source::FileError;

const LIST: &str = "idemlab-files.txt";
const LIST_HEADING: &str = "# idemlab made these files, and its next report here replaces them.";
const STATE: &str = "state.json";
/// Written only if some run applied a load.
const LOADS: &str = "loads.svg";
const FIXED: [&str; 6] =
    [STATE, "report.json", "junit.xml", "index.html", "summary.md", "waits.svg"];

#[derive(Serialize, Deserialize)]
struct State<R> {
    format: u32,
    report: R,
}

/// Says now, before a long run, whether [`Report::save`] would refuse the folder `out`.
pub fn check_folder(out: &Path) -> Result<(), FileError> {
    refuse_foreign(out, &made_earlier(out)?, FIXED)
}

/// Saves a report that is only these names and texts, in place of an earlier one.
pub fn save_files(out: &Path, files: &[(&str, String)]) -> Result<(), FileError> {
    make_room(out, &Vec::from_iter(files.iter().map(|(name, _)| (*name).to_owned())))?;
    files.iter().try_for_each(|(name, text)| write(out, name, text))
}

/// Removes the earlier report, and lists `files` as the next one's.
fn make_room(out: &Path, files: &[String]) -> Result<(), FileError> {
    let earlier = made_earlier(out)?;
    refuse_foreign(out, &earlier, files.iter().map(String::as_str))?;
    for file in earlier.iter().map(|file| out.join(file)) {
        unless(ErrorKind::NotFound, fs::remove_file(&file)).map_err(at(&file))?;
    }
    // The list comes first, so that the next report clears up after a save that was cut short.
    let list = format!("{LIST_HEADING}\n{}\n", files.join("\n"));
    fs::create_dir_all(out).and_then(|()| fs::write(out.join(LIST), list)).map_err(at(out))
}

impl Report {
    /// Writes the report into the folder `out`, in place of an earlier one. If a file that no
    /// report made is in the way, it changes nothing.
    pub fn save(&self, out: &Path) -> Result<(), FileError> {
        let (listed, suspects) = (self.listed_in(Some(out)), self.suspects.listed());
        let shrunk = Vec::from_iter(
            self.shrunk.listed().into_iter().map(|it| Listed { folder: Some(out), ..it }),
        );
        let runs = || listed.iter().chain(&suspects).chain(&shrunk);
        let of_runs = runs().flat_map(|run| [run.history_file(), run.timeline_file()]);
        let loads = Self::load_plots(&listed);
        let of_all = FIXED.into_iter().chain(loads.as_ref().map(|_| LOADS)).map(String::from);
        let files = Vec::from_iter(of_all.chain(of_runs.flatten()));
        make_room(out, &files)?;
        runs().try_for_each(|run| save_run(out, run))?;
        write(out, "report.json", &format!("{:#}\n", self.json_in(Some(out))))?;
        write(out, "junit.xml", &self.junit(&listed))?;
        write(out, "index.html", &self.index_page(&listed))?;
        write(out, "summary.md", &self.markdown(&listed))?;
        write(out, "waits.svg", &self.plot_svg())?;
        loads.map_or(Ok(()), |plots| write(out, LOADS, &plots.standalone()))?;
        let state = State { format: FORMAT, report: self };
        create(&out.join(STATE), |to| Ok(serde_json::to_writer(to, &state)?)).map_err(at(out))
    }

    /// Reads the report that was saved in the folder `dir`.
    pub fn load(dir: &Path) -> Result<Self, FileError> {
        let path = dir.join(STATE);
        let refuse = |problem: String| FileError::new(path.display(), None, problem);
        let bytes = fs::read(&path).map_err(|error| {
            refuse(format!("{error}; is the folder one that idemlab wrote with --out?"))
        })?;
        let damaged = |error| refuse(format!("cut off, or not the state of a report: {error}"));
        let State::<serde::de::IgnoredAny> { format, .. } =
            serde_json::from_slice(&bytes).map_err(damaged)?;
        if format > FORMAT {
            return Err(refuse(format!(
                "this report has format {format}, and this idemlab reads up to {FORMAT}: use a newer idemlab"
            )));
        }
        let State::<Self> { mut report, .. } = serde_json::from_slice(&bytes).map_err(damaged)?;
        load_histories(dir, &mut report.results)?;
        load_histories(dir, &mut report.suspects)?;
        load_histories(dir, &mut report.shrunk)?;
        Ok(report)
    }
}

fn load_histories(dir: &Path, results: &mut Results) -> Result<(), FileError> {
    let files = results.listed().into_iter().map(|run| (run.index, run.history_file()));
    for (index, file) in Vec::from_iter(files) {
        let entry = &mut results.0[index];
        if let (Some(evidence), Some(file)) = (&mut entry.evidence, file) {
            evidence.history = Some(load_history(&dir.join(file), &entry.violations)?);
        }
    }
    Ok(())
}

/// Violations point into their history, and whatever tells of them trusts this check.
fn load_history(path: &Path, violations: &[Violation]) -> Result<History, FileError> {
    let history = History::load(path)?;
    let requests =
        history.events.iter().filter(|event| matches!(event.what, What::Sent { .. })).count();
    let fits = |violation: &Violation| {
        violation
            .events
            .iter()
            .chain(&violation.suspect_calls)
            .all(|&index| index < history.events.len())
            && violation.requests.iter().all(|&request| (request as usize) < requests)
    };
    match violations.iter().all(fits) {
        true => Ok(history),
        false => Err(FileError::new(
            path.display(),
            None,
            "not the history that the report was saved with",
        )),
    }
}

fn save_run(out: &Path, run: &Listed) -> Result<(), FileError> {
    if let (Some(history), Some(file), Some(page)) =
        (run.entry.history(), run.history_file(), run.timeline_file())
    {
        let path = out.join(file);
        create(&path, |to| history.write(to)).map_err(at(&path))?;
        write(out, &page, &run_page(run, &Story::new(history)))?;
    }
    match run.shrunk_file().zip(run.entry.shrunk.as_ref()) {
        Some((file, toml)) if !out.join(&file).is_file() => write(out, &file, toml),
        _ => Ok(()),
    }
}

/// The files on the folder's list. Only a name that a report could have made is believed.
fn made_earlier(out: &Path) -> Result<Vec<String>, FileError> {
    let path = out.join(LIST);
    let list = match fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        Err(error) if error.kind() == ErrorKind::NotADirectory => return Err(at(out)(error)),
        read => read.map_err(at(&path))?,
    };
    if !list.starts_with(LIST_HEADING) {
        return Err(foreign(&path));
    }
    let is_of_a_run = |file: &str| {
        let name = file.strip_prefix("runs/").unwrap_or("");
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.');
        is_plain && (name.ends_with(".jsonl") || name.ends_with(".html"))
    };
    Ok(list
        .lines()
        .filter(|file| FIXED.contains(file) || *file == LOADS || is_of_a_run(file))
        .map(String::from)
        .collect())
}

fn refuse_foreign<'a>(
    out: &Path,
    earlier: &[String],
    files: impl IntoIterator<Item = &'a str>,
) -> Result<(), FileError> {
    let new = files.into_iter().filter(|file| !earlier.iter().any(|made| made == file));
    let mut paths = new.map(|file| out.join(file));
    paths.find(|path| path.symlink_metadata().is_ok()).map_or(Ok(()), |path| Err(foreign(&path)))
}

fn foreign(path: &Path) -> FileError {
    let problem = "idemlab did not make this file and will not replace it: move it, or give --out another folder";
    FileError::new(path.display(), None, problem)
}

fn write(out: &Path, file: &str, text: &str) -> Result<(), FileError> {
    let path = out.join(file);
    create(&path, |to| to.write_all(text.as_bytes())).map_err(at(&path))
}

fn create(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut to = BufWriter::new(File::create_new(path)?);
    fill(&mut to)?;
    to.flush()
}

fn unless(harmless: ErrorKind, result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == harmless { Ok(()) } else { Err(error) })
}

fn at(path: &Path) -> impl Fn(io::Error) -> FileError {
    move |error| FileError::new(path.display(), None, error)
}
