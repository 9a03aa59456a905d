//! A failover excuses the writes that it lost, and a server for as long as it needs to move.

use super::story::story;
use crate::terms::Rule::*;

#[test]
fn a_loss_excuses_only_the_keys_that_were_written_while_the_replica_was_behind() {
    let lost = story("1000 loses-writes 2000; 1200 a served 1; 5000 b served 2");
    lost.holds();
    lost.but("1200 a", "500 a").breaks(RunOnce);
    lost.but("1200 a", "3500 a").breaks(RunOnce);
    // Until the failover, the write stands.
    lost.but("5000 b", "1500 b").breaks(RunOnce);
    lost.and("500 c served 1 key=other; 5000 d served 2 key=other").breaks(RunOnce);
}

#[test]
fn a_lost_complete_leaves_the_key_to_its_lease() {
    let lost = story(
        "500 a starts 1; 1000 loses-writes 2000; 1200 a returns 201; 1500 b sent 2; 1510 b replays a; \
         4000 c sent 2; 7000 c gets 409; 11000 d served 2",
    );
    lost.with_lease(10_000).holds();
    lost.with_lease(15_000).breaks(RunOnce);
}

#[test]
fn a_lost_takeover_gives_the_key_back_to_the_first_holder() {
    let lost = story(
        "0 a starts 1; 1000 loses-writes 2000; 1200 b served 2; 4000 a returns 201; 5000 c sent 2; \
         5010 c replays a",
    );
    lost.holds();
    lost.but("1000 loses-writes", "1500 loses-writes").breaks(Fencing);
}

#[test]
fn a_server_leaves_a_demoted_node_within_ten_seconds_or_at_once_if_it_promises_to() {
    let refused = story(
        "0 fault fail-over 1 10; 5000 a sent 1; 5002 a calls 5003 refused; 5003 server 1 uses-closed; \
         5010 a gets 503; 14000 b sent 1; 14002 b calls 14003 refused; 14010 b gets 503",
    );
    refused.holds();
    refused.promising("follows_failover = true").breaks(Survives);
    assert!(refused.but("140", "160").breaks(Survives).message.contains("read-only"));
}
