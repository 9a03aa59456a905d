//! `idemlab discover`: a complete profile, from probing a server.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use super::lab::{Servers, subjects};
use super::{Error, Pairs, flags, print};
use crate::discover::discover;
use crate::live::{Lab, LabOptions};
use crate::profile::{Behaviour, Profile};

const EXAMPLES: &str = "\
Example:
  echo 'command = [\"node\", \"server.mjs\"]' > start.toml
  idemlab discover --profile start.toml > idemlab.toml
  idemlab conform --profile idemlab.toml";

/// Probe your server, and print a profile with the choices that it has made
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A profile, which needs no more than `command`
    #[arg(long, value_name = "FILE", required_unless_present = "mutant")]
    profile: Option<PathBuf>,
    /// Probe this built-in variant, of whose profile only the pairs and [load] are used
    #[arg(long, value_name = "NAME", conflicts_with = "profile")]
    mutant: Option<String>,
    #[command(flatten)]
    pairs: Pairs,
    /// How many probes at once
    #[arg(long, short, value_name = "N", value_parser = flags::jobs)]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    servers: Servers,
}

pub fn run(args: Args) -> Result<ExitCode, Error> {
    let given = given(&args)?;
    let mut pairs = args.pairs.selected();
    pairs.retain(|&pair| given.supports(pair));
    if pairs.is_empty() {
        return Err("the profile, --store and --notifier leave no pair to probe on".into());
    }
    args.servers.until_interrupted(|options| {
        let lab = Lab::open(LabOptions { jobs: args.jobs, ..options }, &pairs)?;
        eprintln!("Probing the server. Some probes wait for leases and deadlines, so this takes about half a minute.");
        let discovery = discover(&lab, &given, &pairs)?;
        print(discovery.to_toml())?;
        lab.close()?;
        Ok(ExitCode::SUCCESS)
    })
}

fn given(args: &Args) -> Result<Profile, Error> {
    if let Some(path) = args
        .profile
        .as_ref()
        .filter(|it| it.metadata().is_ok_and(|it| it.is_file() && it.len() == 0))
    {
        let advice = "it needs `command`. A shell empties the file that `>` names, so send the output to another one";
        return Err(format!("{} is empty, and {advice}", path.display()).into());
    }
    let mut profile = subjects(args.profile.as_slice(), args.mutant.as_deref())?.remove(0);
    if args.mutant.is_some() {
        profile.behaviour = Behaviour::default();
    }
    // The printed profile describes a subject like any other.
    (profile.is_reference, profile.renews_on_request) = (false, false);
    Ok(profile)
}
