//! What the trials of a `prove` step show.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::story::{Story, story};
use crate::judge::Verdict::{self, *};
use crate::terms::Rule::{PromptWake, Recovery};

/// Pairs of trials, each with the milliseconds from the handler's end to the waiter's answer: with
/// the notification, and with it held back. A hop is 25 ms, as in a live run.
fn trials(pairs: impl IntoIterator<Item = (u64, u64)>) -> Story {
    trials_with(false, pairs)
}

/// With `holds_up_tries`, the reply to each waiter's call is held across the handler's end.
fn trials_with(holds_up_tries: bool, pairs: impl IntoIterator<Item = (u64, u64)>) -> Story {
    let trial = |(n, delay): (u64, u64)| {
        let (at, ended) = (2_000 * n + 1_000, 2_000 * n + 1_500);
        let mut holding = match n % 2 {
            0 => format!("{} trial w{n}", at + 1_500),
            _ => format!(
                "{} armed delay-notifications 2; {} trial w{n} {}",
                at + 200,
                at + 1_500,
                n / 2 + n * u64::from(holds_up_tries)
            ),
        };
        if holds_up_tries {
            let (from, to) = (ended - 100, ended + 1);
            holding +=
                &format!("; {from} w{n} calls {to} replied; {from} fault hold-replies 2 {to}");
            for sent in [at + 2, to] {
                holding += &format!("; {sent} h{n} calls {} replied", sent + 1);
            }
        }
        format!(
            "{at} h{n} starts 1 key=k{n}; {} w{n} sent 2 key=k{n}; {ended} h{n} ends 201; {} h{n} gets own; \
             {} w{n} replays h{n}; {holding}",
            at + 20,
            ended + 3,
            ended + delay,
        )
    };
    let delays = pairs.into_iter().flat_map(|(notified, held)| [notified, held]);
    story(&Vec::from_iter((0..).zip(delays).map(trial)).join(";"))
        .with_notifier()
        .with_lease(10_000)
        .set(|setup| setup.precision.hop = super::story::ms(25))
}

fn verdict(pairs: impl IntoIterator<Item = (u64, u64)>) -> Verdict {
    trials(pairs).judged().verdict
}

#[test]
fn twelve_quicker_pairs_prove_a_wake() {
    assert_eq!(verdict([(5, 45); 11]), Inconclusive);
    assert_eq!(verdict([(5, 45); 12]), Pass);
    assert_eq!(trials([(5, 45); 12]).checks(PromptWake), (1, Vec::new()));
}

#[test]
fn five_pairs_that_are_no_quicker_refute_it() {
    assert_eq!(verdict([(190, 195); 4]), Inconclusive);
    let violation = trials([(190, 195); 5]).breaks(PromptWake);
    assert!(violation.rests_on_timing && violation.message.contains("in 5 of 5 pairs"));
}

#[test]
fn a_slow_trial_costs_three_more_pairs() {
    let after_one = |more| verdict([(300, 45)].into_iter().chain(vec![(5, 45); more]));
    assert_eq!([after_one(14), after_one(15)], [Inconclusive, Pass]);
}

#[test]
fn a_waiter_that_is_prompt_either_way_shows_nothing() {
    assert_eq!(verdict([(5, 6); 6]), NotApplicable);
}

#[test]
fn a_try_of_two_calls_that_finds_the_ending_by_itself_shows_nothing() {
    let judged = trials_with(true, [(20, 5); 6]).judged();
    assert_eq!(judged.verdict, NotApplicable, "{:?}", judged.violations);
    trials_with(true, [(400, 400); 5]).breaks(PromptWake);
    trials([(20, 5); 5]).breaks(PromptWake);
}

#[test]
fn after_a_listener_fault_the_experiment_is_about_recovery() {
    let closed = "10 fault close-listener 2 10; 10 server 2 unsubscribed";
    let away = trials([(190, 195); 5]).and(closed);
    assert_eq!(away.judged().verdict, Inconclusive);
    away.behaving("relisten_within = '100ms'").breaks(Recovery);
    away.and("50 server 2 subscribed").breaks(Recovery);
}

#[test]
fn no_deaf_server_with_random_polls_passes() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for _ in 0..100 {
        let mut delay = || if random.random() { 5 } else { random.random_range(5..200) };
        assert_ne!(verdict(Vec::from_iter((0..40).map(|_| (delay(), delay())))), Pass);
    }
}
