//! `idemlab soak`.

use std::process::ExitCode;
use std::time::Duration;

use super::lab::{Servers, subjects};
use super::{Error, Output, shell_words};
use crate::live::Lab;
use crate::report::Report;
use crate::search::generate_soak;
use crate::terms::{Database, Notifier, Pair, duration};

/// The whole history stays in memory until it is judged.
const LONGEST: Duration = Duration::from_secs(60 * 60);

const EXAMPLES: &str = "\
Examples:
  idemlab soak
  idemlab soak --for 30m --store valkey --seed 2";

/// Run the reference on real databases for a long time, under random kills
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// How long, up to an hour
    #[arg(long = "for", value_name = "DURATION", default_value = "10m", value_parser = length)]
    length: Duration,
    /// What the requests and kills are drawn from
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// The store
    #[arg(long, default_value = "postgres")]
    store: Database,
    /// The notifier
    #[arg(long, default_value = "valkey")]
    notifier: Notifier,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    servers: Servers,
}

fn length(text: &str) -> Result<Duration, String> {
    let length = duration::parse(text)?;
    let is_allowed = (Duration::from_secs(5)..=LONGEST).contains(&length);
    is_allowed.then_some(length).ok_or_else(|| "the limits are 5 seconds and an hour".to_owned())
}

pub fn run(
    Args { length, seed, store, notifier, output, servers }: Args,
) -> Result<ExitCode, Error> {
    let (pair, reference) = (Pair { store, notifier }, subjects(&[], None)?);
    let scenario = generate_soak(seed, pair, length);
    let (spelt, seed) = (duration::spell(length), seed.to_string());
    let on_pair = ["--store", store.name(), "--notifier", notifier.name()];
    let rerun = shell_words(
        ["idemlab", "soak", "--for", &spelt, "--seed", &seed].into_iter().chain(on_pair),
    );
    output.prepare()?;
    servers.until_interrupted(|options| {
        let lab = Lab::open(options, &[pair])?;
        if let Some(reason) = lab.obstacle(&scenario, &reference, pair) {
            return Err(format!("the soak cannot run: {reason}").into());
        }
        let mut report = Report::new("soak");
        lab.versions().iter().for_each(|version| report.note(version.clone()));
        let bar = output.progress(length.as_secs());
        lab.soak(&scenario, &reference[0], pair, rerun, &mut report, || bar.inc(1))?;
        bar.finish_and_clear();
        output.deliver(&report)
    })
}
