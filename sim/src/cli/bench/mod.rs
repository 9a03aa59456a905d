//! `idemlab bench`.

mod rows;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use self::rows::{Row, table};
use super::lab::{Servers, subjects};
use super::output::check_writable;
use super::{Error, Output, Pairs, print, print_json};
use crate::live::{Lab, LabOptions, LiveError};
use crate::profile::Profile;
use crate::terms::Pair;

const EXAMPLES: &str = "\
Examples:
  idemlab bench                                        the reference, on all six pairs
  idemlab bench --profile idemlab.toml --store valkey  yours beside it";

/// Measure wake latency and throughput on real databases, subjects side by side
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A subject's idemlab.toml, to measure beside the reference
    #[arg(long = "profile", value_name = "FILE")]
    profiles: Vec<PathBuf>,
    #[command(flatten)]
    pairs: Pairs,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    servers: Servers,
}

pub fn run(args: Args) -> Result<ExitCode, Error> {
    let mut profiles = subjects(&args.profiles, None)?;
    if !profiles.iter().any(|profile| profile.is_reference) {
        profiles.splice(..0, subjects(&[], None)?);
    }
    let folder = args.output.folder();
    fs::create_dir_all(folder).map_err(|error| format!("{}: {error}", folder.display()))?;
    check_writable(folder)?;
    args.servers.until_interrupted(|options| {
        let mut pairs = args.pairs.selected();
        pairs.retain(|&pair| profiles.iter().any(|profile| profile.supports(pair)));
        let lab = Lab::open(LabOptions { is_for_timing: true, ..options }, &pairs)?;
        let rows = measure(&lab, &profiles, &pairs, &args.output)?;
        let (table, versions) = (table(&rows), lab.versions().join(", "));
        let cores = std::thread::available_parallelism()?;
        let setting =
            format!("On {versions}, with {cores} cores for subjects, databases and load.");
        match args.output.json {
            true => print_json(&json!({ "format": 1, "results": rows }))?,
            false => print(format!("{table}\n{setting}\n"))?,
        }
        let page =
            format!("# Subjects side by side\n\nWritten by `idemlab bench`. {setting}\n\n{table}");
        fs::write(folder.join("side-by-side.md"), page)?;
        lab.close()?;
        let failures = Vec::from_iter(rows.into_iter().flat_map(|row| row.failures));
        if failures.is_empty() { Ok(ExitCode::SUCCESS) } else { Err(failures.join("\n").into()) }
    })
}

fn measure(
    lab: &Lab,
    profiles: &[Profile],
    pairs: &[Pair],
    output: &Output,
) -> Result<Vec<Row>, Error> {
    // A profile that cannot work at all is refused before anything is measured.
    for profile in profiles.iter().filter(|profile| !profile.is_reference) {
        if let Some(&pair) = pairs.iter().find(|&&pair| profile.supports(pair)) {
            lab.check(profile, pair, &[])?;
        }
    }
    let (mut rows, bar) = (Vec::new(), output.progress(pairs.len() as u64));
    for &pair in pairs {
        bar.set_message(pair.to_string());
        let entrants = Vec::from_iter(profiles.iter().filter(|it| it.supports(pair)).cloned());
        let mut measured = lab.measure(&entrants, pair)?;
        if let Some(place) =
            measured.iter().position(|it| matches!(it, Err(LiveError::Interrupted)))
        {
            measured.swap_remove(place)?;
        }
        rows.extend(rows::of_pair(&entrants, pair, measured));
        bar.inc(1);
    }
    Ok(rows)
}
