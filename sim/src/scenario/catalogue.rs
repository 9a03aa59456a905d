//! The scenarios that are built into the program, and picking among them and files.

use std::path::Path;

use include_dir::{Dir, include_dir};
use wildmatch::WildMatch;

use super::Scenario;
use crate::source::FileError;
use crate::terms::unknown;

static THEMES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

/// Every built-in scenario, named `theme/story`.
pub fn built_in() -> Vec<Scenario> {
    let read = |file: &include_dir::File<'_>| {
        let name = file.path().with_extension("");
        Scenario::parse(&name.to_string_lossy(), file.contents_utf8().unwrap_or_default())
            .unwrap_or_else(|error| panic!("a built-in scenario is broken: {error}"))
    };
    THEMES.dirs().flat_map(Dir::files).map(read).collect()
}

/// The scenarios that `wanted` picks: files, or built-in names, themes and globs. All the built-in
/// ones if it is empty.
pub fn select(wanted: &[String]) -> Result<Vec<Scenario>, FileError> {
    let catalogue = built_in();
    if wanted.is_empty() {
        return Ok(catalogue);
    }
    let mut picked: Vec<Scenario> = Vec::new();
    for word in wanted {
        for scenario in pick(word, &catalogue)? {
            if picked.iter().all(|earlier| earlier.name != scenario.name) {
                picked.push(scenario);
            }
        }
    }
    Ok(picked)
}

fn pick(word: &str, catalogue: &[Scenario]) -> Result<Vec<Scenario>, FileError> {
    if word.ends_with(".toml") || Path::new(word).is_file() {
        return Ok(vec![Scenario::load(Path::new(word))?]);
    }
    let glob = WildMatch::new(word);
    let is_meant = |scenario: &&Scenario| {
        glob.matches(&scenario.name) || scenario.name.split('/').any(|part| glob.matches(part))
    };
    let matches: Vec<Scenario> = catalogue.iter().filter(is_meant).cloned().collect();
    if matches.is_empty() {
        let names =
            catalogue.iter().flat_map(|scenario| scenario.name.split('/').chain([&*scenario.name]));
        return Err(FileError::new(word, None, unknown("scenario", word, names)));
    }
    Ok(matches)
}
