//! Each built-in scenario, on each pair where it applies, as a test of its own. So is each file in
//! `found/`: a shrunk seed that once failed, and that depends on the reference's exact timing.

use idemlab::judge::Verdict;
use idemlab::report::Report;
use idemlab::scenario::{self, Scenario};
use idemlab::search::Target;
use idemlab::terms::Pair;
use libtest_mimic::{Arguments, Failed, Trial};

fn main() {
    let mut trials = Vec::new();
    for scenario in scenario::built_in().into_iter().chain(found()) {
        for pair in
            Pair::all().filter(|&pair| Target::reference().obstacle(&scenario, pair).is_none())
        {
            let scenario = scenario.clone();
            trials.push(Trial::test(format!("{} on {pair}", scenario.name), move || {
                passes(&scenario, pair)
            }));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn found() -> impl Iterator<Item = Scenario> {
    let mut paths = Vec::from_iter(
        std::fs::read_dir("tests/found").unwrap().map(|entry| entry.unwrap().path()),
    );
    paths.sort();
    paths.into_iter().map(|path| Scenario::load(&path).unwrap())
}

fn passes(scenario: &Scenario, pair: Pair) -> Result<(), Failed> {
    let mut report = Report::new("sim");
    report.add(Target::reference().run(scenario, pair, &[&scenario.name])?);
    match report.verdict() {
        Verdict::Pass => Ok(()),
        _ => Err(report.terminal(None, false).into()),
    }
}
