//! `idemlab explore --profile`: single faults at the messages of a real subject, for as long as
//! there is time.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Args;
use crate::cli::interrupt::catch_panic;
use crate::cli::lab::{shown, subjects};
use crate::cli::{Error, shell_words};
use crate::live::{Campaign, Case, Lab, LabOptions, Search};
use crate::profile::Profile;
use crate::report::Report;
use crate::scenario::{self, Scenario, Step};
use crate::search::{Placeable, Placements};
use crate::terms::{Pair, duration};

const DEFAULT_BUDGET: Duration = Duration::from_secs(5 * 60);
const LONGEST_BUDGET: Duration = Duration::from_secs(7 * 24 * 60 * 60);

pub fn run(args: &Args, profile: &Path) -> Result<ExitCode, Error> {
    if args.depth > 1 {
        return Err("with --profile, one fault is placed at a time; leave --depth out".into());
    }
    let fleet: Arc<[Profile]> = subjects(&[profile.to_owned()], None)?.into();
    let mut pairs = args.common.pairs.selected();
    pairs.retain(|&pair| fleet[0].supports(pair));
    if pairs.is_empty() {
        let name = &fleet[0].name;
        return Err(format!("`{name}` runs on none of the selected stores and notifiers").into());
    }
    let scenarios = scenario::select(&args.scenarios)?;
    let output = &args.common.output;
    output.prepare()?;
    args.servers.until_interrupted(|options| {
        let budget = args.budget.unwrap_or(DEFAULT_BUDGET).min(LONGEST_BUDGET);
        let until = Instant::now() + budget;
        let lab = Lab::open(LabOptions { jobs: args.common.pace.jobs, ..options }, &pairs)?;
        for &pair in &pairs {
            lab.check(&fleet[0], pair, &scenarios)?;
        }
        let mut report = Report::new("explore");
        report.add_trade_offs(&fleet[0]);
        report.warn_of(&scenarios);
        lab.versions().iter().for_each(|version| report.note(version.clone()));
        let exploration = Exploration { args, profile, lab: &lab, fleet, budget, until };
        let ended = catch_panic(|| exploration.run(&scenarios, &pairs, &mut report));
        let closed = lab.close();
        let status = output.deliver_what_ran(&mut report, ended)?;
        Ok(closed.map(|()| status)?)
    })
}

struct Exploration<'a> {
    args: &'a Args,
    profile: &'a Path,
    lab: &'a Lab,
    fleet: Arc<[Profile]>,
    budget: Duration,
    until: Instant,
}

/// The placements in one scenario, on one pair.
struct Plan<'a> {
    base: &'a Scenario,
    pair: Pair,
    placements: Placements,
}

impl Exploration<'_> {
    fn run(
        &self,
        scenarios: &[Scenario],
        pairs: &[Pair],
        report: &mut Report,
    ) -> Result<(), Error> {
        let plans = self.plan(scenarios, pairs, report)?;
        if self.args.common.pace.fail_fast && self.lab.is_stopped() {
            return Ok(());
        }
        let total = match self.args.only {
            Some(_) => self.cases(&plans).count(),
            None => plans.iter().map(|plan| plan.placements.count()).sum(),
        };
        let (bar, played) =
            (self.args.common.output.progress(total as u64), Mutex::new(Vec::new()));
        let progress = |case: &Case, _| {
            bar.inc(1);
            played.lock().expect("no holder panics").push(case.clone());
        };
        let search = Some(Search { until: self.until });
        let ended = self.campaign(&progress).play_for(search, self.cases(&plans), report);
        bar.finish_and_clear();
        self.tell_coverage(&plans, total, &played.lock().expect("no holder panics"), report);
        Ok(ended?)
    }

    fn campaign<'a>(
        &'a self,
        progress: &'a (dyn Fn(&Case, crate::judge::Verdict) + Sync),
    ) -> Campaign<'a> {
        Campaign {
            lab: self.lab,
            fail_fast: self.args.common.pace.fail_fast,
            keep: false,
            progress,
        }
    }

    /// Plays each scenario with no fault, to find its messages. One that fails so is not explored.
    fn plan<'a>(
        &self,
        scenarios: &'a [Scenario],
        pairs: &[Pair],
        report: &mut Report,
    ) -> Result<Vec<Plan<'a>>, Error> {
        let all = || scenarios.iter().flat_map(|base| pairs.iter().map(move |&pair| (base, pair)));
        let cases = all().map(|(base, pair)| self.case(base, Placements::undisturbed(base), pair));
        self.campaign(&|_, _| {}).play(cases, report)?;
        let applies = |step: &Step, pair| self.lab.can_play(step, &self.fleet, pair);
        let wanted = self.args.faults.unwrap_or(Placeable::All);
        let plan = |(base, pair): (&'a Scenario, Pair)| {
            let history = report.history_of_pass(&base.name, pair)?;
            Some(Plan { base, pair, placements: Placements::new(base, history, wanted, applies) })
        };
        Ok(all().filter_map(plan).collect())
    }

    /// The plans take turns, so that each has had its share whenever time runs out.
    fn cases(&self, plans: &[Plan<'_>]) -> impl Iterator<Item = Case> + Send {
        let most = plans.iter().map(|plan| plan.placements.count()).max().unwrap_or(0);
        let turns = (0..most).flat_map(move |index| plans.iter().map(move |plan| (index, plan)));
        turns.filter_map(|(index, plan)| {
            let scenario = plan.placements.get(index, self.args.seed.unwrap_or(0))?;
            let placement = placement(plan.base, &scenario);
            let is_wanted = self.args.only.as_deref().is_none_or(|only| placement == Some(only));
            is_wanted.then(|| self.case(plan.base, scenario, plan.pair))
        })
    }

    fn case(&self, base: &Scenario, scenario: Scenario, pair: Pair) -> Case {
        let flags = [
            ("--profile", Some(shown(self.profile))),
            ("--store", Some(pair.store.to_string())),
            ("--notifier", Some(pair.notifier.to_string())),
            ("--only", placement(base, &scenario).map(str::to_owned)),
        ];
        let flags = Vec::from_iter(flags.into_iter().chain(self.args.servers.flags()));
        let given = flags.iter().filter_map(|(flag, value)| Some([*flag, value.as_ref()?]));
        let rerun =
            shell_words(["idemlab", "explore", &base.name].into_iter().chain(given.flatten()));
        Case { scenario, fleet: self.fleet.clone(), pair, rerun }
    }

    fn tell_coverage(
        &self,
        plans: &[Plan<'_>],
        total: usize,
        played: &[Case],
        report: &mut Report,
    ) {
        let (mut faults, mut messages) = (BTreeSet::new(), BTreeSet::new());
        for Case { scenario, pair, .. } in played {
            // The names are of the form `core/complete + hold-calls on 1 at 3`.
            let (base, placement) = scenario.name.rsplit_once(" + ").unwrap_or_default();
            let (fault, message) = placement.rsplit_once(" at ").unwrap_or_default();
            faults.insert((base, pair, fault));
            messages.insert((base, pair, message));
        }
        report.count("placements", total as u64);
        report.count("placements_at_depth_1", played.len() as u64);
        if total == 0 {
            return report.doubt(match &self.args.only {
                Some(only) => format!("There is no placement `{only}` in this subject's traffic."),
                None => "No fault applies to any message of a scenario that passed.".to_owned(),
            });
        }
        let sum = |of: fn(&Placements) -> usize| -> usize {
            plans.iter().map(|plan| of(&plan.placements)).sum()
        };
        let mut coverage = format!(
            "Covered {} of {total} placements ({}%), with {} of {} faults and at {} of {} messages.",
            played.len(),
            100 * played.len() / total,
            faults.len(),
            sum(Placements::faults),
            messages.len(),
            sum(Placements::messages),
        );
        if played.len() < total && Instant::now() >= self.until {
            let budget = duration::spell(self.budget);
            coverage += &format!(" The budget of {budget} ran out; --for gives more.");
        }
        if played.is_empty() { report.doubt(coverage) } else { report.note(coverage) }
    }
}

/// The words for the fault that `scenario` adds to `base`, such as `hold-calls on 1 at 3`.
fn placement<'a>(base: &Scenario, scenario: &'a Scenario) -> Option<&'a str> {
    scenario.name.strip_prefix(&base.name)?.strip_prefix(" + ")
}
