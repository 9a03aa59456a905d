//! The rules that bind only a profile which states their limits.

use super::story::{Story, story};
use crate::terms::Rule;

fn patient(text: &str) -> Story {
    story(text).with_lease(15_000)
}

#[test]
fn a_response_must_be_stored_once_the_store_is_back() {
    let lost = patient(
        "0 a starts 1; 100 fault refuse-writes 1 100; 200 a returns 201; 4000 b sent 2; 7000 b gets 409",
    );
    lost.holds();
    let promised = lost.promising("saves_within = '2s'");
    assert!(promised.breaks(Rule::KeepsResponse).beyond_specification);
    promised.but("7000 b gets 409", "4010 b replays a").holds();
    // Too early, with a server that died, and with a store that is back only after the lease.
    lost.promising("saves_within = '3s'").holds();
    promised
        .and("2000 fault kill-server 1 2000")
        .but("4000 b", "4900 b")
        .but("7000 b", "7900 b")
        .holds();
    promised.with_lease(3_000).but("7000 b gets 409", "4010 b runs; 4020 b returns 201").holds();
}

#[test]
fn a_refused_request_must_leave_its_key_free() {
    let held = patient(
        "0 a sent 1; 1 fault hold-calls 1 5500; 5000 a gets 503; 9000 b sent 2; 12000 b gets 409",
    );
    held.holds();
    let promised = held.promising("frees_within = '2s'");
    promised.breaks(Rule::FreesRefused);
    promised
        .but("9000 b sent 2; 12000 b gets 409", "9000 b sent 2 body=b; 9010 b gets 422")
        .breaks(Rule::FreesRefused);
    let freed = promised.but("12000 b gets 409", "9010 b runs; 9020 b returns 201");
    freed.holds();
    assert_eq!(freed.checks(Rule::FreesRefused).0, 1);
    held.promising("frees_within = '3s'").holds();
}

#[test]
fn connections_above_the_limit_fail_only_if_they_last() {
    let piled = story(
        "0 server 1 connects; 0 server 1 connects; 5 fault lock-table 1 9000; 5000 server 1 connects
         9000 server 1 hangs-up",
    );
    piled.holds();
    let limited = piled.promising("max_connections = 2");
    limited.breaks(Rule::BoundedConnections);
    limited.but("9000 server 1 hangs-up", "5500 server 1 hangs-up").holds();
    limited.and("4000 fault kill-server 1 4100").holds();
    piled.promising("max_connections = 3").holds();
}

/// A request every `gap` ms up to `end`, which is refused after `refusal(time)` ms or else served.
fn load(gap: usize, end: u64, refusal: impl Fn(u64) -> Option<u64>) -> Story {
    let request = |at: u64| match refusal(at) {
        Some(after) => format!("{at} r{at} sent 1 key={at}; {} r{at} gets 503;", at + after),
        None => format!("{at} r{at} served 1 key={at};"),
    };
    let requests = String::from_iter((0..end).step_by(gap).map(request));
    patient(&format!("{requests} {} load", end + 5_000))
}

#[test]
fn a_load_that_was_carried_must_be_carried_again() {
    let failing_until = |end: u64| {
        load(100, 12_000, move |at| (3_000..end).contains(&at).then_some(5))
            .and("3000 fault refuse-writes 1 3000")
    };
    failing_until(12_000).holds();
    failing_until(12_000).promising("resumes_within = '2s'").breaks(Rule::Resumes);
    let in_time = failing_until(6_000).promising("resumes_within = '2s'");
    in_time.holds();
    assert_eq!(in_time.checks(Rule::Resumes).0, 1);
}

#[test]
fn a_light_load_on_a_healthy_store_excuses_nothing() {
    load(100, 3_000, |at| (at == 2_000).then_some(5)).breaks(Rule::Survives);
}

#[test]
fn an_overloaded_store_must_do_useful_work_and_the_rest_be_refused_quickly() {
    // At 300 ms a call, the store has room for a key every 600 ms.
    let serving = |every: u64, after: u64| {
        load(100, 45_000, move |at| (at % every != 0).then_some(after))
            .and("0 fault limit-capacity 1 46000")
            .behaving("calls_per_operation = 1")
    };
    let promises = "min_goodput = 80\nrefuses_within = '500ms'";
    serving(1_200, 4_000).holds();
    serving(600, 5).promising(promises).holds();
    assert_eq!(serving(600, 5).promising(promises).checks(Rule::ShedsLoad).0, 1);
    assert!(
        serving(1_200, 5).promising(promises).breaks(Rule::ShedsLoad).message.contains("below 80%")
    );
    assert!(
        serving(600, 4_000)
            .promising(promises)
            .breaks(Rule::ShedsLoad)
            .message
            .contains("no refusal")
    );
}

#[test]
fn a_run_that_renews_counts_twice_towards_shedding() {
    let shed = patient(
        "0 a starts 1; 100 fault lock-table 1 900; 200 b sent 1 key=other; 210 b gets 503; 910 a returns 201",
    );
    shed.promising("sheds_above = 1").holds();
    shed.promising("sheds_above = 2").breaks(Rule::Survives);
    let renewing = shed.behaving("renews = true");
    renewing.promising("sheds_above = 2").holds();
    renewing.promising("sheds_above = 3").breaks(Rule::Survives);
    renewing
        .promising("sheds_above = 2")
        .but("910 a returns", "20 a returns")
        .breaks(Rule::Survives);
}

#[test]
fn one_keys_record_must_not_hold_up_or_fail_another_key() {
    let promise = "isolates_keys_within = '50ms'";
    let late = story(
        "0 a served 1; 100 on-record lock-row a 3000; 200 b sent 1 key=other; 3010 b runs; 3020 b returns 201",
    );
    late.holds();
    late.promising(promise).breaks(Rule::KeyIndependence);
    late.promising("isolates_keys_within = '3s'").holds();
    late.promising(promise).and("150 fault hold-calls 1 3000").holds();
    let prompt = late.promising(promise).but("3010 b runs; 3020", "210 b runs; 220");
    prompt.holds();
    assert_eq!(prompt.checks(Rule::KeyIndependence).0, 1);

    let failed = story(
        "0 a served 1; 100 on-record corrupt-record a 3000; 200 b sent 1 key=other; 210 b gets 503",
    );
    failed.holds();
    failed.promising(promise).breaks(Rule::KeyIndependence);
    failed.promising(promise).but(" key=other", "").holds();
}
