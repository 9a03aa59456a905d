//! `freed_by = "connection"`.

use libtest_mimic::Trial;

use super::{INSTALLED, assert_breaks, assert_passes, describe};
use crate::desk::{Desk, assert_says, trial};

const PROFILE: &str = r#"
    stores = ["postgres"]
    layout = "own"
    [behaviour]
    freed_by = "connection"
    ttl_from = "completion"
"#;

pub fn trials() -> Vec<Trial> {
    let tests: [(_, fn(&Desk)); _] = [
        ("an_advisory_lock_is_lawful", an_advisory_lock_is_lawful),
        ("a_row_lock_with_no_wait_limit_is_lawful", a_row_lock_with_no_wait_limit_is_lawful),
        ("reading_before_locking_fails", reading_before_locking_fails),
        ("saving_without_the_lock_fails", saving_without_the_lock_fails),
    ];
    Vec::from(tests.map(|(name, test)| trial(&format!("locks::{name}"), &[INSTALLED], test)))
}

fn an_advisory_lock_is_lawful(desk: &Desk) {
    describe(desk, &[], "locking.py", &[], PROFILE);
    let lawful = ["core/complete", "locks/lost", "store/complete-cut", "store/refuses-writes"];
    let report = assert_passes(desk, &lawful, &["core/takeover", "leases/held-until-the-end"]);
    let lost = &report["second_runs"]["by_cause"]["lock-lost"];
    assert_eq!((&lost["runs"], &lost["overlapped"]), (&1.into(), &1.into()), "{report:#}");
    assert_says(&report.to_string(), &["a retry runs beside the first handler"]);
}

fn a_row_lock_with_no_wait_limit_is_lawful(desk: &Desk) {
    let profile = format!("{PROFILE}in_flight = \"block\"\nstore_deadline = \"never\"");
    describe(desk, &[], "locking.py", &["row-lock", "waits-for-ever"], &profile);
    assert_passes(desk, &["locks/dead-holder", "locks/outlives-lease"], &["waiting/conflict"]);
}

fn reading_before_locking_fails(desk: &Desk) {
    describe(desk, &[], "locking.py", &["reads-before-locking"], PROFILE);
    assert_breaks(desk, "core/complete", "run-once", "must read the record once it has the lock");
}

fn saving_without_the_lock_fails(desk: &Desk) {
    describe(desk, &[], "locking.py", &["saves-without-the-lock"], PROFILE);
    assert_breaks(desk, "locks/lost", "fencing", "had taken the key over");
}
