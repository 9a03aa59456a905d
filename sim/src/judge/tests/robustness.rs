//! The judge takes any history that hangs together, however senseless or large.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::story::story;
use crate::judge::judge;
use crate::terms::FaultKind;

const REQUESTS: [&str; 4] = ["a", "b", "c", "d"];

/// Each request is sent first, and two have run, so that any of these can follow in any order.
fn statement() -> impl Strategy<Value = String> {
    let verbs = [
        "runs",
        "gets 409",
        "gets 422",
        "gets 503",
        "gets 400",
        "gets 200",
        "replays a",
        "replays b",
        "breaks",
        "leaves",
        "notifies 2",
        "announces",
    ];
    let of_request = (select(&REQUESTS[..]), select(verbs.to_vec()))
        .prop_map(|(name, verb)| format!("{name} {verb}"));
    let of_run = (
        select(vec!["a", "b", "c"]),
        select(vec!["ends 201", "returns 429", "throws", "abandoned"]),
    );
    let fates = select(vec!["replied", "failed", "reply-lost", "discarded"]);
    let of_server =
        (0..4, select(vec!["subscribed", "unsubscribed", "subscribing", "crashed", "uses-closed"]));
    let at = 20..30_000_u64;
    (at.clone(), at, 0..4_u8, select(FaultKind::ALL), of_request, of_run, fates, of_server, 0..9)
        .prop_map(
            |(at, other, server, kind, of_request, (name, verb), fate, (whose, does), choice)| {
                match choice {
                    0 => format!("{at} fault {kind} {} {}", server.max(1), at + other),
                    1 => format!("{at} {name} {verb}"),
                    2 => format!("{at} {name} calls {} {fate}", at + other / 100),
                    3 => format!("{at} server {whose} {does}"),
                    4 => format!("{at} stalled {other}"),
                    5 => {
                        format!("{at} trial {name}; {at} trial d 0; 19 armed delay-notifications 2")
                    }
                    _ => format!("{at} {of_request}"),
                }
            },
        )
}

fn length() -> impl Strategy<Value = Duration> {
    select(vec![
        Duration::ZERO,
        Duration::from_millis(2),
        Duration::from_secs(1),
        Duration::from_secs(9),
        Duration::MAX,
    ])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_history_makes_it_panic(
        statements in prop::collection::vec(statement(), 0..16),
        [lease, wait, ttl, hop, poll] in [length(), length(), length(), length(), length()],
        [is_strict, is_endless, renews, is_generated] in any::<[bool; 4]>(),
    ) {
        let opening = "0 a starts 1; 0 b starts 2; 0 c starts 0 body=b; 0 d sent 2; 11 a ends 201; 11 b ends 429";
        let history = story(opening).and(&statements.join(";")).with_notifier().set(|setup| {
            (setup.settings.lease, setup.settings.wait, setup.settings.ttl) = (lease, wait, ttl);
            (setup.precision.hop, setup.generated) = (hop, is_generated);
            for server in &mut setup.servers {
                (server.behaviour.renews, server.behaviour.max_poll) = (renews, poll);
                if is_strict {
                    server.behaviour = server.behaviour.clone().strict();
                }
                if is_endless {
                    let behaviour = &mut server.behaviour;
                    (behaviour.store_back_off, behaviour.relisten_within, behaviour.store_deadline) = (None, None, None);
                }
            }
        }).history();
        for violation in judge(&history).violations {
            prop_assert!(violation.events.is_sorted() && violation.events.last() < Some(&history.events.len()));
            prop_assert!(!violation.events.is_empty());
        }
    }
}

#[test]
fn a_key_with_thousands_of_runs_and_waiters_is_decided() {
    let round = |n: u64| {
        let (at, waiter) = (100 * n, 100 * n + 15);
        format!(
            "{at} r{n} starts 1; {waiter} w{n} sent 2; {} r{n} returns 429; {} w{n} runs; {} w{n} returns 429",
            at + 30,
            at + 50,
            at + 60
        )
    };
    story(&(0..2_000).map(round).collect::<Vec<_>>().join(";")).holds();
    let crowd = (0..2_000).map(|n| format!("{} w{n} sent 2; 1520 w{n} replays b", 20 + n / 2));
    story("0 a starts 1; 1100 b starts 1; 1500 b returns 201")
        .and(&crowd.collect::<Vec<_>>().join(";"))
        .holds();
}
