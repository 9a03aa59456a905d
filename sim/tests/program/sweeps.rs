use serde_json::{Value, json};

use super::Folder;

#[test]
fn seeds_give_one_trace_in_any_process_with_any_jobs_and_over_shards() {
    let folder = Folder::new();
    let alone = folder.json("sim --seed 1 --seeds 18 --jobs 1", 0);
    assert_eq!(folder.json("sim --seed 1 --seeds 18 --jobs 3", 0), alone);

    let first = folder.json("sim --seed 1 --seeds 18 --shard 1/2 --out first", 0);
    folder.json("sim --seed 1 --seeds 18 --shard 2/2 --out second", 0);
    let merged = folder.json("merge second first --out merged", 0);
    for key in ["trace_hash", "runs", "requests", "seeds", "checks"] {
        assert_eq!(merged[key], alone[key], "{key}");
        assert_ne!(first[key], alone[key], "{key}");
    }
    assert_eq!(alone["seeds"], json!({ "count": 18, "first": 1, "last": 18 }));
    assert_eq!(alone["counts"]["twin_workloads"], 1);
    assert!(folder.refusal("merge first first --out twice").contains("twice"));
    assert!(folder.refusal("merge merged first --out twice").contains("shard 1/2 again"));

    let half = folder.json("merge first --out half", 3);
    assert_eq!(half["doubts"], json!(["The merge lacks shard 2/2."]));
    folder.json("merge half second --out whole", 0);
}

#[test]
fn a_twin_that_breaks_a_rule_is_shrunk() {
    let report = Folder::new().json("sim --seed 10 --mutant no-polling", 1);
    let is_shrunk_twin = |run: &Value| {
        run["scenario"].as_str().unwrap().ends_with("twin") && run["shrunk"].is_string()
    };
    assert!(report["results"].as_array().unwrap().iter().any(is_shrunk_twin), "{report}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_sweep_that_is_stopped_still_reports() {
    use nix::sys::signal::{Signal, kill};

    let folder = Folder::new();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_idemlab"));
    command.args(["sim", "--for", "1h", "--out"]).arg(folder.path("out"));
    let mut sweep = command.stdout(std::process::Stdio::null()).spawn().unwrap();
    // Its second thread is the one that listens for signals.
    while std::fs::read_dir(format!("/proc/{}/task", sweep.id())).unwrap().count() < 2 {
        assert_eq!(sweep.try_wait().unwrap(), None);
        std::thread::yield_now();
    }
    kill(nix::unistd::Pid::from_raw(sweep.id() as i32), Signal::SIGTERM).unwrap();
    assert_eq!(sweep.wait().unwrap().code(), Some(143));
    assert!(folder.read("out/report.json").contains("A signal ended the search early."));
}

#[test]
fn a_sweep_by_time_ends() {
    assert!(Folder::new().json("sim --seed 1 --for 100ms", 0)["runs"].as_u64().is_some());
}

#[test]
fn a_shard_that_does_not_exist_is_refused() {
    assert!(Folder::new().refusal("sim --seeds 5 --shard 0/4").contains("from 1 to N"));
}
