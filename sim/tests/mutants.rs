//! The built-in scenarios, which are what `idemlab conform` plays, catch each mutant under its own
//! rule, and accuse no lawful variant.

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::Duration;

use idemlab::judge::{Verdict, judge};
use idemlab::live::databases::servers_required;
use idemlab::mutants::Mutant;
use idemlab::report::Run;
use idemlab::scenario;
use idemlab::search::{Target, pair_of_seed};
use idemlab::simulated::{Postgres, RealPostgres};
use idemlab::terms::{Database, Notifier, Pair, Rule};
use libtest_mimic::{Arguments, Failed, Trial};

/// Coarser than the default, which is quicker and nearer to what a live run can tell apart.
const TICK: Duration = Duration::from_millis(5);

fn main() {
    let lacks_postgres = !RealPostgres::is_installed() && !servers_required();
    let of_mutant = |&mutant: &Mutant| {
        let trial = match mutant.rule() {
            Some(rule) => {
                Trial::test(format!("{mutant} breaks {rule}"), move || breaks(mutant, rule))
            }
            None => Trial::test(format!("{mutant} is lawful"), move || is_lawful(mutant)),
        };
        trial.with_ignored_flag(mutant.needs_real_postgres() && lacks_postgres)
    };
    let mut trials = Vec::from_iter(Mutant::ALL.iter().map(of_mutant));
    trials.push(Trial::test("every rule has a mutant", every_rule_has_a_mutant));
    for mutant in [Mutant::DeafFastPoller, Mutant::DeafTwoCallPoller] {
        trials.push(Trial::test(format!("{mutant} fails by experiment"), move || {
            wakes_nobody(mutant)
        }));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

/// Each scenario once, with the pairs that it applies to taking turns.
fn runs(mutant: Mutant) -> impl Iterator<Item = Run> {
    static REAL: LazyLock<Postgres> = LazyLock::new(|| Postgres::real().unwrap());
    let (mut target, mut scenarios) = (Target::mutant(mutant), scenario::built_in());
    if mutant.needs_real_postgres() {
        // In the other scenarios it is the plain engine.
        scenarios.retain(|scenario| match mutant.batches() {
            true => scenario.name.starts_with("batches/"),
            false => scenario.settings.exactly_once,
        });
        target = target.on(REAL.clone());
    }
    // Those that are there to check its rule are the likeliest to end the search early.
    let mut turns = Vec::from_iter(scenarios.into_iter().zip(0..));
    turns.sort_by_key(|(it, _)| mutant.rule().is_none_or(|rule| !it.checks.contains(&rule)));
    turns.into_iter().filter_map(move |(mut scenario, turn)| {
        scenario.tick = Some(TICK);
        let applies = |&pair: &Pair| {
            target.implementation.profile.supports(pair)
                && target.obstacle(&scenario, pair).is_none()
        };
        let pairs = Vec::from_iter(Pair::all().filter(applies));
        let pair = (!pairs.is_empty()).then(|| pair_of_seed(turn, &pairs))?;
        Some(target.run(&scenario, pair, &[]).unwrap())
    })
}

/// The loads that check `rule`, on both stores: only one with a pool makes calls queue for it.
fn loads(mutant: Mutant, rule: Rule) -> impl Iterator<Item = Run> {
    let wanted = scenario::built_in().into_iter();
    let wanted = wanted.filter(move |it| it.has_load() && it.checks.contains(&rule));
    wanted.flat_map(move |scenario| {
        Pair::all().filter(|pair| pair.notifier == Notifier::None).filter_map(move |pair| {
            let target = Target::mutant(mutant);
            let applies = target.obstacle(&scenario, pair).is_none();
            applies.then(|| target.run(&scenario, pair, &[]).unwrap())
        })
    })
}

fn breaks(mutant: Mutant, rule: Rule) -> Result<(), Failed> {
    let mut broken = BTreeSet::new();
    for run in runs(mutant).chain(loads(mutant, rule)) {
        broken.extend(run.judgement.violations.iter().map(|violation| violation.rule));
        if broken.contains(&rule) {
            return Ok(());
        }
    }
    Err(format!("it broke only {broken:?}").into())
}

fn is_lawful(mutant: Mutant) -> Result<(), Failed> {
    let Some(Run { history, judgement, .. }) =
        runs(mutant).find(|run| run.judgement.verdict > Verdict::Pass)
    else {
        return Ok(());
    };
    Err(format!("{} on {}: {judgement:?}", history.setup.scenario, history.setup.pair).into())
}

/// At a live run's precision, where an answer at the next poll is not late.
fn wakes_nobody(mutant: Mutant) -> Result<(), Failed> {
    let (target, pair) =
        (Target::mutant(mutant), Pair { store: Database::Valkey, notifier: Notifier::Valkey });
    for mut scenario in scenario::select(&[
        "wakes/complete".into(),
        "wakes/release".into(),
        "recovery/closed".into(),
    ])? {
        scenario.tick = Some(TICK);
        let mut history = target.run(&scenario, pair, &[])?.history;
        history.setup.precision.hop = Duration::from_millis(25);
        let broken = Vec::from_iter(judge(&history).violations.into_iter().map(|it| it.rule));
        assert_eq!(broken, scenario.checks, "{}", scenario.name);
    }
    Ok(())
}

fn every_rule_has_a_mutant() -> Result<(), Failed> {
    let has_one = |rule| Mutant::ALL.iter().any(|mutant| mutant.rule() == Some(rule));
    // The first needs a real store to read, and the second is about a scenario's own steps.
    let without = Vec::from_iter(Rule::ALL.iter().copied().filter(|&rule| !has_one(rule)));
    assert_eq!(without, [Rule::Layout, Rule::Expectation]);
    Ok(())
}
