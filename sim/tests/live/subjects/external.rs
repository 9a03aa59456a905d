//! `stores = ["external"]`, on a real MariaDB.

use libtest_mimic::Trial;

use super::mariadb::{MariaDb, PROGRAMS};
use super::{INSTALLED, assert_breaks, assert_passes, describe};
use crate::desk::{Desk, assert_says, trial};

const UNRELAYED: &str = "stores = [\"external\"]\n";
const CONFORM: [&str; 4] = ["conform", "--profile", "idemlab.toml", "core/complete"];

pub fn trials() -> Vec<Trial> {
    let tests: [(_, fn(&Desk)); _] = [
        ("leases_and_fencing_need_no_address", leases_and_fencing_need_no_address),
        ("the_relay_adds_store_faults_through_tls", the_relay_adds_store_faults_through_tls),
        ("a_wrong_set_up_is_no_verdict", a_wrong_set_up_is_no_verdict),
    ];
    let needs = [&PROGRAMS[..], &[INSTALLED]].concat();
    Vec::from(tests.map(|(name, test)| trial(&format!("external::{name}"), &needs, test)))
}

fn relayed_to(address: &str) -> String {
    format!("{UNRELAYED}store_address = \"{address}\"\n")
}

fn leases_and_fencing_need_no_address(desk: &Desk) {
    let store = MariaDb::start();
    let with = |switches| describe(desk, &store.variables(), "on_mariadb.py", switches, UNRELAYED);
    with(&[]);
    let lawful = ["core/takeover", "leases/paused-holder", "responses/binary"];
    assert_passes(desk, &lawful, &["store/slow", "database/down", "layout/records"]);
    with(&["counts-found-rows"]);
    assert_breaks(desk, "requests/replay", "run-once", "plain replay fails");
    with(&["unfenced"]);
    assert_breaks(desk, "leases/paused-holder", "fencing", "had taken the key over");
}

fn the_relay_adds_store_faults_through_tls(desk: &Desk) {
    let store = MariaDb::start();
    let profile = relayed_to(&store.address);
    let with = |switches| describe(desk, &store.variables(), "on_mariadb.py", switches, &profile);
    with(&["tls"]);
    let lawful = ["store/claim-reply-lost", "store/late-complete", "store/slow", "database/down"];
    assert_passes(desk, &lawful, &["store/refuses-writes"]);
    with(&["tls", "fails-open"]);
    assert_breaks(desk, "store/unreachable", "fail-closed", "`cut-before-write` had kept");
    assert_breaks(desk, "database/down", "fail-closed", "`stop-database` had kept");
}

fn a_wrong_set_up_is_no_verdict(desk: &Desk) {
    let store = MariaDb::start();
    let profile = relayed_to(&store.address);
    let past_the_relay = [format!("IK_STORE_ADDRESS={}", store.address)];
    describe(
        desk,
        &[&store.variables(), &past_the_relay[..]].concat(),
        "on_mariadb.py",
        &[],
        &profile,
    );
    assert_says(&desk.run(2, &[&CONFORM]), &["without connecting to IK_STORE_ADDRESS"]);
    drop(store);
    assert_says(&desk.run(2, &[&CONFORM]), &["does not start an external store"]);
}
