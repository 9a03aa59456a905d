//! `bench` and `soak` run to their end, and report what they should. No speed is asserted.

use libtest_mimic::Trial;

use crate::desk::{Desk, IDEMLAB, VALKEY_ALONE, assert_says, trial};

pub fn trials() -> Vec<Trial> {
    vec![
        trial("measures::bench_puts_a_subject_beside_the_reference", &[], bench),
        trial("measures::bench_keeps_its_figures_when_a_phase_fails", &[], failed_phase),
        trial("measures::a_short_soak_breaks_no_rule", &[], soak),
    ]
}

fn bench(desk: &Desk) {
    let rejects =
        "behaviour = { in_flight = 'reject', conflict_status = 425, mismatch_status = 409 }";
    desk.profile(&[IDEMLAB, "serve", "--mutant", "rejects"], rejects);
    let report = desk.json(0, &[&["bench", "--profile", "idemlab.toml"], &VALKEY_ALONE]);
    let [reference, mine] = &report["results"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((&mine["subject"], &mine["store"]), (&"mine".into(), &"valkey".into()));
    assert!([reference, mine].iter().all(|row| row["keys_per_second"].as_f64() > Some(0.0)));
    let [p50, p99] = ["p50", "p99"].map(|rank| reference["wake_ms"][rank].as_f64().unwrap());
    assert!(0.0 < p50 && p50 <= p99);
    assert!(mine["wake_ms"]["p50"].is_null(), "its duplicates do not wait");
    let lead = ["lowest", "ratio", "highest"].map(|key| mine["lead"][key].as_f64().unwrap());
    assert!(lead.is_sorted() && lead[0] > 0.0, "{lead:?}");
}

/// The profile says that duplicates wait, and they do not.
fn failed_phase(desk: &Desk) {
    desk.profile(&[IDEMLAB, "serve", "--mutant", "rejects"], "");
    let report = desk.json(2, &[&["bench", "--profile", "idemlab.toml"], &VALKEY_ALONE]);
    let [reference, mine] = &report["results"].as_array().unwrap()[..] else { panic!("{report}") };
    assert!(reference["wake_ms"]["p50"].is_f64() && mine["keys_per_second"].is_f64(), "{report}");
    assert_says(mine["failures"][0].as_str().unwrap(), &["of 160 duplicates"]);
    let page = std::fs::read_to_string(desk.path("reports/latest/side-by-side.md")).unwrap();
    assert_says(&page, &["failed", " times ("]);
}

fn soak(desk: &Desk) {
    let output = desk.idemlab(&[&["soak", "--for", "8s"]]).output().unwrap();
    // So short a soak is all warming up, and a busy machine makes it late. Only the rules count.
    let printed = String::from_utf8(output.stdout).unwrap();
    assert_says(&printed, &["KiB resident in server 1", "Database connections"]);
    let report = std::fs::read(desk.path("reports/latest/report.json")).unwrap();
    let report: serde_json::Value = serde_json::from_slice(&report).unwrap();
    assert!(report["requests"].as_u64() > Some(500), "{report}");
    assert_eq!(crate::desk::rules(&report), [""; 0], "{printed}");
}
