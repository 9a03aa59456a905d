//! What a subject's author reads when it has a bug.

use serde_json::{Value, json};

use super::{Folder, ONE_PAIR};

fn causes(report: &Value) -> Value {
    report["findings"].as_array().unwrap().iter().map(|it| it["cause"].clone()).collect()
}

#[test]
fn one_bug_is_one_finding_on_one_screen_whatever_rules_it_breaks() {
    let cases = [
        (
            "record-ends-with-lease",
            "expiry/outlives-lease leases/late-but-alone mismatch/ended-lease",
            "ends-with-lease",
        ),
        (
            "takeover-keeps-old-lease",
            "leases/takeover-gets-a-full-lease leases/stale-release",
            "takeover-loses-key",
        ),
        ("token-per-server", "waiting/same-server leases/stale-on-same-server", "shared-token"),
        ("no-polling", "core/takeover notifications/dropped", "no-poll"),
        ("fails-open", "store/cuts-a-waiter store/refuses-writes", "fails-open"),
    ];
    for (mutant, scenarios, cause) in cases {
        let folder = Folder::new();
        let printed = folder.idemlab(&format!("sim {scenarios} --mutant {mutant} {ONE_PAIR}")).out;
        let report: Value =
            serde_json::from_str(&folder.read("reports/latest/report.json")).unwrap();
        assert_eq!(causes(&report), json!([cause]), "{printed}");
        assert_ne!(report["findings"][0]["other_rules"], json!([]), "{printed}");
        assert_eq!(report["findings"][0]["runs"], report["verdicts"]["fail"]);
        assert!(printed.lines().count() <= 30, "{printed}");
    }
}

#[test]
fn two_bugs_under_one_rule_are_two_findings() {
    let folder = Folder::new();
    for (bug, scenario) in [("complete", "stale-complete"), ("release", "stale-release")] {
        folder.json(
            &format!("sim leases/{scenario} --mutant unfenced-{bug} {ONE_PAIR} --out {bug}"),
            1,
        );
    }
    let both = folder.json("merge complete release --out both", 1);
    assert_eq!(causes(&both), json!(["stale-complete", "stale-release"]));
}

#[test]
fn the_steps_have_the_fault_and_the_statement_with_its_reply() {
    let folder = Folder::new();
    let pair = "--store postgres --notifier none";
    let report = folder.json(&format!("sim store/refuses-writes --mutant fails-open {pair}"), 1);
    let history = report["results"][0]["history"].as_str().unwrap();
    let again = folder.json(&format!("check reports/latest/{history}"), 1);
    let steps = &report["findings"][0]["example"]["steps"];
    assert_eq!(steps, &again["findings"][0]["example"]["steps"]);
    assert!(steps.to_string().contains("fault refuse-writes hits"), "{steps}");
    let suspect = steps.as_array().unwrap().iter().find(|it| it["is_suspect"] == true).unwrap();
    assert!(suspect["source"].as_str().unwrap().contains("ON CONFLICT (identity)"), "{suspect}");
    assert!(suspect["text"].as_str().unwrap().contains("→ ERROR 25006"), "{suspect}");
}

#[test]
fn the_command_of_a_shrunk_run_plays_that_very_run() {
    let folder = Folder::new();
    let sweep = format!("sim --seed 1 --mutant unmarked-replay {ONE_PAIR} --out 'my report'");
    let shrunk = &folder.json(&sweep, 1)["results"][0]["shrunk_run"];
    let again = folder.json(shrunk["rerun"].as_str().unwrap().strip_prefix("idemlab ").unwrap(), 1);
    let events = |out: &str, run: &Value| {
        let history = folder.read(&format!("{out}/{}", run["history"].as_str().unwrap()));
        history.split_once('\n').unwrap().1.to_owned()
    };
    assert_eq!(events("my report", shrunk), events("reports/latest", &again["results"][0]));
}

#[test]
fn the_manual_shows_a_finding_as_the_terminal_does() {
    let manual = std::fs::read_to_string("../docs/reports.md").unwrap();
    let command = manual.split_once("comes from `idemlab ").unwrap().1.split('`').next().unwrap();
    let sample = manual.split_once("```text\n").unwrap().1.split("```").next().unwrap();
    let printed = Folder::new().idemlab(command).out;
    // Times move with every change to the simulated network.
    let words = |text: &str| String::from_iter(text.chars().filter(|c| !c.is_ascii_digit()));
    assert!(words(&printed).starts_with(&words(sample)), "{printed}");
}
