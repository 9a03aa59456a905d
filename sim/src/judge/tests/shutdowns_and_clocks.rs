//! Neither a shutdown nor a wrong clock ends a lease.

use super::story::story;
use crate::terms::Rule::*;

#[test]
fn a_server_that_shuts_down_may_refuse_and_exit_but_its_keys_stay_held() {
    let shutting_down =
        story("0 a starts 1; 100 fault terminate-server 1 3000; 800 a abandoned; 800 a breaks");
    shutting_down.and("200 b sent 1 key=other; 210 b gets 503; 1100 c served 2").holds();
    shutting_down.and("900 c served 2").breaks(RunOnce);
    shutting_down.and("200 b sent 2 key=other; 210 b gets 503").breaks(Survives);
}

#[test]
fn skew_moves_a_lease_only_if_the_profile_says_so_and_only_by_as_much() {
    let early = story("0 a starts 1; 0 fault clock-ahead 2 30000; 15000 b served 2");
    let early = early.set(|setup| setup.settings.ttl *= 10);
    early.with_lease(100_000).breaks(RunOnce);
    let stated = early.behaving("max_clock_skew = '2 min'");
    stated.with_lease(100_000).holds();
    stated.with_lease(110_000).breaks(RunOnce);
}
