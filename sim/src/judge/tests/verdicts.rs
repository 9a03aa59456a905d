//! How findings become a verdict, and what else a judgement holds.

use super::story::{Story, ms, story};
use crate::history::{What, WorldKind};
use crate::judge::{NotifierState, Situation, Verdict};
use crate::terms::Rule::{self, *};

fn named(text: &str) -> Story {
    story(text).with_notifier().set(|setup| setup.generated = false)
}

fn rules(story: &Story) -> Vec<Rule> {
    story.judged().violations.iter().map(|violation| violation.rule).collect()
}

#[test]
fn a_violation_tells_its_story_and_points_at_its_events() {
    let twice = story("0 first starts 1; 40 second starts 1");
    let violation = twice.breaks(RunOnce);
    assert_eq!(
        violation.message,
        "`second` ran at 50 ms, though `first` \
         had held the key since 10 ms, and its lease could not end before 997 ms",
    );
    let last = &twice.history().events[*violation.events.last().unwrap()];
    assert_eq!(last.what, What::RunStarted { run: 1, request: 1 });
}

#[test]
fn what_follows_from_a_violation_is_hidden_but_other_keys_are_not() {
    let spoiled = story(
        "0 a starts 1; 0 b starts 2; 50 a returns 201; 90 b returns 201; 200 c sent 3; 210 c replays b",
    );
    assert_eq!(rules(&spoiled), [RunOnce]);
    assert_eq!(rules(&spoiled.and("300 d sent 1 key=z; 310 d gets 422")), [RunOnce, Mismatch]);
}

#[test]
fn a_failure_of_plain_replay_comes_first() {
    let both = story("0 a served 1 key=a,b; 100 b served 1; 200 c sent 2; 210 c gets 422");
    assert_eq!(rules(&both), [Mismatch, KeySyntax]);
}

#[test]
fn a_known_violation_does_not_fail_the_run_or_hide_a_new_one() {
    let knows = |server: usize| {
        story("0 a starts 1; 0 b starts 2")
            .set(|it| _ = it.servers[server].known.insert(RunOnce, "it reads first".into()))
    };
    let judgement = knows(1).judged();
    assert_eq!(judgement.verdict, Verdict::Known);
    assert_eq!(judgement.violations[0].known.as_deref(), Some("it reads first"));
    assert_eq!(knows(2).judged().verdict, Verdict::Fail);
    let with_new = knows(1).and("300 d sent 1 key=z; 310 d gets 422");
    assert_eq!(
        (with_new.judged().verdict, rules(&with_new)),
        (Verdict::Fail, vec![Mismatch, RunOnce])
    );
}

#[test]
fn an_unmet_step_counts_only_if_no_rule_explains_it() {
    let unmet = story("0 a served 1; 50 unmet");
    assert_eq!(unmet.breaks(Expectation).message, "step 3: it went otherwise");
    assert_eq!(
        unmet.set(|setup| setup.world = WorldKind::Live).judged().verdict,
        Verdict::Inconclusive
    );
    unmet.and("40 b served 2").breaks(RunOnce);
}

#[test]
fn a_named_scenarios_fault_must_bite() {
    let idle = named("1 armed cut-after-write 1; 10 a served 2");
    assert_eq!(idle.judged().verdict, Verdict::Inconclusive);
    idle.set(|setup| setup.generated = true).holds();
    let needless = named("1 a starts 1; 500 a returns 201; 505 fault drop-notifications 2 600");
    assert_eq!(needless.judged().verdict, Verdict::Inconclusive);
    needless.and("100 b sent 2; 900 b replays a").holds();
}

#[test]
fn a_fault_that_needs_traffic_which_the_subject_never_sends_does_not_apply() {
    let silent = named("1 armed hang-publish 1; 10 a served 1; 100 unmet");
    assert_eq!(silent.judged().verdict, Verdict::NotApplicable);
    let announcing = silent.but("100 unmet", "35 a announces");
    assert_eq!(announcing.judged().verdict, Verdict::Inconclusive);
}

#[test]
fn a_fault_that_means_something_else_to_this_subject_does_not_apply() {
    let hung = named("35 fault hang-publish 1 2000; 100 b sent 1; 102 b calls 2010 replied");
    let shared = hung.and("2020 b runs; 2030 b returns 201; 2050 unmet");
    let shared = shared.set(|setup| setup.pair.notifier = crate::terms::Notifier::Valkey);
    assert_eq!(shared.judged().verdict, Verdict::NotApplicable);
    named("1 a served 1; 35 fault hang-publish 1 2000; 100 b served 1 key=z").holds();

    let forged = named("1 a starts 1; 50 fault forge-early 2 50; 100 a returns 201");
    forged.holds();
    let own = forged.set(|it| it.servers[1].layout = crate::profile::Layout::Own);
    assert_eq!(own.judged().verdict, Verdict::NotApplicable);
}

#[test]
fn waits_are_sorted_by_the_notifiers_state() {
    let waiter = story(
        "1 a starts 1; 100 b sent 2; 100 local sent 1; 500 a returns 201; 520 local replays a; 520 b replays a",
    );
    assert_eq!(waiter.judged().waits, [(NotifierState::None, ms(20))]);
    assert_eq!(waiter.with_notifier().judged().waits, [(NotifierState::Healthy, ms(20))]);
    let dropped = waiter.with_notifier().and("505 fault drop-notifications 2 600");
    assert_eq!(dropped.judged().waits, [(NotifierState::Faulty, ms(20))]);
    assert_eq!(waiter.and("505 fault hold-replies 2 510").judged().waits, []);
}

#[test]
fn situations_are_taken_from_the_history() {
    use Situation::*;
    let reached = |text: &str| Vec::from_iter(story(text).judged().situations);
    assert_eq!(reached("0 a served 1; 100 b sent 2; 110 b replays a"), []);
    assert_eq!(reached("0 a starts 1; 1100 b served 2; 1200 a returns 429"), [StaleRelease]);
    assert_eq!(reached("0 a served 1; 21000 b served 2"), [RunAfterTtl]);
    assert_eq!(
        reached("0 a served 1; 50 fault wipe-database 1 60; 100 b served 2"),
        [RunAfterDataLoss]
    );
    assert_eq!(
        reached(
            "0 a starts 1; 100 b sent 2; 500 a returns 201; 504 b calls 506 replied; 505 b notifies 2; 509 b replays a"
        ),
        [WakeDuringClaim, DuplicateAnsweredFirst],
    );
}
