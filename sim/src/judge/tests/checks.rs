//! A pass says what it checked.

use super::story::{Story, story};
use crate::judge::Verdict;
use crate::terms::Rule::{self, *};

fn waived(cause: &str) -> (u64, Vec<(String, u64)>) {
    (0, vec![(cause.to_owned(), 1)])
}

fn made(count: u64) -> (u64, Vec<(String, u64)>) {
    (count, Vec::new())
}

fn naming(story: &Story, rule: Rule) -> Story {
    story.set(|setup| setup.checks = vec![rule])
}

#[test]
fn a_rule_counts_only_where_its_situation_arose() {
    let plain = story("0 a served 1");
    let arisen = [
        (RunOnce, "100 b sent 2; 110 b replays a"),
        (TrueReplay, "100 b sent 2; 110 b replays a"),
        (Mismatch, "100 b sent 2 body=b; 110 b gets 422"),
        (Isolation, "100 b served 2 key=z"),
        (KeySyntax, "100 b sent 2 key=a,b; 110 b gets 400"),
        (Expiry, "21000 b served 2"),
        (FailClosed, "90 fault refuse-writes 2 200; 100 b sent 2 key=z; 110 b gets 503"),
        (HonestConflict, "40 b starts 1 key=z; 100 c sent 2 key=z; 110 c gets 409"),
        (Deadline, "40 b starts 1 key=z; 100 c sent 2 key=z; 110 c gets 409"),
        (Takeover, "40 b starts 1 key=z; 1100 c starts 2 key=z"),
        (Linearizable, "40 b starts 1 key=z; 1100 c starts 2 key=z"),
        (
            Fencing,
            "40 b starts 1 key=z; 1100 c served 2 key=z; 1200 b returns 201; 1300 d sent 3 key=z; 1310 d replays c",
        ),
        (PollBound, "40 b starts 1 key=z; 100 c sent 2 key=z; 110 b returns 201; 120 c replays b"),
        (Unhindered, "90 fault close-listener 2 90; 100 b served 2 key=z"),
    ];
    for (rule, more) in arisen {
        assert_eq!(plain.checks(rule), made(0), "{rule}");
        let longer = plain.and(more).behaving("in_flight = 'reject'");
        naming(&longer, rule).holds();
        assert_eq!(longer.checks(rule), made(1), "{rule}");
    }
}

#[test]
fn a_check_that_an_allowance_rules_out_is_counted_with_its_cause() {
    let retried = story("0 a served 1; 3000 b served 2");
    assert_eq!(
        retried.and("22 fault cut-before-write 1 23").checks(RunOnce),
        waived("cut-before-write")
    );
    assert_eq!(retried.and("50 fault wipe-database 1 60").checks(RunOnce), waived("wipe-database"));
    assert_eq!(
        story("0 a starts 1; 20 a throws; 30 a gets 500").checks(Survives),
        waived("handler-threw")
    );
    let waiter =
        story("0 a starts 1; 100 b sent 2; 500 a returns 201; 900 b replays a").with_notifier();
    assert_eq!(
        waiter.and("505 fault drop-notifications 2 600").checks(PromptWake),
        waived("drop-notifications")
    );
    assert_eq!(waiter.and("530 stalled 25").checks(PromptWake), waived("busy-machine"));
}

#[test]
fn a_quick_answer_is_no_check_of_a_wake_if_a_poll_was_due() {
    let quick = story(
        "0 a starts 1; 4 a calls 5 replied; 100 b sent 2; 102 b calls 103 replied; 480 b calls 481 replied; \
         500 a returns 201; 504 a calls 505 replied; 520 b replays a",
    )
    .with_notifier();
    assert_eq!(quick.checks(PromptWake), made(1));
    assert_eq!(quick.and("440 b calls 441 replied").checks(PromptWake), made(0));
}

#[test]
fn a_run_that_never_checks_its_rule_is_inconclusive() {
    let reason = |story: Story| {
        let judgement = naming(&story, RunOnce).judged();
        assert_eq!(judgement.verdict, Verdict::Inconclusive);
        judgement.reason.unwrap()
    };
    assert!(reason(story("0 a served 1")).contains("nothing happened"));
    let excused = story("0 a served 1; 50 fault wipe-database 1 60; 3000 b served 2");
    assert!(reason(excused).ends_with("waived, for `wipe-database`"));
}

#[test]
fn the_probes_at_the_end_do_not_stand_in_for_a_scenario() {
    let served = story("10 p served 1; 12 p calls 14 replied; 32 p calls 34 replied");
    assert_eq!(served.and("0 settling").checks(StoredBeforeAnswer), made(0));
    assert_eq!(served.and("90 settling").checks(StoredBeforeAnswer), made(1));
}

#[test]
fn where_no_call_is_seen_only_a_kill_shows_that_a_response_was_stored_first() {
    let replayed = story("0 a served 1; 100 b sent 2; 110 b replays a");
    assert_eq!(replayed.checks(StoredBeforeAnswer), made(0));
    assert_eq!(replayed.and("31 fault kill-server 1 90").checks(StoredBeforeAnswer), made(1));
}
