//! `idemlab conform`: scenarios on real databases, with subjects as real processes.

use std::cmp::Reverse;
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use indicatif::ProgressBar;

use super::exemptions::{ExemptionFlags, Exemptions, fail_for_outdated_known};
use super::interrupt::catch_panic;
use super::lab::{Servers, shown, subjects};
use super::{Error, Output, Pace, Pairs, shell_words};
use crate::history::WorldKind;
use crate::judge::Verdict;
use crate::live::{Campaign, Case, Lab, LabOptions};
use crate::profile::Profile;
use crate::report::Report;
use crate::scenario::{self, Scenario};
use crate::search;
use crate::terms::Pair;

/// How many lines of progress are printed where there is no terminal to draw a bar on.
const PROGRESS_LINES: u64 = 10;

const EXAMPLES: &str = "\
Examples:
  idemlab conform --store valkey --notifier valkey            the reference, on one pair
  idemlab conform --profile idemlab.toml                      your implementation
  idemlab conform 'wakes/*' --profile idemlab.toml            some scenarios
  idemlab conform --profile idemlab.toml --profile reference  one fleet of both, on one set of keys";

/// Run scenarios on real databases, against an implementation in any language
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Names, themes, globs or files [default: all built-in ones]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<String>,
    /// A subject's idemlab.toml, or `reference`; several make one mixed fleet [default: reference]
    #[arg(long = "profile", value_name = "FILE")]
    profiles: Vec<PathBuf>,
    /// Add this many generated scenarios
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..1 << 32))]
    seeds: Option<u64>,
    /// The first seed, or the only one; built-in scenarios then run only if named
    #[arg(long, value_name = "S", value_parser = clap::value_parser!(u64).range(..1 << 62))]
    seed: Option<u64>,
    /// Test this broken implementation, alone or mixed with the profiles
    #[arg(long, value_name = "NAME")]
    mutant: Option<String>,
    #[command(flatten)]
    pairs: Pairs,
    #[command(flatten)]
    exemptions: ExemptionFlags,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    output: Output,
    /// Leave the databases of failed runs behind
    #[arg(long)]
    keep: bool,
    #[command(flatten)]
    servers: Servers,
}

pub fn run(args: Args) -> Result<ExitCode, Error> {
    let plan = Plan::new(&args)?;
    args.output.prepare()?;
    args.servers
        .until_interrupted(|options| conform(&plan, LabOptions { jobs: args.pace.jobs, ..options }))
}

fn conform(plan: &Plan<'_>, options: LabOptions) -> Result<ExitCode, Error> {
    let Args { pace, output, keep, .. } = plan.args;
    let lab = Lab::open(options, &plan.pairs)?;
    for profile in &plan.profiles {
        for &pair in &plan.pairs {
            lab.check(profile, pair, &plan.scenarios)?;
        }
    }
    let mut report = Report::new("conform");
    report.warn_of(&plan.scenarios);
    lab.versions().iter().for_each(|version| report.note(version.clone()));
    plan.profiles.iter().for_each(|profile| report.add_trade_offs(profile));
    let bar = output.progress(plan.size());
    let progress = |case: &Case, _| advance(&bar, case, !output.json);
    let campaign =
        Campaign { lab: &lab, fail_fast: pace.fail_fast, keep: *keep, progress: &progress };
    let played = catch_panic(|| Ok(campaign.play(plan.cases(), &mut report)?));
    bar.finish_and_clear();
    plan.exemptions.add_to(&mut report, &plan.pairs);
    if played.is_ok() {
        plan.check_known(&mut report);
    }
    plan.name_explaining_keys(&mut report);
    let closed = lab.close();
    let status = output.deliver_what_ran(&mut report, played)?;
    Ok(closed.map(|()| status)?)
}

fn advance(bar: &ProgressBar, case: &Case, may_print: bool) {
    bar.set_message(case.scenario.name.clone());
    bar.inc(1);
    let (done, total) = (bar.position(), bar.length().unwrap_or(0));
    if may_print && bar.is_hidden() && done % total.div_ceil(PROGRESS_LINES).max(10) == 0 {
        eprintln!("{done} of {total} done");
    }
}

/// What the arguments come to.
struct Plan<'a> {
    args: &'a Args,
    profiles: Vec<Profile>,
    fleets: Vec<Arc<[Profile]>>,
    pairs: Vec<Pair>,
    scenarios: Vec<Scenario>,
    seeds: Range<u64>,
    exemptions: Exemptions,
}

impl<'a> Plan<'a> {
    fn new(args: &'a Args) -> Result<Self, Error> {
        let mut profiles = subjects(&args.profiles, args.mutant.as_deref())?;
        let mut pairs = args.pairs.selected();
        for profile in &profiles {
            pairs.retain(|&pair| profile.supports(pair));
            if pairs.is_empty() {
                let name = &profile.name;
                return Err(format!("`{name}` supports none of the stores and notifiers that are left to run on; see its profile, --store and --notifier").into());
            }
        }
        let only_seeds = args.seed.is_some() && args.scenarios.is_empty();
        let mut scenarios =
            if only_seeds { Vec::new() } else { scenario::select(&args.scenarios)? };
        let exemptions = args.exemptions.apply(&mut scenarios, &mut profiles)?;
        let first = args.seed.unwrap_or(0);
        let seeds = first..first + args.seeds.unwrap_or(args.seed.is_some().into());
        Ok(Self { args, fleets: fleets(&profiles)?, profiles, pairs, scenarios, seeds, exemptions })
    }

    fn size(&self) -> u64 {
        let named = (self.scenarios.len() * self.pairs.len()) as u64;
        (named + (self.seeds.end - self.seeds.start)) * self.fleets.len() as u64
    }

    fn cases(&self) -> impl Iterator<Item = Case> + Send {
        let mut named = Vec::new();
        for scenario in &self.scenarios {
            for &pair in &self.pairs {
                let case = |fleet| self.case(scenario.clone(), &[&scenario.name], fleet, pair);
                named.extend(self.fleets.iter().map(case));
            }
        }
        named.sort_by_cached_key(|case| Reverse(case.length()));
        let generated = self.seeds.clone().flat_map(move |seed| {
            let pair = search::pair_of_seed(seed, &self.pairs);
            self.fleets.iter().map(move |fleet| {
                let scenario = search::generate(seed, fleet, pair, WorldKind::Live);
                self.case(scenario, &["--seed", &seed.to_string()], fleet, pair)
            })
        });
        named.into_iter().chain(generated)
    }

    fn case(
        &self,
        mut scenario: Scenario,
        selector: &[&str],
        fleet: &Arc<[Profile]>,
        pair: Pair,
    ) -> Case {
        if let [odd, even] = &fleet[..] {
            scenario.about += &format!(" (server 1 is {}, server 2 is {})", odd.name, even.name);
        }
        let profiles = self.args.profiles.iter().map(|path| ("--profile", Some(shown(path))));
        let flags = profiles.chain([("--mutant", self.args.mutant.clone())]);
        let flags = Vec::from_iter(flags.chain(self.args.servers.flags()));
        let given =
            flags.iter().filter_map(|(flag, value)| Some([*flag, value.as_ref()?])).flatten();
        let on_pair = ["--store", pair.store.name(), "--notifier", pair.notifier.name()];
        let words =
            ["idemlab", "conform"].iter().chain(selector).copied().chain(on_pair).chain(given);
        Case { rerun: shell_words(words), scenario, fleet: fleet.clone(), pair }
    }

    /// A built-in subject's profile is not the user's to change.
    fn name_explaining_keys(&self, report: &mut Report) {
        if let ([profile], None) = (&self.profiles[..], &self.args.mutant)
            && !profile.is_reference
        {
            for sentence in crate::discover::explanations(report, profile, &self.scenarios) {
                report.note(sentence);
            }
        }
    }

    /// Fails a run of everything in which an entry under `[known]` was never needed.
    fn check_known(&self, report: &mut Report) {
        let [profile] = &self.profiles[..] else { return };
        let is_whole = self.args.scenarios.is_empty()
            && !self.scenarios.is_empty()
            && !self.exemptions.skips_any()
            && self.args.servers.are_private()
            && Pair::with_external()
                .all(|pair| self.pairs.contains(&pair) || !profile.supports(pair))
            && !(self.args.pace.fail_fast && report.verdict() == Verdict::Fail);
        if is_whole {
            fail_for_outdated_known(profile, report);
        }
    }
}

/// One profile alone, or every two in both orders.
fn fleets(profiles: &[Profile]) -> Result<Vec<Arc<[Profile]>>, Error> {
    if profiles.len() == 1 {
        return Ok(vec![profiles.into()]);
    }
    if let Some(Profile { name, .. }) =
        profiles.iter().find(|profile| !profile.has_shared_records())
    {
        let problem = "has layout = \"own\", or a design whose records are not the protocol's, so it can share no keys; give it as the only --profile";
        return Err(format!("`{name}` {problem}").into());
    }
    let mut fleets = Vec::new();
    for (index, one) in profiles.iter().enumerate() {
        for other in &profiles[index + 1..] {
            fleets.push([one.clone(), other.clone()].into());
            fleets.push([other.clone(), one.clone()].into());
        }
    }
    Ok(fleets)
}
