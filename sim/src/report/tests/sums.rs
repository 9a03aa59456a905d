//! Verdicts, counts and limits.

use std::collections::BTreeSet;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::report_of;
use super::sample::{PAIR, checked, failed, passed, scenario};
use crate::history::What;
use crate::judge::{NotifierState, Situation, Verdict};
use crate::report::results::GENERATED;
use crate::report::{Report, Run, trace_hash};
use crate::terms::Rule;

fn mixed(seed: usize) -> Run {
    let name = format!("seed-{seed}");
    match seed % 10 {
        0 => passed(&format!("named-{seed}")),
        1 => checked(passed(&name), Rule::Survives, seed as u64, &[("kill-server", 1)]),
        2 => failed(&name, Rule::PollBound, 0),
        _ => Run {
            shrunk: (seed % 41 == 40).then(|| name.clone()),
            ..failed(&name, Rule::RunOnce, 0)
        },
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_order_of_adding_and_merging_gives_the_same_report(
        seeds in Just(Vec::from_iter(0..120)).prop_shuffle(),
        share in 1..120_usize,
    ) {
        let worker = |seeds: &[usize]| {
            let mut report = report_of(seeds.iter().copied().map(mixed));
            seeds.iter().for_each(|seed| report.doubt(format!("doubt {seed}")));
            report.count("twins", seeds.len() as u64);
            report
        };
        let mut merged = Report::default();
        seeds.chunks(share).for_each(|seeds| merged.merge(worker(seeds)));
        prop_assert!(merged == worker(&Vec::from_iter(0..120)));
    }
}

#[test]
fn a_long_sweep_is_counted_in_full_and_kept_in_part() {
    let sweep = |seeds| {
        let runs = (1000..1000 + seeds).map(|seed| format!("seed-{seed}"));
        report_of(runs.flat_map(|name| {
            let waiving = checked(passed(&name), Rule::Survives, 2, &[("kill-server", 1)]);
            [waiving, failed(&name, Rule::RunOnce, 0)]
        }))
    };
    // The names of failing seeds, which a baseline needs, have a limit of their own.
    let size = |report: &Report| {
        let rest = Report { seed_failures: BTreeSet::new(), ..report.clone() };
        serde_json::to_string(&rest).unwrap().len()
    };
    let (short, long) = (sweep(100), sweep(2000));
    assert!(size(&long) < size(&short) + 100);
    assert_eq!(long.seed_failures.len(), 2000);
    let json = long.json();
    assert_eq!((&json["runs"], &json["requests"]), (&json!(4000), &json!(8000)));
    assert_eq!(json["pairs"][0]["broken"], json!({ "run-once": 2000 }));
    let results = json["results"].as_array().unwrap();
    assert_eq!(results.len(), GENERATED.listed);
    assert_eq!(
        results.iter().filter(|it| it["history"].is_string()).count(),
        GENERATED.with_history
    );
}

#[test]
fn a_shrunk_failure_and_a_rare_rule_are_kept_among_many_failures() {
    let mut report =
        report_of((0..200).map(|seed| failed(&format!("seed-{seed}"), Rule::RunOnce, 0)));
    report
        .add(Run { shrunk: Some("steps = []".to_owned()), ..failed("seed-998", Rule::RunOnce, 0) });
    report.add(failed("seed-999", Rule::Fencing, 0));
    let json = report.json();
    let kept = json["results"].as_array().unwrap().iter().filter(|it| it["timeline"].is_string());
    assert_eq!(
        Vec::from_iter(kept.map(|it| &it["scenario"])),
        ["seed-0", "seed-1", "seed-998", "seed-999"]
    );
}

#[test]
fn the_verdict_is_the_worst_of_the_runs_and_the_findings() {
    let mut report = Report::new("conform");
    report.skip(&scenario("restart", &[]), PAIR, "the database is not ours".to_owned());
    assert_eq!(report.verdict(), Verdict::NotApplicable);
    report.add(passed("a"));
    assert_eq!(report.verdict(), Verdict::Pass);
    let mut known = failed("b", Rule::Fencing, 0);
    known.judgement.verdict = Verdict::Known;
    known.judgement.violations[0].known = Some("no tokens".to_owned());
    report.add(known);
    assert_eq!(report.verdict(), Verdict::Known);
    report.doubt("slow machine".to_owned());
    assert_eq!(report.verdict(), Verdict::Inconclusive);
    report.fail("a trace differs".to_owned());
    assert_eq!(report.verdict(), Verdict::Fail);
    report.add(failed("c", Rule::Expiry, 0));
    assert_eq!(Vec::from_iter(report.tallies.total().known.into_keys()), [Rule::Fencing]);
}

#[test]
fn coverage_is_decided_after_merging() {
    let shard = |situations: &[Situation]| {
        let mut run = passed("seed-1");
        run.judgement.situations.extend(situations);
        let mut report = report_of([run]);
        report.count_for_coverage(1_000);
        report
    };
    let mut report = shard(&Situation::ALL[1..]);
    assert_eq!(report.verdict(), Verdict::Pass);
    report.merge(shard(&[]));
    assert_eq!(report.verdict(), Verdict::Inconclusive);
    assert!(
        report.terminal(None, false).contains(&format!("never reached: {}", Situation::ALL[0]))
    );
    report.merge(shard(&Situation::ALL[..1]));
    assert_eq!(report.verdict(), Verdict::Pass);
}

#[test]
fn percentiles_are_by_rank_and_to_two_digits() {
    let mut run = passed("seed-1");
    let waits = (0..=200).map(|step| Duration::from_micros(step * 1_234));
    run.judgement.waits = waits.map(|wait| (NotifierState::Healthy, wait)).collect();
    let expected = json!({ "count": 201, "p50_ms": 120.0, "p99_ms": 240.0, "max_ms": 250.0 });
    assert_eq!(report_of([run]).json()["pairs"][0]["waits"], json!({ "healthy": expected }));
}

#[test]
fn the_trace_hash_sees_the_set_up_the_times_and_the_events() {
    let history = passed("a").history;
    let mut changed = [history.clone(), history.clone(), history.clone(), history.clone()];
    changed[1].setup.settings.lease *= 2;
    changed[2].events[3].at += Duration::from_micros(1);
    changed[3].events[0].what = What::Subscribed { server: 1 };
    assert_eq!(trace_hash(&history), trace_hash(&changed[0]));
    assert_eq!(BTreeSet::from_iter(changed.iter().map(trace_hash)).len(), 4);
    let twice = |name| report_of([passed(name), passed(name)]).json()["trace_hash"].clone();
    assert_ne!(twice("seed-1"), twice("seed-2"));
}

#[test]
fn json_has_the_fixed_keys_and_lists_all_but_passing_generated_runs() {
    let mut report = report_of([passed("seed-1"), passed("a"), failed("b", Rule::RunOnce, 0)]);
    report.skip(&scenario("c", &[]), PAIR, "needs a notifier".to_owned());
    let json = report.json();
    let fixed =
        ["format", "verdict", "runs", "requests", "simulated_seconds"].map(|key| &json[key]);
    assert_eq!(json!(fixed), json!([1, "fail", 3, 6, 3.56]));
    let results = json["results"].as_array().unwrap().iter().map(|it| {
        json!([
            it["scenario"],
            it["store"],
            it["notifier"],
            it["verdict"],
            it["violations"][0]["rule"]
        ])
    });
    let expected = [
        json!(["a", "postgres", "valkey", "pass", null]),
        json!(["b", "postgres", "valkey", "fail", "run-once"]),
        json!(["c", "postgres", "valkey", "not-applicable", null]),
    ];
    assert_eq!(Vec::from_iter(results), expected);

    let mut live = passed("a");
    live.history.setup.world = crate::history::WorldKind::Live;
    assert_eq!(report_of([live]).json().get("trace_hash"), None);
}
