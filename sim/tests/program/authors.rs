//! Scenarios that say what their author means: expectations, warnings, and runs that test nothing.

use serde_json::{Value, json};

use super::{Folder, ONE_PAIR, STORY};

/// The holder dies, so its duplicate lawfully runs when the lease has ended.
const TAKEOVER: &str = r#"settings = { lease = "500ms" }
steps = [
  { send = "first", to = 1, key = "k" },
  { running = "first" },
  { fault = "kill-server", on = 1 },
  { send = "retry", to = 2, key = "k" },
  { expect = "retry", status = 201, runs = 2, after = "400ms", within = "1s" },
]
"#;

fn play(story: &str, status: i32) -> (Folder, Value) {
    let folder = Folder::new();
    folder.write("story.toml", story);
    let report = folder.json(&format!("sim story.toml {ONE_PAIR} --out out"), status);
    (folder, report)
}

#[track_caller]
fn failure(story: &str) -> String {
    let violation = &play(story, 1).1["results"][0]["violations"][0];
    assert_eq!(violation["rule"], "expectation");
    violation["message"].as_str().unwrap().to_owned()
}

#[test]
fn each_part_of_an_expectation_can_fail() {
    play(TAKEOVER, 0);
    for (right, wrong, words) in [
        ("status = 201", "status = 409", "was to get 409, but it got 201"),
        ("runs = 2", "runs = 1", "was to have had 1 run"),
        ("after = \"400ms\"", "after = \"990ms\"", "no sooner than"),
        ("within = \"1s\"", "within = \"400ms\"", "was to be answered within"),
    ] {
        let message = failure(&TAKEOVER.replace(right, wrong));
        assert!(message.starts_with("step 5: ") && message.contains(words), "{message}");
    }
}

#[test]
fn a_lawful_second_run_is_counted_in_every_report() {
    let (folder, report) = play(TAKEOVER, 0);
    assert_eq!(report["second_runs"]["total"], 1);
    assert_eq!(report["second_runs"]["by_cause"]["holder-died"]["runs"], 1);
    let terminal = folder.idemlab(&format!("sim story.toml {ONE_PAIR}")).out;
    for text in [terminal, folder.read("out/summary.md"), folder.read("out/index.html")] {
        assert!(text.contains("1 lawful second run") && text.contains("holder-died"), "{text}");
    }
    assert_eq!(play(STORY, 0).1["second_runs"]["total"], 0);
}

#[test]
fn a_scenario_can_forbid_second_runs_or_some_of_them() {
    let forbidding = |what: &str| format!("forbid_second_runs = {what}\n{TAKEOVER}");
    assert!(failure(&forbidding("true")).contains("`holder-died`"));
    assert!(failure(&forbidding(r#"["holder-died"]"#)).contains("forbids"));
    play(&forbidding(r#"["released"]"#), 0);
    let folder = Folder::new();
    folder.write("story.toml", forbidding(r#"["holder-dies"]"#));
    assert!(folder.refusal("sim story.toml").contains("did you mean `holder-died`?"));
}

#[test]
fn a_command_that_tested_nothing_exits_3_and_says_what_to_change() {
    let folder = Folder::new();
    let story =
        STORY.replace("steps = [", "store = \"postgres\"\nsteps = [{ fault = \"fill-store\" },");
    folder.write("story.toml", story);
    let cases = [
        ("sim story.toml", r#"is for Valkey only, so give it `store = "valkey"`"#),
        ("explore story.toml", r#"give it `store = "valkey"`"#),
        ("sim store/forgets-scripts --store postgres", "run it with `--store valkey"),
        ("sim wakes/complete --notifier none", "--notifier postgres`"),
        ("sim layout/records", "run it with `idemlab conform`"),
        ("sim waiting/crowd --mutant rejects", r#"has `in_flight = "wait"`"#),
    ];
    for (command, remedy) in cases {
        let exit = folder.idemlab(command);
        assert!(exit.status == 3 && exit.out.contains(remedy), "{command}: {exit:?}");
    }
}

#[test]
fn an_option_with_no_effect_is_named_in_a_warning() {
    let idle = STORY.replace("steps = [", r#"steps = [{ fault = "restart-server", by = "1s" },"#);
    let (folder, report) = play(&idle, 0);
    let warning = report["warnings"][0].as_str().unwrap();
    assert!(warning.starts_with("story.toml: step 1: `by` has no effect"), "{warning}");
    let terminal = folder.idemlab(&format!("sim story.toml {ONE_PAIR}")).out;
    assert!(terminal.contains(&format!("warning: {warning}")), "{terminal}");
    assert_eq!(play(STORY, 0).1["warnings"], json!([]));
}
