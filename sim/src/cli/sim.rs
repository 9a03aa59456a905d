//! `idemlab sim`, and bare `idemlab`.

use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::Duration;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::exemptions::ExemptionFlags;
use super::interrupt::Interrupt;
use super::{Error, Output, Pace, Pairs};
use crate::judge::Verdict;
use crate::mutants::Mutant;
use crate::report::{Report, Shard};
use crate::scenario;
use crate::search::{Pool, Seeds, Sweep, Target};
use crate::simulated::{Breakdown, Postgres};
use crate::terms::{Pair, duration};

/// The sweep that follows the built-in scenarios when nothing is asked for.
const SHORT_SWEEP: u64 = 300;

const EXAMPLES: &str = "\
Examples:
  idemlab sim notifications/dropped     one built-in scenario, on every pair where it applies
  idemlab sim 'recovery/*' my.toml      a glob and a file
  idemlab sim --seeds 5000              seeds 0 to 4999
  idemlab sim --seed 1234               one seed again
  idemlab sim --for 10m --shard 2/4     a quarter of a long sweep
  idemlab sim --real-postgres           the same runs, with real SQL, locks and transactions";

/// Run scenarios in the deterministic simulation; no database is needed
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Names, themes, globs or files [default: all built-in ones, and a short sweep]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<String>,
    #[command(flatten)]
    sweep: SweepFlags,
    /// Run this broken implementation instead of the reference
    #[arg(long, value_name = "NAME", value_parser = Mutant::named)]
    mutant: Option<Mutant>,
    #[command(flatten)]
    exemptions: ExemptionFlags,
    #[command(flatten)]
    common: Common,
}

/// The flags that bare `idemlab` takes too.
#[derive(clap::Args)]
pub struct Common {
    #[command(flatten)]
    pub pairs: Pairs,
    /// Put a private, real Postgres behind the simulated network, in place of the model
    #[arg(long)]
    pub real_postgres: bool,
    #[command(flatten)]
    pub pace: Pace,
    #[command(flatten)]
    pub output: Output,
}

#[derive(clap::Args, Default)]
struct SweepFlags {
    /// Run this many generated scenarios
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    seeds: Option<u64>,
    /// The first seed, or the only one
    #[arg(long, value_name = "S", value_parser = clap::value_parser!(u64).range(..1 << 62))]
    seed: Option<u64>,
    /// Go on with new seeds for this long, such as 10m
    #[arg(long = "for", value_name = "DURATION", value_parser = duration::parse)]
    time: Option<Duration>,
    /// Run only share I of N of the work, counted from 1
    #[arg(long, value_name = "I/N", value_parser = shard)]
    shard: Option<(u64, u64)>,
    /// Report a failing seed as it is, without looking for a shorter scenario
    #[arg(long)]
    no_shrink: bool,
    /// Also run each seed on the model of Postgres, and fail if the two differ
    #[arg(long, requires = "real_postgres")]
    against_model: bool,
}

fn shard(text: &str) -> Result<(u64, u64), String> {
    let numbers = text.split_once('/').and_then(|(i, n)| Some((i.parse().ok()?, n.parse().ok()?)));
    match numbers {
        Some((shard, shards)) if (1..=shards).contains(&shard) && shards <= 1 << 16 => {
            Ok((shard - 1, shards))
        }
        _ => Err("expected I/N with I from 1 to N, such as 2/4".to_owned()),
    }
}

impl From<Common> for Args {
    fn from(common: Common) -> Self {
        let (scenarios, sweep, exemptions) = Default::default();
        Self { scenarios, sweep, mutant: None, exemptions, common }
    }
}

pub fn run(args: Args) -> Result<ExitCode, Error> {
    let Args {
        scenarios: wanted,
        sweep,
        mutant,
        exemptions,
        common: Common { pairs, real_postgres, pace, output },
    } = args;
    let (mut target, pairs) = target_on(mutant, &pairs, real_postgres)?;
    let asks_for_seeds = sweep.seeds.is_some() || sweep.seed.is_some() || sweep.time.is_some();
    let shard = sweep.shard.unwrap_or((0, 1));
    let scenarios =
        if wanted.is_empty() && asks_for_seeds { Vec::new() } else { scenario::select(&wanted)? };
    let mut scenarios: Vec<_> =
        scenarios.into_iter().skip(shard.0 as usize).step_by(shard.1 as usize).collect();
    let profile = std::slice::from_mut(&mut target.implementation.profile);
    let exemptions = exemptions.apply(&mut scenarios, profile)?;
    let count = match sweep {
        SweepFlags { seeds: Some(count), .. } => Some(count),
        SweepFlags { time: Some(_), .. } => None,
        SweepFlags { seed: Some(_), .. } => Some(1),
        _ if wanted.is_empty() => Some(SHORT_SWEEP),
        _ => Some(0),
    };
    output.prepare()?;

    let named_runs = (scenarios.len() * pairs.len()) as u64;
    let progress = output
        .progress(count.map_or(0, |count| named_runs.saturating_add(count.div_ceil(shard.1))));
    let tick = || progress.inc(1);
    deliver_even_if_stopped(&output, pace.pool(&tick), |pool| {
        let mut report = target.run_named(&scenarios, &pairs, pool)?;
        report.warn_of(&scenarios);
        let seeds = Seeds { first: sweep.seed.unwrap_or(0), count, time: sweep.time, shard };
        if !(pace.fail_fast && report.verdict() == Verdict::Fail) {
            let sweep = Sweep::new(&target, &pairs)
                .against_model(sweep.against_model)
                .shrinking(!sweep.no_shrink);
            report.merge(sweep.run(seeds, pool)?);
        }
        if let Some((index, of)) = sweep.shard {
            let name = &target.implementation.profile.name;
            let work = match real_postgres {
                true => json!([name, pairs, wanted, seeds.first, "real-postgres"]),
                false => json!([name, pairs, wanted, seeds.first]),
            };
            report.add_shard(Shard { work: work.to_string(), of, number: index + 1 });
        }
        progress.finish_and_clear();
        exemptions.add_to(&mut report, &pairs);
        Ok(report)
    })
}

/// Runs `search`. A signal or an error of the harness cuts it short, and what it had found is still reported.
pub fn deliver_even_if_stopped(
    output: &Output,
    pool: Pool<'_>,
    search: impl FnOnce(&Pool<'_>) -> Result<Report, Error>,
) -> Result<ExitCode, Error> {
    let stop = CancellationToken::new();
    let interrupt = Interrupt::cancels(stop.clone())?;
    let breakdown = OnceLock::new();
    let on_breakdown = |error: Breakdown| {
        let _ = breakdown.set(error);
        stop.cancel();
    };
    let mut report =
        search(&Pool { stop: Some(&stop), on_breakdown: Some(&on_breakdown), ..pool })?;
    let interrupted = interrupt.status();
    if interrupted.is_some() {
        report.doubt("A signal ended the search early.".to_owned());
    }
    let ended = breakdown.into_inner().map_or(Ok(()), |error| Err(error.into()));
    let status = output.deliver_what_ran(&mut report, ended);
    interrupted.map_or(status, Ok)
}

/// The reference or a mutant, and those of the selected pairs that it supports.
pub fn target_on(
    mutant: Option<Mutant>,
    pairs: &Pairs,
    real_postgres: bool,
) -> Result<(Target, Vec<Pair>), Error> {
    let target = mutant.map_or_else(Target::reference, Target::mutant);
    let profile = &target.implementation.profile;
    let supported: Vec<Pair> =
        pairs.selected().into_iter().filter(|&pair| profile.supports(pair)).collect();
    if supported.is_empty() {
        return Err(format!(
            "`{}` runs on none of the selected stores and notifiers",
            profile.name
        )
        .into());
    }
    let target =
        if real_postgres { target.on(Postgres::real()?) } else { target.on_what_it_needs()? };
    Ok((target, supported))
}
