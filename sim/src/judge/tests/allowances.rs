//! Allowances come from the harness, cover no more than they must, and end.

use super::story::{Story, story};
use crate::judge::{AllowanceKind, Verdict};
use crate::terms::FaultKind;
use crate::terms::Rule::{self, *};

/// `text`, whose times count from a minute after `kind` hit servers 1 and 2 and was healed.
fn a_minute_after(kind: FaultKind, text: &str) -> Story {
    let later = |statement: &str| {
        let (at, rest) = statement.trim().split_once(' ').unwrap();
        format!("{} {rest}", at.parse::<u64>().unwrap() + 60_000)
    };
    let shifted = Vec::from_iter(text.split(';').map(later)).join(";");
    story(&shifted)
        .with_notifier()
        .and(&format!("100 fault {kind} 1 3000; 100 fault {kind} 2 3000"))
}

#[test]
fn no_fault_excuses_anything_a_minute_after_it_healed() {
    let bugs = [
        ("0 a served 1; 3000 b served 2", RunOnce),
        ("0 a sent 1; 10 a gets 503", Survives),
        ("0 a starts 1; 100 b sent 2; 500 a returns 201; 2000 b replays a", PollBound),
    ];
    for &kind in FaultKind::ALL {
        for (text, rule) in bugs {
            a_minute_after(kind, text).breaks(rule);
        }
        let deaf =
            a_minute_after(kind, "0 a starts 1; 100 b sent 2; 500 a returns 201; 900 b replays a");
        assert!(
            matches!(deaf.judged().violations[..], [ref it] if [PromptWake, Recovery].contains(&it.rule)),
            "{kind}"
        );
    }
}

#[test]
fn a_server_backs_off_for_as_long_as_its_profile_says() {
    let refused = story("100 fault refuse-writes 1 200; 3000 a sent 1; 3010 a gets 503");
    assert!(refused.breaks(Survives).message.contains("`store_back_off`"));
    refused.behaving("store_back_off = '5s'").holds();
    let much_later = refused.but("3000 a sent 1; 3010", "9000 a sent 1; 9010");
    much_later.behaving("store_back_off = '5s'").breaks(Survives);
    much_later.behaving("store_back_off = 'never'").holds();
    refused.but("a sent 1", "a sent 2").behaving("store_back_off = '5s'").breaks(Survives);
}

#[test]
fn a_doubling_pause_may_outlast_an_outage_by_as_long_again() {
    let refused = story("0 fault stop-database 1 4000; 8900 a sent 1; 8910 a gets 503");
    refused.holds();
    refused.but("89", "91").breaks(Survives);
    refused.behaving("reconnects = 'steady'").breaks(Survives);
}

#[test]
fn a_back_off_begins_when_the_failure_reaches_the_server() {
    let held = story(
        "0 a starts 1; 4 a calls 5 replied; 100 a ends 201; 102 fault hold-replies 1 400; \
         104 a calls 400 refused; 104 fault refuse-writes 1 104; 300 fault close-listener 1 300; 1420 a gets own",
    );
    held.with_notifier().holds();
    held.with_notifier().but("1420", "1440").breaks(Unhindered);
}

#[test]
fn a_pool_may_fail_once_on_a_connection_that_a_restart_closed() {
    let failed = story("0 fault restart-database 1 100; 9000 a sent 1; 9010 a gets 503");
    failed.breaks(Survives);
    failed.and("9004 server 1 uses-closed").holds();
    // The listener's connection is no reason to fail a request.
    failed
        .with_notifier()
        .and("5000 fault close-listener 1 5000; 9004 server 1 uses-closed")
        .breaks(Unhindered);
    let reconnected = story(
        "0 fault restart-database 1 100; 9000 a served 1; 9002 server 1 uses-closed; 9005 a calls 9006 replied; \
         9024 a calls 9025 replied; 12000 b served 2; 12004 b calls 12005 replied; 12024 b calls 12025 replied",
    );
    reconnected.breaks(RunOnce);
}

#[test]
fn a_subject_earns_nothing_by_its_own_behaviour() {
    let failed = story("0 a sent 1; 900 a gets 503");
    failed.and("4 a calls 890 replied").breaks(Survives);
    failed.and("4 a calls 5 reply-lost").breaks(Survives);
    failed.and("4 a calls 5 failed").breaks(Survives);
    failed.and("4 a calls 5 reply-lost; 5 fault cut-after-write 1 5").holds();
}

#[test]
fn a_call_may_wait_for_the_locks_of_a_server_that_is_held_up() {
    let blocked = story("0 a sent 1; 4 a calls 1500 replied; 1510 a runs");
    blocked.breaks(PollBound);
    blocked.and("2 fault pause-server 2 1499").holds();
    blocked.and("2 fault hold-calls 2 10").breaks(PollBound);
}

#[test]
fn a_publisher_fault_does_not_excuse_the_write_that_announces() {
    let announcing = story("0 a starts 1; 4 a calls 5 replied; 20 a ends 201; 24 a calls 25 refused; 24 a announces within")
        .with_notifier()
        .set(|setup| setup.pair.notifier = crate::terms::Notifier::Valkey);
    let failed = announcing.and("24 fault fail-publish 1 900");
    failed.and("30 a gets 500").breaks(Unhindered);
    failed.and("30 a gets own").breaks(StoredBeforeAnswer);
    let hung = announcing
        .but("25 refused", "900 replied")
        .and("24 fault hang-publish 1 900; 910 a gets own");
    hung.breaks(Unhindered);
}

#[test]
fn a_dropped_notification_excuses_only_its_own_key() {
    let two = story(
        "0 a starts 1; 0 x starts 1 key=x; 100 b sent 2; 500 a returns 201; 505 fault drop-notifications 2 2000; 900 b replays a",
    )
    .with_notifier();
    let dropping = |request| {
        let mut history = two.history();
        for event in &mut history.events {
            if let crate::history::What::FaultHit { about, .. } = &mut event.what {
                *about = Some(request);
            }
        }
        crate::judge::judge(&history).verdict
    };
    assert_eq!([dropping(0), dropping(1)], [Verdict::Pass, Verdict::Fail]);
}

#[test]
fn a_renewed_lease_is_safe_again_a_lease_after_its_setback() {
    let renewing = story("0 a starts 1; 1500 fault pause-server 1 1600; 2400 b starts 2; 4000 end")
        .behaving("renews = true");
    renewing.holds();
    renewing.but("2400", "2700").breaks(RunOnce);
}

#[test]
fn a_server_need_not_start_without_its_store() {
    let crashed = story("100 fault restart-server 1 900; 500 server 1 crashed");
    crashed.breaks(Survives);
    crashed.and("50 fault stop-database 1 2000").holds();
    crashed.and("50 fault stop-database 1 400").breaks(Survives);
    story("50 fault stop-database 1 2000; 500 server 1 crashed").breaks(Survives);
}

#[test]
fn the_manual_shows_which_rules_each_allowance_relaxes() {
    let manual = include_str!("../../../../docs/rules.md");
    let rules_in =
        |cell: &str| Vec::from_iter(cell.split('`').filter_map(|word| word.parse::<Rule>().ok()));
    let row = |start: String| manual.lines().find(|line| line.starts_with(&start)).expect(&start);
    for &kind in AllowanceKind::ALL {
        let cell = row(format!("| `{kind}` |")).rsplit('|').nth(1).unwrap();
        let mut shown = rules_in(cell);
        for group in
            ["records", "service", "wakes"].into_iter().filter(|group| cell.contains(group))
        {
            shown.extend(rules_in(row(format!("- *{group}*"))));
        }
        shown.sort();
        shown.dedup();
        assert_eq!(
            shown,
            Vec::from_iter(Rule::ALL.iter().copied().filter(|&rule| kind.relaxes(rule))),
            "{kind}"
        );
    }
}
