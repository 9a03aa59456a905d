//! Real Postgres behind the simulated network: it gives what the model gives, the same in every run,
//! and plays the scenarios that the model cannot.

mod script;
mod sql;

use std::sync::OnceLock;

use idemlab::history::{Event, What};
use idemlab::judge::Verdict;
use idemlab::live::databases::Kind;
use idemlab::report::{Run, trace_hash};
use idemlab::scenario;
use idemlab::search::{Target, pair_of_seed};
use idemlab::simulated::Postgres;
use idemlab::terms::{Database, Notifier, Pair};
use libtest_mimic::Trial;

use crate::trial::{needing, seeds};

/// Every fault that acts on the database itself, and every way in which a statement is changed.
const SCENARIOS: [&str; 11] = [
    "exactly-once",
    "batches",
    "core",
    "database/restart-while-waiting",
    "listener/terminated",
    "load/locked-table",
    "publisher/hang",
    "requests/claim-race",
    "responses/large",
    "store/refuses-writes",
    "wakes/during-claim",
];

pub fn trials() -> Vec<Trial> {
    let tests: [(&str, fn()); 3] = [
        ("scenarios_pass", scenarios_pass),
        ("seeds_go_as_on_the_model", seeds_go_as_on_the_model),
        ("a_seed_repeats_beside_others", a_seed_repeats_beside_others),
    ];
    let trial =
        |(name, test): (&str, fn())| needing(Kind::Postgres, &format!("lockstep::{name}"), test);
    tests.into_iter().chain(sql::TESTS).map(trial).collect()
}

fn postgres() -> Postgres {
    static POSTGRES: OnceLock<Postgres> = OnceLock::new();
    POSTGRES.get_or_init(|| Postgres::real().unwrap()).clone()
}

fn pair(seed: u64) -> Pair {
    pair_of_seed(seed, &Vec::from_iter(Pair::all().filter(|pair| pair.store == Database::Postgres)))
}

fn scenarios_pass() {
    let target = Target::reference().on(postgres());
    let pair = Pair { store: Database::Postgres, notifier: Notifier::Postgres };
    for scenario in scenario::select(&SCENARIOS.map(String::from)).unwrap() {
        assert_eq!(target.obstacle(&scenario, pair), None, "{}", scenario.name);
        let Run { history, judgement, .. } = target.run(&scenario, pair, &[]).unwrap();
        assert_eq!(judgement.verdict, Verdict::Pass, "{}: {judgement:?}", scenario.name);
        let is_batched =
            |event: &Event| matches!(event.what, What::CallSent { batch: Some(_), .. });
        let is_about_batches = scenario.name.starts_with("batches/");
        assert!(!is_about_batches || history.events.iter().any(is_batched), "{}", scenario.name);
    }
}

fn seeds_go_as_on_the_model() {
    let target = Target::reference().on(postgres());
    for seed in seeds().step_by(2) {
        let run = target.run(&target.generate(seed, pair(seed)), pair(seed), &[]).unwrap();
        let comparison = target.compare_with_model(seed, &run).unwrap();
        assert!(comparison.differences.is_empty(), "seed {seed}: {comparison:?}");
        assert!(comparison.compared * 2 >= comparison.keys.max(1), "seed {seed}: {comparison:?}");
    }
}

/// Two threads take the seeds in opposite orders, so each meets a server with another past.
fn a_seed_repeats_beside_others() {
    let target = Target::reference().on(postgres());
    let commits_work = |&seed: &u64| target.generate(seed, pair(seed)).settings.exactly_once;
    let seeds = Vec::from_iter((0..100).filter(commits_work).take(3));
    assert_eq!(seeds.len(), 3);
    let hash = |&seed: &u64| {
        let run = target.run(&target.generate(seed, pair(seed)), pair(seed), &[]).unwrap();
        assert_eq!(run.judgement.verdict, Verdict::Pass, "seed {seed}: {:?}", run.judgement);
        trace_hash(&run.history)
    };
    std::thread::scope(|scope| {
        let forwards = scope.spawn(|| Vec::from_iter(seeds.iter().map(hash)));
        let mut backwards = Vec::from_iter(seeds.iter().rev().map(hash));
        backwards.reverse();
        assert_eq!(forwards.join().unwrap(), backwards);
    });
}
