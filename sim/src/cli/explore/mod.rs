//! `idemlab explore`.

mod live;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use super::Error;
use super::lab::Servers;
use super::sim::{Common, deliver_even_if_stopped, target_on};
use crate::mutants::Mutant;
use crate::scenario;
use crate::search::{Exploration, Placeable};
use crate::terms::duration;

const EXAMPLES: &str = "\
Examples:
  idemlab explore --depth 1
  idemlab explore --depth 2 --faults notifier --store valkey --notifier valkey
  idemlab explore --depth 2 --faults store --notifier none
  idemlab explore exactly-once/commit --real-postgres
  idemlab explore --profile idemlab.toml --store postgres --notifier none --for 10m";

/// Place every fault at every call, reply and notification of a scenario, simulated or live
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Names, themes, globs or files
    #[arg(value_name = "SCENARIO", default_value = "core")]
    scenarios: Vec<String>,
    /// The most faults in one run
    #[arg(long, value_name = "D", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=3))]
    depth: u8,
    /// Which faults to place [default: all at depth 1, notifier beyond]
    #[arg(long)]
    faults: Option<Placeable>,
    /// Explore this broken implementation instead of the reference
    #[arg(long, value_name = "NAME", value_parser = Mutant::named)]
    mutant: Option<Mutant>,
    /// Explore this subject's idemlab.toml, or `reference`, on real databases
    #[arg(long, value_name = "FILE", conflicts_with_all = ["mutant", "real_postgres"])]
    profile: Option<PathBuf>,
    /// With --profile: begin no placement after this long [default: 5m]
    #[arg(long = "for", value_name = "DURATION", value_parser = duration::parse, requires = "profile")]
    budget: Option<Duration>,
    /// With --profile: begin with other placements than seed 0 does
    #[arg(long, value_name = "S", requires = "profile")]
    seed: Option<u64>,
    /// With --profile: play only this placement, such as 'hold-calls on 1 at 3'
    #[arg(long, value_name = "PLACEMENT", requires = "profile")]
    only: Option<String>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    servers: Servers,
}

pub fn run(args: Args) -> Result<ExitCode, Error> {
    if let Some(profile) = &args.profile {
        return live::run(&args, profile);
    }
    if let Some((flag, _)) = args.servers.flags().iter().find(|(_, value)| value.is_some()) {
        return Err(format!("{flag} is for a live subject, and needs --profile").into());
    }
    let Common { pairs, real_postgres, pace, output } = args.common;
    let (target, pairs) = target_on(args.mutant, &pairs, real_postgres)?;
    let scenarios = scenario::select(&args.scenarios)?;
    let faults =
        args.faults.unwrap_or(if args.depth == 1 { Placeable::All } else { Placeable::Notifier });
    output.prepare()?;

    let progress = output.progress(1);
    let exploration = Exploration { target: &target, depth: args.depth.into(), faults };
    deliver_even_if_stopped(&output, pace.pool(&|| progress.inc(1)), |pool| {
        let report = exploration.run(&scenarios, &pairs, pool, |count| progress.set_length(count));
        progress.finish_and_clear();
        Ok(report?)
    })
}
