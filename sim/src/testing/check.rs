//! Carries out a check: determinism first, then the scenarios, then the seeds.

use super::cargo_test::{self, Selection};
use super::{Failure, Simulation, determinism, store_limits};
use crate::judge::Verdict;
use crate::report::Run;
use crate::scenario;
use crate::search::{Pool, Seeds, Sweep, Target};
use crate::simulated::Postgres;
use crate::terms::{Pair, Rule};

/// How many seeds are played twice before anything is judged. The sweep reruns a share of the rest.
const SEEDS_PLAYED_TWICE: u64 = 3;

/// Gives the summary of a pass.
pub(super) fn run(simulation: Simulation) -> Result<String, Failure> {
    let Selection { scenarios, first_seed, seeds } =
        Selection::new(simulation.scenarios.clone(), simulation.seeds)?;
    let built_in = scenario::built_in();
    let named = match scenarios {
        None => built_in.clone(),
        Some(wanted) if wanted.is_empty() => Vec::new(),
        Some(wanted) => scenario::select(&wanted)?,
    };
    let (target, pairs) = target(&simulation)?;
    determinism::check(
        &target,
        &pairs,
        (first_seed..).take(seeds.min(SEEDS_PLAYED_TWICE) as usize),
    )?;

    let pool = Pool { fail_fast: true, ..Pool::default() };
    let mut report = target.run_named_then(&named, &pairs, &pool, |run| {
        let is_built_in = built_in.iter().any(|it| it.name == run.history.setup.scenario);
        if is_built_in { without_expectations(run) } else { run }
    })?;
    if report.verdict() != Verdict::Fail {
        let seeds = Seeds { first: first_seed, count: Some(seeds), time: None, shard: (0, 1) };
        report.merge(Sweep::new(&target, &pairs).run(seeds, &pool)?);
    }
    target.postgres.caveats().into_iter().for_each(|caveat| report.note(caveat));
    let folder = cargo_test::report_folder();
    folder.iter().try_for_each(|folder| report.save(folder))?;
    let summary = report.terminal(folder.as_deref(), false);
    match report.verdict() {
        Verdict::Fail => Err(Failure::of(&report, &target, &named)?),
        _ if report.has_decided_nothing() => {
            Err(Failure::new(format!("Nothing was tested.\n\n{summary}")))
        }
        _ => Ok(summary),
    }
}

/// A built-in scenario may aim a fault at, say, the second call of a release. In a lawful design
/// that takes more calls, it then goes another way and breaks no rule. As in a live run, that is
/// inconclusive.
fn without_expectations(mut run: Run) -> Run {
    let judgement = &mut run.judgement;
    if let Some(unmet) = judgement.violations.pop_if(|it| it.rule == Rule::Expectation) {
        (judgement.verdict, judgement.reason) = (Verdict::Inconclusive, Some(unmet.message));
    }
    run
}

fn target(simulation: &Simulation) -> Result<(Target, Vec<Pair>), Failure> {
    let Simulation { code, profile, sql, .. } = simulation;
    let mut implementation = code.implementation()?;
    implementation.profile = implementation.profile.amended(profile)?;
    if implementation.profile.behaviour.exactly_once && code.service.is_none() {
        return Err(Failure::new("`exactly_once` is for a service, which has the transaction."));
    }
    let pairs = Vec::from_iter(Pair::all().filter(|&pair| implementation.profile.supports(pair)));
    let mut target = Target::of_test(implementation, cargo_test::command());
    if pairs.iter().any(|&pair| code.has_own_sql(pair)) {
        target = target.on(Postgres::real_with(sql)?);
    }
    store_limits::fit_profile(code, &mut target, pairs[0])?;
    Ok((target, pairs))
}
