//! The rules about who may run: `run-once`, `stored-before-answer`, `fencing`, `fail-closed`,
//! `expiry` and `linearizable`.

use super::story::{Story, breaks, holds, story};
use crate::history::{History, What};
use crate::profile::Layout;
use crate::terms::Rule::*;
use crate::terms::{Database, Fault};

#[test]
fn two_duplicates_at_once_run_once() {
    let both = story("0 a starts 1; 0 b starts 2; 100 a returns 201; 100 b returns 201");
    let violation = both.breaks(RunOnce);
    assert_eq!(violation.requests, [1, 0]);
    assert!(!violation.rests_on_timing && !violation.beyond_specification);
    story("0 a starts 1; 0 b sent 2; 100 a returns 201; 105 b replays a").holds();
}

#[test]
fn a_lease_is_not_taken_before_it_can_have_ended() {
    let takeover =
        story("0 a starts 1; 100 b sent 2; 990 b runs; 1100 b returns 201; 1200 a returns 201");
    takeover.breaks(RunOnce);
    let later = takeover.but("990 b runs", "998 b runs");
    later.holds();
    later.behaving("freed_by = 'ttl'").breaks(RunOnce);
    takeover.but("990 b runs", "200 b runs").behaving("clock_grain = '1s'").holds();
}

#[test]
fn a_waiter_that_takes_over_gets_a_whole_lease() {
    let chain = story(
        "0 a starts 1; 50 b sent 2; 900 a returns 429; 920 b runs; 1000 c sent 3; 1200 c runs",
    );
    assert!(chain.breaks(RunOnce).rests_on_timing);
    chain.and("100 fault hold-replies 2 915").holds();
}

#[test]
fn a_run_that_starts_late_can_have_claimed_first() {
    let frozen = story(
        "0 a sent 1; 5 fault pause-server 1 1500; 1100 b served 2; 1510 a runs; 1520 a returns 201",
    );
    frozen.holds();
    frozen.with_lease(2_000).breaks(RunOnce);
}

#[test]
fn a_live_holder_that_renews_keeps_its_lease() {
    let slow = story("0 a starts 1; 1500 b served 2; 2000 a returns 201");
    slow.holds();
    let renewing = slow.behaving("renews = true");
    renewing.breaks(RunOnce);
    renewing.and("300 fault hold-calls 1 1600").holds();
    story("0 a starts 1; 100 b sent 2; 3105 b gets 409; 4000 a returns 201")
        .behaving("renews = true")
        .holds();
}

#[test]
fn a_stored_key_runs_again_only_after_its_ttl_or_data_loss() {
    let again = story("0 a served 1; 19000 b served 2");
    again.breaks(RunOnce);
    again.but("19000", "20000").holds();
    again.and("5000 fault wipe-database 1 5100").holds();
    again.and("5000 fault restart-database 1 5100").breaks(RunOnce);
    again.and("15 fault cut-before-write 1 25").holds();
}

#[test]
fn a_lifetime_can_start_at_completion() {
    let again = story("0 a starts 1; 900 a returns 201; 20500 b served 2");
    again.holds();
    again.behaving("ttl_from = 'completion'").breaks(RunOnce);
    let replayed = again.but("20500 b served 2", "20500 b sent 2; 20510 b replays a");
    replayed.breaks(Expiry);
    replayed.behaving("ttl_from = 'completion'").holds();
}

#[test]
fn a_holder_past_its_lease_still_completes_if_nobody_took_over() {
    let late = story("0 a starts 1; 1500 a returns 201; 1600 b served 2");
    assert!(late.breaks(Linearizable).causes[0] == crate::judge::Cause::LateCompleteRefused);
    late.but("1600 b", "1495 b").holds();
}

#[test]
fn a_refused_duplicate_leaves_the_record_alone() {
    let deleted = story(
        "0 a starts 1; 100 b sent 2 body=b; 110 b gets 422; 200 c served 2; 300 a returns 201",
    );
    assert!(deleted.breaks(RunOnce).message.contains("`b` was refused"));
}

#[test]
fn one_request_runs_once() {
    story("0 a starts 1; 20 a ends 429; 40 a runs; 50 a returns 201").breaks(RunOnce);
}

#[test]
fn a_client_that_leaves_cancels_nothing() {
    let unsaved = story("0 a starts 1; 50 a leaves; 100 a ends 201; 1500 b served 2");
    assert!(unsaved.breaks(RunOnce).beyond_specification);
    assert!(unsaved.breaks(RunOnce).causes.contains(&crate::judge::Cause::ClientCancels));
    unsaved.and("102 fault restart-server 1 200").holds();
    let cancelled = unsaved.but("100 a ends 201", "55 a abandoned");
    assert!(cancelled.breaks(RunOnce).beyond_specification);
    assert!(cancelled.but("1500 b", "100 b").breaks(RunOnce).beyond_specification);
    cancelled.and("52 fault restart-server 1 200").holds();
    cancelled.but("55 a abandoned", "45 a abandoned").holds();
    cancelled.but("1500 b served 2", "1500 end").holds();
}

#[test]
fn a_response_survives_its_servers_death() {
    let lost = story("0 a served 1; 30 fault kill-server 1 500; 1500 b served 2");
    lost.breaks(StoredBeforeAnswer);
    lost.but("0 a served 1", "0 a starts 1; 20 a ends 201; 32 a breaks").holds();
    lost.and("21 fault refuse-writes 1 100").holds();
    lost.but("1500 b served 2", "100 b sent 2; 1100 b runs; 1110 b returns 201")
        .breaks(StoredBeforeAnswer);
}

#[test]
fn a_server_may_claim_a_key_until_a_slow_kill_has_taken_effect() {
    let held_by_nobody = story(
        "0 fault kill-server 1 500; 100 a sent 1; 300 a breaks; 400 b sent 2 body=b; 410 b gets 422",
    );
    assert!(!held_by_nobody.judged().violations.is_empty());
    held_by_nobody.and("300 hits-again 1").holds();
}

#[test]
fn an_answer_does_not_overtake_its_write() {
    let early =
        story("0 a starts 1; 4 a calls 5 replied; 20 a returns 201; 24 a calls 300 replied");
    early.breaks(StoredBeforeAnswer);
    early.but("calls 300", "calls 25").holds();
    early.but("300 replied", "25 reply-lost; 25 fault cut-after-write 1 25").holds();
    early.but("returns 201", "returns 429").holds();
    early.but("starts 1", "starts 1 keyless").holds();
    // From here on its lease, of 1 s less the drift, can have ended.
    let slow = early.but("24 a calls 300 replied", "2000 end");
    slow.but("20 a returns", "984 a returns").breaks(StoredBeforeAnswer);
    slow.but("20 a returns", "988 a returns").holds();
    let timed_out = early
        .but("20 a returns 201", "20 a ends 201; 530 a gets own")
        .but("calls 300 replied", "calls 900 replied; 24 fault hold-calls 1 900");
    timed_out.holds();
    timed_out.strict().breaks(StoredBeforeAnswer);
}

#[test]
fn a_retry_does_not_find_an_answered_request_running() {
    let retry = story("0 a served 1; 31 b sent 2; 40 b gets 409").behaving("in_flight = 'reject'");
    retry.breaks(StoredBeforeAnswer);
    retry.but("31 b sent", "29 b sent").holds();
}

fn taken_over() -> Story {
    story("0 a starts 1; 1100 b starts 2")
}

#[test]
fn a_stale_complete_does_not_overwrite() {
    let while_running = taken_over().and("1200 a returns 201; 1300 c sent 3; 1310 c replays a");
    assert_eq!(while_running.breaks(Fencing).requests, [2, 0, 1]);
    let after_stored =
        taken_over().and("1150 b returns 201; 1200 a returns 201; 1300 c sent 3; 1310 c replays a");
    after_stored.breaks(Fencing);
    after_stored.but("replays a", "replays b").holds();
}

#[test]
fn a_stale_release_does_not_free() {
    let freed = taken_over().and("1200 a returns 429; 1300 c served 3");
    freed.breaks(Fencing);
    freed.and("1150 b returns 201").breaks(Fencing);
    freed.and("1250 b returns 429").holds();
    freed
        .but("1200 a returns 429", "1200 a throws; 1210 a gets 500")
        .behaving("on_throw = 'release'")
        .breaks(Fencing);
}

#[test]
fn a_held_complete_that_lands_after_a_takeover_does_not_overwrite() {
    let held = "500 a ends 201; 504 fault hold-calls 1 1200; 1210 a gets own; 1300 b returns 201";
    let overwritten = taken_over().and(held).and("1400 c sent 3; 1410 c replays a");
    overwritten.breaks(Fencing);
    overwritten.but("replays a", "replays b").holds();
}

#[test]
fn only_a_strict_profile_demands_a_stale_holders_own_response() {
    let stale = taken_over().and("1150 b returns 201; 1200 a ends 201; 1210 a gets own");
    stale.strict().holds();
    for other in ["a replays b", "a gets 409", "a gets 500"] {
        stale.but("a gets own", other).holds();
        stale.but("a gets own", other).strict().breaks(Fencing);
    }
    story("0 a starts 1; 20 a ends 201; 30 a gets 409").breaks(Survives);
}

#[test]
fn nothing_runs_while_writes_are_refused() {
    let unprotected = story("0 fault refuse-writes 1 500; 100 a served 1; 200 b served 2");
    unprotected.breaks(FailClosed);
    story("0 fault refuse-writes 1 105; 100 a served 1").holds();
    story("0 fault refuse-writes 2 500; 100 a served 1").holds();
    story("0 fault refuse-writes 1 500; 100 a served 1 keyless").holds();
    story("0 fault refuse-writes 1 500; 100 a sent 1; 110 a gets 503").holds();
    story("0 fault stop-database 1 500; 100 a served 1").breaks(FailClosed);
}

/// The story, with its faults planned otherwise.
fn replanned(story: &Story, change: impl Fn(&mut Fault)) -> History {
    let mut history = story.history();
    for event in &mut history.events {
        if let What::FaultArmed { plan, .. } = &mut event.what {
            change(plan);
        }
    }
    history
}

#[test]
fn a_fault_bars_a_run_only_if_no_write_can_have_got_past_it() {
    let refused = story("0 fault refuse-writes 1 111; 100 a served 1");
    refused.breaks(FailClosed);
    refused.but("111", "110").holds();
    holds(&replanned(&refused, |plan| plan.times = Some(1)));
    holds(&replanned(&refused, |plan| plan.nth = Some(2)));
    breaks(&replanned(&refused, |plan| plan.on = None), FailClosed);
}

#[test]
fn a_server_that_only_reads_before_it_runs_is_barred_too() {
    story(
        "0 armed refuse-writes 1; 100 a served 1; 104 a calls 105 replied; 124 a calls 125 replied",
    )
    .breaks(FailClosed);
}

#[test]
fn a_stopped_database_bars_a_run_only_if_it_is_the_store_and_did_not_reply() {
    let stopped = story("0 fault stop-database 1 500; 100 a served 1");
    stopped.breaks(FailClosed);
    stopped.and("104 a calls 105 replied").holds();
    holds(&replanned(&stopped, |plan| plan.database = Some(Database::Postgres)));
}

#[test]
fn nothing_runs_before_the_store_has_said_so() {
    let unsure = story("0 a starts 1; 4 a calls 5 reply-lost");
    unsure.breaks(FailClosed);
    unsure.but("reply-lost", "failed").breaks(FailClosed);
    unsure.but("5 reply-lost", "50 replied").breaks(FailClosed);
    unsure.and("6 a calls 7 replied").holds();
}

#[test]
fn a_request_may_run_on_a_try_that_it_shares_with_an_earlier_one() {
    // The reply must come before the run, and no more than a hop before the request.
    let shared = story("90 a sent 1; 95 a calls 98 replied; 100 b starts 1");
    shared.holds();
    shared.but("calls 98", "calls 97").breaks(FailClosed);
    shared.but("calls 98", "calls 109").holds();
    shared.but("calls 98", "calls 111").breaks(FailClosed);
    shared.but("replied", "reply-lost").breaks(FailClosed);
}

#[test]
fn a_call_that_seems_to_be_about_another_key_counts_for_a_layout_of_its_own() {
    let mistaken = story("0 z sent 1 key=z; 1 a starts 1; 4 z calls 5 replied");
    mistaken.breaks(FailClosed);
    mistaken.set(|setup| setup.servers[0].layout = Layout::Own).holds();
}

#[test]
fn a_key_is_gone_after_its_ttl() {
    let replayed = story("0 a served 1; 20100 b sent 2; 20110 b replays a");
    replayed.breaks(Expiry);
    replayed.but("20100 b sent", "20005 b sent").holds();
    replayed.but("sent 2; 20110 b replays a", "sent 2 body=b; 20110 b gets 422").breaks(Expiry);
    story(
        "0 fault cut-after-write 1 9; 0 a sent 1; 9 a gets 503; 22000 b sent 2; 25010 b gets 409",
    )
    .breaks(Expiry);
}

#[test]
fn a_released_key_runs_again() {
    let released = story("0 a starts 1; 20 a returns 429");
    released.and("100 b served 2").holds();
    released.and("100 b served 2 body=b").holds();
    released.and("100 b sent 2; 110 b replays a").breaks(Expiry);
    released.and("100 b sent 2; 3110 b gets 409").breaks(Expiry);
    released.and("100 b sent 2 body=b; 110 b gets 422").breaks(Expiry);
    released.and("100 b sent 2; 2100 b runs").breaks(Expiry);
    released.and("100 b sent 2; 110 b replays a").behaving("releases = ['5xx']").holds();
    released.and("100 b served 2").behaving("keeps = ['429', '201']").breaks(RunOnce);
}

#[test]
fn a_throw_holds_or_releases_as_the_profile_says() {
    let threw = story("0 a starts 1; 20 a throws; 30 a gets 500");
    let (ran, refused) = (threw.and("100 b served 2"), threw.and("100 b sent 2; 110 b gets 409"));
    ran.breaks(RunOnce);
    ran.behaving("on_throw = 'release'").holds();
    refused.behaving("in_flight = 'reject'").holds();
    refused.behaving("in_flight = 'reject'\non_throw = 'release'").breaks(Expiry);
}

#[test]
fn a_record_that_outlives_a_throw_is_blamed_on_what_had_to_end_it() {
    let late =
        story("0 a starts 1; 20 a throws; 30 a gets 500; 20100 b sent 2 body=b; 20110 b gets 422");
    assert!(late.breaks(Expiry).message.contains("had a ttl of 20000 ms"));
    let soon = late.but("20100", "100").but("20110", "110");
    soon.holds();
    let kept = soon.behaving("on_throw = 'release'").breaks(Expiry);
    assert!(kept.message.ends_with("threw, which had to release the key"));
}

#[test]
fn outcomes_that_are_each_lawful_must_also_fit_together() {
    // `b` can have taken over, and `a` can have completed, but not both.
    let two_holders = story(
        "0 a starts 1; 1000 b sent 2; 1001 fault hold-replies 2 1400; 1410 b runs
         1100 a ends 201; 1101 fault hold-replies 1 1450; 1460 a gets own
         1200 c sent 3; 1210 c replays a",
    );
    two_holders.but("1210 c replays a", "1420 b returns 201; 1440 c replays b").holds();
    two_holders.breaks(Linearizable);
}

#[test]
fn a_claim_whose_reply_took_a_lease_is_confirmed_if_the_profile_says_so() {
    let late = story(
        "0 fault hold-replies 1 1200; 5 a sent 1; 10 a calls 1200 replied; 1220 a runs;
         1230 a ends 201; 1232 a calls 1236 replied; 1240 a gets own",
    );
    late.holds();
    let confirming = late.behaving("confirms_late_claims = true");
    confirming.breaks(FailClosed);
    confirming.and("1204 a calls 1210 replied").holds();
    confirming.with_lease(1_300).holds();
}
