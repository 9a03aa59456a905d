//! The rules about how long things take.

use super::story::{Story, ms, story};
use crate::terms::Rule::*;
use crate::terms::{Database, Notifier, Pair};

/// `b` waits on server 2 for a run on server 1 that is answered at 1,010 ms.
fn waiter() -> Story {
    story("1 a starts 1; 100 b sent 2; 1000 a returns 201").with_lease(10_000)
}

#[test]
fn a_waiter_learns_of_a_complete_by_its_next_poll() {
    waiter().and("2030 b replays a").holds();
    let late = waiter().and("2100 b replays a");
    assert!(late.breaks(PollBound).rests_on_timing);
    late.behaving("max_poll = '2s'").holds();
    late.and("1500 fault hold-calls 2 1600").holds();
    late.and("1500 fault pause-server 2 1600").holds();
    late.and("1600 stalled 100").holds();
    late.and("1500 fault hold-calls 3 1600").breaks(PollBound);
    late.with_notifier().and("1005 fault drop-notifications 2 1100").breaks(PollBound);
    waiter().and("3105 b gets 409").breaks(PollBound);
    waiter().and("2500 end").breaks(PollBound);
}

#[test]
fn a_waiter_learns_of_a_release_by_its_next_poll_unless_another_took_the_key() {
    let released = waiter().but("returns 201", "returns 429");
    released.and("2030 b runs").holds();
    released.and("2100 b runs").breaks(PollBound);
    released.and("1500 c starts 3; 3105 b gets 409").holds();
    released.and("3105 b gets 409").behaving("waiter_takes_over = false").holds();
    let asked = "5 a calls 6 replied; 1004 a calls 1005 replied; 1650 b calls 1651 replied; 3105 b gets 409";
    released.and(asked).breaks(Expiry);
}

#[test]
fn a_late_waiter_is_blamed_on_the_record_only_if_it_asked_while_the_key_lived() {
    let late = waiter()
        .and("5 a calls 6 replied; 1004 a calls 1005 replied; 3000 b runs")
        .with_lease(1_500)
        .set(|setup| setup.settings.ttl = ms(1_500));
    late.and("1300 b calls 1301 replied").breaks(StoredBeforeAnswer);
    late.and("1700 b calls 1701 replied").breaks(PollBound);
}

#[test]
fn a_doubling_schedule_is_held_to_its_current_gap() {
    let early = story("0 a starts 1; 100 b sent 2; 290 a returns 201").strict();
    early.and("520 b replays a").holds();
    early.and("560 b replays a").breaks(PollBound);
}

#[test]
fn a_healthy_notifier_wakes_at_once() {
    waiter().with_notifier().and("1040 b replays a").holds();
    let slow = waiter().with_notifier().and("1650 b replays a");
    assert!(!slow.breaks(PromptWake).beyond_specification);
    slow.but("returns 201", "returns 429").but("replays a", "runs").breaks(PromptWake);
    slow.but("b sent 2", "b sent 1").holds();
    for excuse in [
        "drop-notifications 2",
        "deafen-listener 2",
        "fail-publish 1",
        "cut-after-write 1",
        "restart-server 1",
    ] {
        slow.and(&format!("1005 fault {excuse} 1100")).holds();
    }
    for none in ["duplicate-notifications 2", "race-heartbeat 2", "drop-notifications 3"] {
        slow.and(&format!("1005 fault {none} 1100")).breaks(PromptWake);
    }
    slow.but("0 server 2 subscribed;", "").breaks(PromptWake);
}

#[test]
fn a_server_may_subscribe_for_its_waiter_but_not_put_that_off() {
    let late = waiter()
        .with_notifier()
        .and("1650 b replays a")
        .but("0 server 2 subscribed;", "1012 server 2 subscribed;");
    late.breaks(PromptWake);
    let newcomer = late.but("100 b sent", "990 b sent");
    newcomer.holds();
    newcomer.behaving("listens = 'always'").breaks(PromptWake);
}

#[test]
fn a_wake_may_wait_for_a_crowded_holder() {
    // Eight requests beside the holder's add five messages' worth to its 32 ms.
    let crowd = (0..8).map(|n| format!("990 c{n} served 1 key=c{n}")).collect::<Vec<_>>().join(";");
    let crowded = waiter().with_notifier().and(&crowd);
    crowded.and("1047 b replays a").holds();
    crowded.and("1048 b replays a").breaks(PromptWake);
}

#[test]
fn a_wake_during_a_claim_is_remembered() {
    let held = waiter().with_notifier().and("900 fault hold-replies 2 1100");
    held.and("1120 b replays a").holds();
    assert!(held.and("1650 b replays a").breaks(PromptWake).beyond_specification);
}

#[test]
fn prompt_wakes_come_back_after_every_fault() {
    let closed = waiter()
        .but("100 b sent", "800 b sent")
        .with_notifier()
        .and("200 fault close-listener 2 200; 200 server 2 unsubscribed; 1650 b replays a");
    closed.holds();
    let overdue = closed.behaving("relisten_within = '500ms'");
    assert!(!overdue.breaks(Recovery).beyond_specification);
    assert!(
        overdue.but("close-listener", "half-open-listener").breaks(Recovery).beyond_specification
    );
    closed.behaving("relisten_within = 'never'").holds();
    closed.and("300 server 2 subscribed").breaks(Recovery);
    let second = closed
        .behaving("relisten_within = '300ms'")
        .and("300 server 2 subscribed; 400 fault reset-listener 2 400; 400 server 2 unsubscribed");
    second.breaks(Recovery);
    second.but("400", "600").holds();
    let mute = waiter().with_notifier().and("200 fault fail-publish 1 300; 1650 b replays a");
    mute.holds();
    mute.behaving("relisten_within = '500ms'").breaks(Recovery);
}

#[test]
fn a_new_listener_may_leave_those_who_were_waiting_to_their_polls() {
    let across = waiter().with_notifier().and(
        "200 fault close-listener 2 200; 200 server 2 unsubscribed; 300 server 2 subscribed; 1650 b replays a",
    );
    across.holds();
    across.behaving("listens = 'always'").breaks(Recovery);
    across.but("100 b sent", "400 b sent").breaks(Recovery);
}

#[test]
fn a_strict_server_listens_again_with_nobody_waiting() {
    let closed = story("200 fault close-listener 2 200; 200 server 2 unsubscribed; 11000 end")
        .with_notifier();
    closed.holds();
    closed.strict().breaks(Recovery);
    // It has 10 s and an operation.
    closed.strict().and("10232 server 2 subscribed").holds();
    closed.strict().and("10233 server 2 subscribed").breaks(Recovery);
}

#[test]
fn a_server_need_not_listen_after_the_last_probe() {
    let dropped = story("100 settling; 200 a served 2; 300 server 2 unsubscribed; 16000 end");
    let dropped = dropped.with_notifier().strict();
    dropped.holds();
    dropped.but("200 a served", "15000 a served").breaks(Recovery);
}

#[test]
fn a_notifier_fault_neither_fails_nor_delays_a_request() {
    let hung = story("1 a starts 1; 20 a ends 201; 26 fault hang-publish 1 900").with_notifier();
    hung.and("30 a gets own").holds();
    assert!(hung.and("910 a gets own").breaks(Unhindered).beyond_specification);
    hung.and("910 a gets own; 24 fault hold-calls 1 900").holds();
    let failed = hung.but("hang-publish", "fail-publish").and("30 a gets 500");
    assert!(!failed.breaks(Unhindered).beyond_specification);
    story("1 fault refuse-subscribe 2 900; 100 b sent 2; 110 b gets 503")
        .with_notifier()
        .breaks(Unhindered);
    story("1 fault hang-publish 2 3000; 100 b sent 2; 3010 b runs")
        .with_notifier()
        .breaks(Unhindered);
}

#[test]
fn a_wait_ends_in_time() {
    let held =
        story("0 a starts 1; 100 b sent 2").set(|it| it.settings.ttl *= 9).with_lease(60_000);
    held.and("4100 b gets 409").holds();
    held.and("4100 b gets 409").strict().breaks(Deadline);
    assert!(!held.and("4300 b gets 409").breaks(Deadline).beyond_specification);
    held.and("500 b gets 409").behaving("in_flight = 'reject'").breaks(Deadline);
    held.and("200 fault pause-server 2 30000; 30100 b gets 409").holds();
    held.and("200 fault kill-server 2 300; 30000 end").holds();
}

#[test]
fn a_hung_store_holds_no_request_for_ever() {
    let hung = story("0 a sent 1; 4 fault hold-calls 1 30000");
    hung.and("10000 a gets 503").holds();
    assert!(hung.breaks(Deadline).beyond_specification);
    hung.behaving("store_deadline = 'never'").holds();
    story("0 a starts 1; 20 a ends 201; 24 fault hold-calls 1 30000; 30010 a gets own")
        .breaks(Deadline);
}

#[test]
fn a_dead_holders_key_runs_again_within_a_poll_of_its_lease() {
    let dead = story(
        "0 a starts 1; 50 fault kill-server 1 5000; 52 a abandoned; 52 a breaks; 100 b sent 2",
    );
    dead.and("2000 b runs").holds();
    dead.and("2100 b runs").breaks(Takeover);
    let refused = dead.and("3105 b gets 409");
    refused.breaks(Takeover);
    refused.behaving("renews = true").breaks(Takeover);
    for choice in ["freed_by = 'ttl'", "freed_by = 'never'", "waiter_takes_over = false"] {
        refused.behaving(choice).holds();
    }
    let retry = dead.but("100 b sent 2", "1100 b sent 2; 1110 b gets 409");
    retry.behaving("in_flight = 'reject'").breaks(Takeover);
}

fn every(gap: usize, until: u64, statement: impl Fn(u64) -> String) -> String {
    (110..until).step_by(gap).map(statement).collect::<Vec<_>>().join(";")
}

#[test]
fn a_waiter_does_not_spin() {
    let waiting = story("0 a starts 1; 4 a calls 5 replied; 100 b sent 2; 3105 b gets 409")
        .with_lease(10_000);
    let polling = |gap| waiting.and(&every(gap, 3100, |at| format!("{at} b calls {at} replied")));
    polling(100).holds();
    polling(100).strict().breaks(BoundedLoad);
    polling(10).breaks(BoundedLoad);
    polling(10).behaving("max_poll = '10ms'").holds();
    polling(10).and(&every(10, 3100, |at| format!("{at} b notifies 2"))).holds();
}

#[test]
fn a_refused_listener_backs_off() {
    let refused = story("100 fault refuse-subscribe 1 20000").with_notifier();
    let asking = |gap| refused.and(&every(gap, 20_000, |at| format!("{at} server 1 subscribing")));
    asking(210).holds();
    asking(190).breaks(BoundedLoad);
}

#[test]
fn a_back_off_begins_when_a_paused_server_learns_of_the_failure() {
    let late = story(
        "0 a starts 1; 100 a ends 201; 110 fault cut-after-write 1 111; 105 fault pause-server 1 2000; \
         1900 fault close-listener 1 1900; 2900 a gets own",
    )
    .with_notifier()
    .strict();
    late.holds();
    late.but("2900 a", "3200 a").breaks(Unhindered);
    late.but("105 fault pause", "200 fault pause").breaks(Unhindered);
}

#[test]
fn a_hindered_request_is_told_with_the_last_fault_on_its_own_notifier() {
    let failed = story("1 a starts 1; 20 a ends 201; 26 fault fail-publish 1 900; 30 a gets 500")
        .with_notifier();
    for other in ["28 fault hang-publish 2 900", "40 fault hang-publish 1 900"] {
        assert!(
            failed.and(other).breaks(Unhindered).message.contains("(`fail-publish`, at 26 ms)")
        );
    }
    let down = failed.but("fail-publish", "restart-database").set(|setup| {
        setup.pair = Pair { store: Database::Postgres, notifier: Notifier::Valkey };
    });
    assert!(down.breaks(Unhindered).message.contains("`restart-database`"));
}
