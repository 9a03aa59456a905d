//! What the commands on real databases share: where the servers come from, and who the subjects are.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use super::interrupt::Interrupt;
use super::{Error, serve};
use crate::live::{LabOptions, Origin, without_password};
use crate::profile::Profile;
use crate::terms::duration;

/// In place of a profile's path, this stands for the reference.
const REFERENCE: &str = "reference";

/// Where the databases come from, and how long subjects get to start.
#[derive(clap::Args)]
#[command(next_help_heading = "Servers")]
pub struct Servers {
    /// Use this running Postgres, as a user who may create databases
    #[arg(long, value_name = "URL", conflicts_with = "postgres_bin")]
    postgres_url: Option<String>,
    /// Use this running Valkey or Redis
    #[arg(long, value_name = "URL", conflicts_with = "valkey_server")]
    valkey_url: Option<String>,
    /// The folder that holds `postgres` and `initdb` [default: searched for]
    #[arg(long, value_name = "DIR")]
    postgres_bin: Option<PathBuf>,
    /// The `valkey-server` or `redis-server` program [default: searched for]
    #[arg(long, value_name = "FILE")]
    valkey_server: Option<PathBuf>,
    /// How long a subject gets to print `listening` [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    start_timeout: Option<Duration>,
}

impl Servers {
    /// Does `work`, which Ctrl-C ends in good order through the options' `stop`.
    pub fn until_interrupted(
        &self,
        work: impl FnOnce(LabOptions) -> Result<ExitCode, Error>,
    ) -> Result<ExitCode, Error> {
        let options = self.options();
        let interrupt = Interrupt::cancels(options.stop.clone())?;
        let outcome = work(options);
        interrupt.status().map_or(outcome, Ok)
    }

    fn options(&self) -> LabOptions {
        let origin = |url: &Option<String>, path: &Option<PathBuf>| {
            url.clone().map_or_else(|| Origin::Private(path.clone()), Origin::Url)
        };
        let defaults = LabOptions::default();
        LabOptions {
            postgres: origin(&self.postgres_url, &self.postgres_bin),
            valkey: origin(&self.valkey_url, &self.valkey_server),
            start_timeout: self.start_timeout.unwrap_or(defaults.start_timeout),
            ..defaults
        }
    }

    /// Whether the harness starts every database itself, and so can stop it.
    pub fn are_private(&self) -> bool {
        self.postgres_url.is_none() && self.valkey_url.is_none()
    }

    /// The flags as they were given, less any password.
    pub fn flags(&self) -> [(&'static str, Option<String>); 5] {
        [
            ("--postgres-url", self.postgres_url.as_deref().map(without_password)),
            ("--valkey-url", self.valkey_url.as_deref().map(without_password)),
            ("--postgres-bin", self.postgres_bin.as_deref().map(shown)),
            ("--valkey-server", self.valkey_server.as_deref().map(shown)),
            ("--start-timeout", self.start_timeout.map(duration::spell)),
        ]
    }
}

pub fn shown(path: &Path) -> String {
    path.display().to_string()
}

/// The profiles at `paths`, and the mutant. The reference if there is neither.
pub fn subjects(paths: &[PathBuf], mutant: Option<&str>) -> Result<Vec<Profile>, Error> {
    let load = |path: &PathBuf| match path.to_str() {
        Some(REFERENCE) => served(None),
        _ => Ok(Profile::load(path)?),
    };
    let built_in = (mutant.is_some() || paths.is_empty()).then(|| served(mutant));
    paths.iter().map(load).chain(built_in).collect()
}

/// The profile of a built-in subject, which this very program serves.
fn served(mutant: Option<&str>) -> Result<Profile, Error> {
    let mut profile = serve::built_in(mutant)?.profile;
    profile.command = vec![shown(&std::env::current_exe()?), "serve".to_owned()];
    profile.command.extend(mutant.map(|name| format!("--mutant={name}")));
    Ok(profile)
}
