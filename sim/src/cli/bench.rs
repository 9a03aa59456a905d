//! `idemlab bench`.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;

use super::console::plain_text;
use super::lab::{Servers, subjects};
use super::output::check_writable;
use super::{Error, Output, Pairs, print, print_json};
use crate::live::{Lab, LabOptions, Measurement};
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

#[derive(Serialize)]
struct Row {
    subject: String,
    #[serde(flatten)]
    pair: Pair,
    keys_per_second: f64,
    wake_ms: Wakes,
    #[serde(skip)]
    is_reference: bool,
}

/// `None` for a subject whose duplicates do not wait.
#[derive(Serialize)]
struct Wakes {
    p50: Option<f64>,
    p99: Option<f64>,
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
        Ok(ExitCode::SUCCESS)
    })
}

fn measure(
    lab: &Lab,
    profiles: &[Profile],
    pairs: &[Pair],
    output: &Output,
) -> Result<Vec<Row>, Error> {
    let (mut rows, bar) = (Vec::new(), output.progress(pairs.len() as u64));
    for &pair in pairs {
        bar.set_message(pair.to_string());
        let entrants = Vec::from_iter(profiles.iter().filter(|it| it.supports(pair)).cloned());
        for profile in entrants.iter().filter(|profile| !profile.is_reference) {
            lab.check(profile, pair, &[])?;
        }
        let measured = entrants.iter().zip(lab.measure(&entrants, pair)?);
        rows.extend(measured.map(|(profile, measurement)| row(profile, pair, &measurement)));
        bar.inc(1);
    }
    Ok(rows)
}

fn row(profile: &Profile, pair: Pair, Measurement { keys_per_second, wakes }: &Measurement) -> Row {
    let percentile = |percent: usize| {
        let rank = (wakes.len() * percent).div_ceil(100).checked_sub(1)?;
        Some(wakes[rank].as_micros() as f64 / 1_000.0)
    };
    Row {
        subject: profile.name.clone(),
        pair,
        keys_per_second: keys_per_second.round(),
        wake_ms: Wakes { p50: percentile(50), p99: percentile(99) },
        is_reference: profile.is_reference,
    }
}

/// Aligned for a terminal, and Markdown as well.
fn table(rows: &[Row]) -> String {
    let line = |[subject, pair, keys, lead, p50, p99]: [&str; 6]| {
        format!("| {subject:20} | {pair:17} | {keys:>13} | {lead:>16} | {p50:>12} | {p99:>12} |\n")
    };
    let millis =
        |wake: Option<f64>| wake.map_or("no waiting".to_owned(), |ms| format!("{ms:.1} ms"));
    let mut table = line([
        "Subject",
        "Store+notifier",
        "Keys a second",
        "Reference's lead",
        "Wake, p50",
        "Wake, p99",
    ]);
    table += &line(["---", "---", "--:", "--:", "--:", "--:"]);
    for Row { subject, pair, keys_per_second, wake_ms, is_reference } in rows {
        let reference =
            rows.iter().find(|row| !is_reference && row.is_reference && row.pair == *pair);
        let lead = reference.map(|it| format!("{:.1} times", it.keys_per_second / keys_per_second));
        let name = format!("`{}`", plain_text(subject).replace(['`', '|', '\n'], " "));
        let (p50, p99) = (millis(wake_ms.p50), millis(wake_ms.p99));
        let (keys, lead) = (keys_per_second.to_string(), lead.unwrap_or_default());
        table += &line([&name, &pair.to_string(), &keys, &lead, &p50, &p99]);
    }
    table
}
