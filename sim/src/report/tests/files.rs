//! Saving and loading.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::tempdir;

use super::report_of;
use super::sample::{failed, hostile_report, passed};
use crate::history::History;
use crate::report::{Report, Run, check_folder};
use crate::terms::Rule;

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

#[test]
fn a_saved_report_loads_as_it_was() {
    let folder = tempdir().unwrap();
    let out = folder.path().join("résultats du jour");
    let mut report = hostile_report();
    (0..9).for_each(|seed| report.add(failed(&format!("seed-{seed}"), Rule::Fencing, 0)));
    report.count_for_coverage(2_000);
    report.save(&out).unwrap();
    assert!(Report::load(&out).unwrap() == report);
}

#[test]
fn any_name_gets_files_of_its_own_inside_the_folder() {
    let long = "x".repeat(5000);
    let names = ["../../up", "/root", "a/b", "a-b", "A\\B", "..", "", "雪", "\0", &long];
    let folder = tempdir().unwrap();
    let out = folder.path().join("deep/er/out");
    let report = report_of(names.map(|name| Run { shrunk: Some(name.to_owned()), ..passed(name) }));
    report.save(&out).unwrap();
    assert!(files_in(folder.path()).iter().all(|file| file.starts_with(&out)));
    let json = report.json();
    assert_eq!(json["results"].as_array().unwrap().len(), names.len());
    for result in json["results"].as_array().unwrap() {
        let file = |key: &str| out.join(result[key].as_str().unwrap());
        assert_eq!(result["scenario"], History::load(&file("history")).unwrap().setup.scenario);
        assert_eq!(result["scenario"], fs::read_to_string(file("shrunk")).unwrap());
        assert!(file("timeline").is_file());
    }
}

#[test]
fn a_new_report_clears_the_old_one_and_nothing_else() {
    let folder = tempdir().unwrap();
    let out = folder.path().join("out");
    let old = report_of([Run {
        shrunk: Some("steps = []".to_owned()),
        ..failed("old", Rule::RunOnce, 0)
    }]);
    old.save(&out).unwrap();
    let shrunk = out.join(old.json()["results"][0]["shrunk"].as_str().unwrap());
    let mine = [
        shrunk,
        out.join("notes.md"),
        out.join("runs/mine.html"),
        folder.path().join("beside.html"),
    ];
    mine.iter().for_each(|file| fs::write(file, "mine").unwrap());
    let list = out.join("idemlab-files.txt");
    fs::write(&list, fs::read_to_string(&list).unwrap() + "notes.md\nruns/../../beside.html\n")
        .unwrap();

    old.save(&out).unwrap();
    report_of([passed("new")]).save(&out).unwrap();
    assert!(out.join("runs/new.postgres-valkey.html").exists());
    assert!(!out.join("runs/old.postgres-valkey.html").exists());
    mine.iter().for_each(|file| assert_eq!(fs::read_to_string(file).unwrap(), "mine"));
}

#[test]
fn a_file_that_no_report_made_is_not_replaced() {
    for name in ["index.html", "idemlab-files.txt"] {
        let out = tempdir().unwrap();
        let mine = out.path().join(name);
        fs::write(&mine, "mine").unwrap();
        let error = report_of([passed("a")]).save(out.path()).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains("--out"), "{error}");
        assert_eq!(check_folder(out.path()).unwrap_err().to_string(), error);
        assert!(check_folder(&mine).is_err(), "a file is no folder");
        assert_eq!(fs::read_to_string(&mine).unwrap(), "mine");
        assert_eq!(files_in(out.path()), [mine]);
    }
}

#[test]
fn a_missing_cut_off_or_newer_report_says_so() {
    let out = tempdir().unwrap();
    let refusal = || Report::load(out.path()).unwrap_err().to_string();
    assert!(refusal().contains("--out"));
    report_of([failed("a", Rule::RunOnce, 0)]).save(out.path()).unwrap();
    let path = out.path().join("state.json");
    let state = fs::read_to_string(&path).unwrap();
    let cases = [
        (&state[..state.len() / 2], "cut off"),
        (r#"{"format":2,"report":[]}"#, "use a newer idemlab"),
        (&state.replace(r#""events":[1,3]"#, r#""events":[99]"#), "not the history"),
    ];
    for (state, words) in cases {
        fs::write(&path, state).unwrap();
        assert!(refusal().contains(words), "{}", refusal());
    }
}
