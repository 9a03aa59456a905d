//! `survives`: staying up, and serving.

use super::story::story;
use crate::terms::Rule::*;

#[test]
fn a_server_neither_exits_nor_leaks() {
    let crashed = story(
        "1 a starts 1; 100 b sent 2; 503 fault close-listener 2 503; \
         500 fault terminate-listener 1 500; 502 a breaks; 505 server 1 crashed",
    );
    assert!(
        crashed
            .with_notifier()
            .breaks(Survives)
            .message
            .contains("after `terminate-listener` at 500 ms")
    );
    story("10 server 2 leaked").breaks(Survives);
}

#[test]
fn a_healthy_server_fails_no_request() {
    let failed = story("100 a sent 1; 110 a gets 503");
    failed.breaks(Survives);
    failed.but("gets 503", "breaks").breaks(Survives);
    failed.but("gets 503", "breaks").and("50 fault kill-server 1 500").holds();
    failed.but("gets 503", "breaks").and("112 fault kill-server 1 500").holds();
    failed.but("gets 503", "breaks").and("200 fault kill-server 1 500").breaks(Survives);
    story("0 a starts 1; 20 a ends 201; 30 a gets 400").breaks(Survives);
    failed.and("104 fault cut-before-write 1 105").holds();
}

#[test]
fn every_server_serves_again_once_faults_end() {
    let probed = story(
        "0 fault restart-database 1 100; 2000 settling; 2010 probe-1-1 sent 1 key=p1; 2500 end",
    );
    let beside = probed.and("2700 probe-2-1 served 2 key=p2");
    assert!(beside.breaks(Survives).message.starts_with("server 1 did not serve again"));
    probed.and("2700 probe-1-2 served 1 key=p2").holds();
}
