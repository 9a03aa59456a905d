//! What users stored with release 1 still opens. `../release-1/README.md` says how each file was made.

use std::path::{Path, PathBuf};

use idemlab::history::History;
use idemlab::profile::{Behaviour, Profile};
use idemlab::terms::shell_words;
use serde_json::{Value, json};

use super::{Folder, ONE_PAIR};

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/release-1").join(name)
}

fn quoted(names: &[&str]) -> String {
    shell_words(names.iter().map(|name| sample(name).display().to_string()))
}

/// Whether `new` has all that `old` has, and at most adds keys.
#[track_caller]
fn assert_keeps(new: &Value, old: &Value, path: &str) {
    match (new, old) {
        (Value::Object(_), Value::Object(old)) => {
            for (key, old) in old {
                let new = new.get(key).unwrap_or_else(|| panic!("{path}.{key} is gone"));
                assert_keeps(new, old, &format!("{path}.{key}"));
            }
        }
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            new.iter().zip(old).for_each(|(new, old)| assert_keeps(new, old, path));
        }
        _ => assert_eq!(new, old, "{path}"),
    }
}

/// The first rule that `idemlab check` finds broken in an old history.
fn broken_in(history: &str, status: i32) -> Value {
    let file = quoted(&[&format!("histories/{history}.jsonl")]);
    let report = Folder::new().json(&format!("check {file} --out out"), status);
    report["results"][0]["violations"][0]["rule"].clone()
}

#[test]
fn shards_merge_into_all_that_the_old_report_had() {
    let folder = Folder::new();
    let shards = quoted(&["shard-1", "shard-2", "sweep"]);
    let merged = folder.json(&format!("merge {shards} --out all"), 1);
    let old = serde_json::from_slice(&std::fs::read(sample("report.json")).unwrap()).unwrap();
    assert_keeps(&merged, &old, "report");
    assert_eq!(folder.json("merge all --out again", 1), merged);
}

#[test]
fn a_merge_says_that_checks_were_not_recorded_and_not_that_none_was_made() {
    let folder = Folder::new();
    let printed = folder.idemlab(&format!("merge {} --out old", quoted(&["sweep"]))).out;
    let files =
        ["summary.md", "index.html", "junit.xml"].map(|it| folder.read(&format!("old/{it}")));
    for text in files.iter().chain([&printed]) {
        assert!(text.contains("Checks were not recorded for the 4 runs"), "{text}");
        assert!(
            !text.to_lowercase().contains("not tested") && !text.contains("checks made"),
            "{text}"
        );
    }
    let old: Value = serde_json::from_str(&folder.read("old/report.json")).unwrap();
    assert_eq!(
        json!([old["checks"], old["not_tested"], old["runs_without_checks"]]),
        json!([null, null, 4])
    );

    let new = folder.json(&format!("sim requests/replay {ONE_PAIR} --out new"), 0);
    let both = folder.json("merge old new --out both", 0);
    assert!(new["not_tested"].is_array() && both["not_tested"].is_null());
    assert_eq!((&both["checks"], &both["runs_without_checks"]), (&new["checks"], &json!(4)));
}

#[test]
fn histories_open_and_only_the_references_is_held_to_the_strict_profile() {
    assert_eq!(broken_in("reference", 0), Value::Null);
    assert_eq!(broken_in("mutant", 1), "run-once");
    let behaviour = |name| History::load(&sample(name)).unwrap().setup.servers.remove(0).behaviour;
    // A limit that came later does not bind it.
    let mut strict = Behaviour::default().strict();
    strict.confirms_late_claims = false;
    assert_eq!(behaviour("histories/reference.jsonl"), strict);
    assert_eq!(behaviour("histories/mutant.jsonl"), Behaviour::default());
}

#[test]
fn histories_that_release_1_misjudged_get_their_right_results() {
    assert_eq!(broken_in("late-retry", 1), "run-once");
    assert_eq!(broken_in("late-waiter", 1), "recovery");
    assert_eq!(broken_in("overlapping-faults", 0), Value::Null);
}

#[test]
fn scenarios_play_and_a_profile_loads() {
    let names =
        ["retry", "race", "late-retry", "late-waiter"].map(|it| format!("scenarios/{it}.toml"));
    let files = quoted(&names.each_ref().map(String::as_str));
    assert_eq!(
        Folder::new().json(&format!("sim {files} {ONE_PAIR}"), 0)["verdicts"],
        json!({ "pass": 4 })
    );
    let profile = Profile::load(&sample("idemlab.toml")).unwrap();
    assert_eq!((profile.name.as_str(), profile.known.listed().len()), ("node-example", 1));
    assert_eq!(profile.behaviour.store_back_off, Behaviour::default().store_back_off);
}
