//! The claim itself, in simulation: a notifier changes how long waiting takes, and nothing else.

use std::time::Duration;

use idemlab::history::{History, What};
use idemlab::judge::{NotifierState, Verdict};
use idemlab::report::{Report, Run};
use idemlab::scenario;
use idemlab::search::{Target, Twins};
use idemlab::terms::{Database, Notifier, Pair};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn run(name: &str, pair: Pair) -> Run {
    let scenario = scenario::select(&[name.to_owned()]).unwrap().remove(0);
    Target::reference().run(&scenario, pair, &[name]).unwrap()
}

/// When server 2 sent each store call about the first request's key, from its first such call.
fn tries(history: &History) -> Vec<u128> {
    let is_try = |what: &What| matches!(what, What::CallSent { server: 2, about: Some(0), .. });
    let times: Vec<Duration> =
        history.events.iter().filter(|event| is_try(&event.what)).map(|event| event.at).collect();
    times.iter().map(|&at| (at - times[0]).as_millis()).collect()
}

#[test]
fn with_no_notifier_the_tries_on_the_wire_follow_the_schedule() {
    for &store in Database::BUILT_IN {
        let seen =
            tries(&run("waiting/poll-schedule", Pair { store, notifier: Notifier::None }).history);
        let scheduled = [0, 50, 150, 350, 750, 1550, 2550];
        assert_eq!(seen.len(), scheduled.len(), "{store}: {seen:?}");
        // One tick, and one round trip to the store, of 1 ms each.
        assert!(
            seen.iter().zip(scheduled).all(|(seen, due)| seen.abs_diff(due) <= 2),
            "{store}: {seen:?}"
        );
    }
}

#[test]
fn a_healthy_notifier_is_faster_than_a_faulty_one() {
    for pair in Pair::all().filter(|pair| pair.notifier != Notifier::None) {
        // The later waits are the trials of its `prove` step.
        let [(NotifierState::Healthy, woken), ..] = run("wakes/complete", pair).judgement.waits[..]
        else {
            panic!("{pair}")
        };
        let [(NotifierState::Faulty, polled)] =
            run("notifications/dropped", pair).judgement.waits[..]
        else {
            panic!("{pair}")
        };
        assert!(woken * 20 < polled, "{pair}: {woken:?} and {polled:?}");
    }
}

fn twins_with_a_changed_event(change: impl Fn(&mut History, usize)) -> Twins {
    let pair = Pair { store: Database::Valkey, notifier: Notifier::Valkey };
    let mut twins = Twins::run(&Target::reference(), 0, pair).unwrap();
    let history = &mut twins.faulty.history;
    let is_replay = |what: &What| matches!(what, What::Answered { response, .. } if response.header("idempotent-replayed").count() > 0);
    let replays: Vec<usize> =
        (0..history.events.len()).filter(|&index| is_replay(&history.events[index].what)).collect();
    replays.into_iter().take(10).for_each(|index| change(history, index));
    twins
}

#[test]
fn twins_whose_clients_got_different_answers_differ() {
    let twins = twins_with_a_changed_event(|history, index| {
        if let What::Answered { response, .. } = &mut history.events[index].what {
            response.status = 409;
        }
    });
    let mut report = Report::new("sim");
    twins.add_to(&mut report);
    let json = report.json();
    assert!(json["failures"][0].as_str().unwrap().contains("got status 409"), "{json}");
    let histories = json["results"].as_array().unwrap().iter().map(|run| &run["history"]);
    assert_eq!(histories.filter(|file| file.is_string()).count(), 3);
}

#[test]
fn a_faulty_twin_that_answers_after_the_next_poll_differs() {
    let twins = twins_with_a_changed_event(|history, index| {
        history.events[index].at += Duration::from_millis(1_200)
    });
    let differences = twins.compare().differences;
    assert!(differences[0].contains("past the run's end"), "{differences:?}");
}

fn any_pair() -> impl Strategy<Value = Pair> {
    prop::sample::select(Pair::all().collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 12,
        // A smaller seed is no simpler a scenario.
        max_shrink_iters: 0,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn twins_agree_on_who_ran_and_what_each_client_got(seed in 0..1_u64 << 40, pair in any_pair()) {
        let twins = Twins::run(&Target::reference(), seed, pair).unwrap();
        let comparison = twins.compare();
        prop_assert_eq!(comparison.differences, Vec::<String>::new());
        prop_assert!(comparison.compared * 2 >= comparison.keys);
        for run in [twins.healthy, twins.faulty, twins.none] {
            prop_assert_eq!(run.judgement.verdict, Verdict::Pass, "{:?}", run.judgement.violations);
        }
    }

    #[test]
    fn a_generated_scenario_has_a_hundred_requests_and_breaks_no_rule(seed in 0..1_u64 << 40, pair in any_pair()) {
        let target = Target::reference();
        let scenario = target.generate(seed, pair);
        let requests = scenario.steps.iter().filter_map(|step| step.as_send()).count();
        prop_assert!(requests >= 100 || scenario.has_load());
        let judgement = target.run(&scenario, pair, &[]).unwrap().judgement;
        prop_assert_eq!(judgement.verdict, Verdict::Pass, "{:?}", judgement.violations);
    }
}

/// A failing seed is saved as a file, which must play as the seed did.
#[test]
fn a_generated_scenario_survives_being_written_and_read() {
    for (seed, pair) in (0..60).zip(Vec::from_iter(Pair::all()).into_iter().cycle()) {
        let scenario = Target::reference().generate(seed, pair);
        let written = scenario::Scenario::parse(&scenario.name, &scenario.to_toml()).unwrap();
        assert_eq!(written, scenario);
    }
}
