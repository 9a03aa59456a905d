//! `--baseline`, `--skip` and `[known]`: what a project leaves out of its verdict for now.

use std::path::PathBuf;

use super::Error;
use crate::profile::Profile;
use crate::report::{Baseline, Failure, Report};
use crate::scenario::{self, Scenario};
use crate::terms::{Pair, unknown};

#[derive(clap::Args, Default)]
pub struct ExemptionFlags {
    /// An earlier report.json; its failures are shown, and only others fail the run
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Leave out these names, themes, globs or files; the report says so
    #[arg(long, value_name = "SCENARIO", value_delimiter = ',')]
    skip: Vec<String>,
}

pub struct Exemptions {
    baseline: Option<Baseline>,
    patterns: Vec<String>,
    skipped: Vec<Scenario>,
}

impl ExemptionFlags {
    /// Takes the skipped ones out of `scenarios`, and has `profiles` expect the baseline's failures.
    pub fn apply(
        &self,
        scenarios: &mut Vec<Scenario>,
        profiles: &mut [Profile],
    ) -> Result<Exemptions, Error> {
        let baseline = self.baseline.as_deref().map(Baseline::load).transpose()?;
        for profile in profiles {
            check_known_names(profile)?;
            for Failure { scenario, pair, rule } in baseline.iter().flat_map(|it| &it.failures) {
                profile.known.add_from_baseline(scenario, *pair, *rule);
            }
        }
        let unwanted =
            if self.skip.is_empty() { Vec::new() } else { scenario::select(&self.skip)? };
        let is_skipped = |it: &mut Scenario| unwanted.iter().any(|other| other.name == it.name);
        let skipped = scenarios.extract_if(.., is_skipped).collect();
        Ok(Exemptions { baseline, patterns: self.skip.clone(), skipped })
    }
}

impl Exemptions {
    pub fn skips_any(&self) -> bool {
        !self.skipped.is_empty()
    }

    /// Lists what was skipped, and what has changed since the baseline.
    pub fn add_to(&self, report: &mut Report, pairs: &[Pair]) {
        for scenario in &self.skipped {
            for &pair in pairs {
                report.skip(scenario, pair, "--skip leaves it out".to_owned());
            }
        }
        if !self.patterns.is_empty() {
            let (patterns, count) = (self.patterns.join(","), self.skipped.len());
            report.note(format!("Scenarios left out by --skip {patterns}: {count}"));
        }
        if let Some(baseline) = &self.baseline {
            report.compare_with(baseline);
        }
    }
}

/// A misspelt scenario would excuse nothing. Files and seeds cannot be checked, since a run need not have them.
fn check_known_names(profile: &Profile) -> Result<(), Error> {
    for expected in profile.known.listed() {
        let Some(name) = expected.scenarios.filter(|name| !is_file_or_seed(name)) else { continue };
        let built_in = scenario::built_in();
        if !built_in.iter().any(|scenario| expected.is_for(&scenario.name)) {
            let problem = unknown("scenario", name, built_in.iter().map(|it| it.name.as_str()));
            return Err(format!("[known] in the profile of {}: {problem}", profile.name).into());
        }
    }
    Ok(())
}

fn is_file_or_seed(name: &str) -> bool {
    name.ends_with(".toml") || name.starts_with("seed ")
}

/// Fails `report`, which is of every built-in scenario, for each entry under `[known]` that it did not need.
pub fn fail_for_outdated_known(profile: &Profile, report: &mut Report) {
    for expected in profile.known.listed() {
        if !expected.scenarios.is_some_and(is_file_or_seed) && report.disproves(&expected) {
            let outcome = if expected.rule.is_some() { "held" } else { "passed" };
            let name = &profile.name;
            report.fail(format!(
                "{expected} {outcome} everywhere: take it out of [known] in the profile of {name}."
            ));
        }
    }
}
