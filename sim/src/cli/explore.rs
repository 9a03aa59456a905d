//! `idemlab explore`.

use std::process::ExitCode;

use super::Error;
use super::sim::{Common, deliver_even_if_stopped, target_on};
use crate::mutants::Mutant;
use crate::scenario;
use crate::search::{Exploration, Placeable};

const EXAMPLES: &str = "\
Examples:
  idemlab explore --depth 1
  idemlab explore --depth 2 --faults notifier --store valkey --notifier valkey
  idemlab explore --depth 2 --faults store --notifier none
  idemlab explore exactly-once/commit --real-postgres";

/// Place every fault at every call, reply and notification of a scenario, in the simulation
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
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<ExitCode, Error> {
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
