//! The runs of shrunk scenarios, each with its own history, timeline and command.

use std::path::Path;

use super::results::{Entry, Listed};
use super::text::plain;
use super::{Report, Run, trace_hash};
use crate::terms::shell_words;

/// Stands in a command for the file of a shrunk scenario, until the report knows where that is.
pub const SHRUNK_FILE: &str = "SHRUNK.toml";

impl Report {
    /// Lists the run of the scenario that `run` was shrunk to, if it has one.
    pub(super) fn take_shrunk_run(&mut self, run: &mut Run) {
        let Some(shrunk_run) = run.shrunk_run.take() else { return };
        let hash = trace_hash(&shrunk_run.history);
        self.shrunk.add(Entry {
            // These two name its file, and tie it to `run`.
            scenario: run.history.setup.scenario.clone(),
            shrunk: run.shrunk.clone(),
            generated: true,
            is_shrunk: true,
            ..Entry::of(*shrunk_run, hash)
        });
    }

    /// The listed runs of a report that is saved in `folder`, each with its shrunk run.
    pub(super) fn listed_in<'a>(&'a self, folder: Option<&'a Path>) -> Vec<Listed<'a>> {
        let (mut listed, shrunk) = (self.listed(), self.shrunk.listed());
        for run in listed.iter_mut().filter(|run| run.entry.shrunk.is_some()) {
            let Entry { scenario, shrunk: text, .. } = run.entry;
            let own =
                shrunk.iter().find(|it| (&it.entry.scenario, &it.entry.shrunk) == (scenario, text));
            run.shrunk_run = own.map(|own| Box::new(Listed { folder, ..own.clone() }));
        }
        listed
    }
}

impl Listed<'_> {
    /// What a reader knows the run by.
    pub fn name(&self) -> String {
        plain(&self.entry.scenario) + if self.entry.is_shrunk { ", shrunk" } else { "" }
    }

    /// The command that runs it again. A shrunk run has none until its scenario has been saved.
    pub fn rerun(&self) -> Option<String> {
        let command = self.entry.rerun.as_ref().filter(|it| !it.is_empty())?;
        if !self.entry.is_shrunk {
            return Some(command.clone());
        }
        // The dot keeps a folder whose name starts with a dash from being read as a flag.
        let file = self.folder?.join(self.shrunk_file()?).to_string_lossy().into_owned();
        let dot = if file.starts_with('-') { "./" } else { "" };
        Some(command.replacen(SHRUNK_FILE, &shell_words([format!("{dot}{file}")]), 1))
    }
}
