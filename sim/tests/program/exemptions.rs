//! `--baseline` and `--skip`.

use serde_json::{Value, json};

use crate::Folder;

const BUGGY: &str = "--mutant unfenced-complete --store valkey";
const FAILS: &str = "leases/stale-complete";

fn verdicts(report: &Value) -> Vec<&str> {
    let results = report["results"].as_array().unwrap().iter();
    results.map(|result| result["verdict"].as_str().unwrap()).collect()
}

#[test]
fn only_a_failure_that_the_baseline_lacks_fails_the_run() {
    let folder = Folder::new();
    folder.json(&format!("sim {FAILS} {BUGGY} --notifier none --out old"), 1);
    folder.write("saved.json", format!("\u{feff}{}", folder.read("old/report.json")));

    let same =
        folder.json(&format!("sim {FAILS} {BUGGY} --notifier none --baseline saved.json"), 0);
    assert_eq!(verdicts(&same), ["known"]);
    assert_eq!(same["results"][0]["violations"][0]["known"], "it is in the baseline");
    // That report is a baseline in its turn, though the run replaces it.
    folder.json(&format!("sim {FAILS} {BUGGY} --notifier none --baseline reports/latest"), 0);

    let other_pair =
        format!("sim {FAILS} {BUGGY} --notifier none,valkey --baseline old --fail-fast -j1");
    assert_eq!(verdicts(&folder.json(&other_pair, 1)), ["known", "fail"]);
    folder.json(&format!("sim {FAILS}-while-running {BUGGY} --notifier none --baseline old"), 1);
    folder.write(
        "other-rule.json",
        folder.read("old/report.json").replace("\"fencing\"", "\"expiry\""),
    );
    folder.json(&format!("sim {FAILS} {BUGGY} --notifier none --baseline other-rule.json"), 1);
}

#[test]
fn a_failure_that_is_gone_is_only_reported() {
    let folder = Folder::new();
    folder.json(&format!("sim {FAILS} {BUGGY} --notifier none,valkey --out old"), 1);
    let mended =
        folder.json(&format!("sim {FAILS} --store valkey --notifier none --baseline old"), 0);
    // The other pair was not played, so nothing is known of it.
    let gone =
        json!([{ "scenario": FAILS, "store": "valkey", "notifier": "none", "rule": "fencing" }]);
    assert_eq!(mended["gone_since_baseline"], gone);
}

#[test]
fn a_baseline_has_the_failing_seeds_that_a_report_does_not_list() {
    let folder = Folder::new();
    // More files than the 50 generated runs that are listed for one rule.
    let story =
        "seed = 1\nsteps = [{ send = 'a', key = 'k' }, { expect = 'a', gets = 'conflict' }]";
    let files = Vec::from_iter((0..55).map(|number| format!("s{number}.toml")));
    files.iter().for_each(|file| folder.write(file, story));
    let command = format!("sim {} --store valkey --notifier none", files.join(" "));
    assert_eq!(verdicts(&folder.json(&format!("{command} --out old"), 1)).len(), 50);
    folder.json(&format!("{command} --baseline old"), 0);
}

#[test]
fn a_file_that_is_no_report_is_no_baseline() {
    let folder = Folder::new();
    folder.write("other.json", "{}");
    let message = folder.refusal("sim core --baseline other.json");
    assert!(message.contains("other.json") && message.contains("report.json"), "{message}");
}

#[test]
fn a_skipped_scenario_is_listed_and_not_played() {
    let folder = Folder::new();
    let command = format!("sim {FAILS} requests/replay {BUGGY} --notifier none --skip leases");
    let report = folder.json(&command, 0);
    assert_eq!(verdicts(&report), ["not-applicable", "pass"]);
    assert!(folder.idemlab(&command).out.contains("left out by --skip leases"));
    assert!(folder.refusal("sim core --skip leasse").contains("did you mean `leases`?"));
}
