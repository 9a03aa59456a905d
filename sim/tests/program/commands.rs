use super::{Folder, ONE_PAIR, STORY};

#[test]
fn a_passing_run_prints_the_fixed_json_keys() {
    let json = Folder::new().json(&format!("sim notifications/dropped {ONE_PAIR}"), 0);
    assert_eq!(
        (&json["format"], &json["verdict"], &json["runs"]),
        (&1.into(), &"pass".into(), &1.into())
    );
    assert!(
        json["requests"].as_u64().unwrap() >= 2
            && json["simulated_seconds"].as_f64().unwrap() > 0.4
    );
    assert!(json["trace_hash"].is_string());
    let result = &json["results"][0];
    for (key, value) in [
        ("scenario", "notifications/dropped"),
        ("store", "valkey"),
        ("notifier", "valkey"),
        ("verdict", "pass"),
    ] {
        assert_eq!(result[key], value);
    }
    assert_eq!(result["violations"], serde_json::json!([]));
}

#[test]
fn a_wrong_expectation_fails_with_a_command_that_fails_again() {
    let folder = Folder::new();
    folder.write("it's wrong.toml", STORY.replace(r#"replays = "first""#, r#"gets = "own""#));
    let json = folder.json(&format!("sim \"it's wrong.toml\" {ONE_PAIR}"), 1);
    assert_eq!(json["results"][0]["violations"][0]["rule"], "expectation");
    let rerun = json["results"][0]["rerun"].as_str().unwrap().strip_prefix("idemlab ").unwrap();
    assert_eq!(folder.json(rerun, 1)["trace_hash"], json["trace_hash"]);
}

#[test]
fn a_fault_that_never_bit_is_inconclusive() {
    let folder = Folder::new();
    folder.write(
        "idle.toml",
        STORY.replace("steps = [", "steps = [\n{ fault = \"drop-notifications\", on = 1 },"),
    );
    assert_eq!(folder.json(&format!("sim idle.toml {ONE_PAIR}"), 3)["verdict"], "inconclusive");
}

#[test]
fn a_saved_history_is_judged_again_and_a_doctored_one_fails() {
    let folder = Folder::new();
    folder.json(&format!("sim requests/replay {ONE_PAIR} --out out"), 0);
    let history = folder.read("out/runs/requests-replay.valkey-valkey.jsonl");
    folder.write("same.jsonl", &history);
    assert_eq!(folder.json("check same.jsonl --timeline run.svg", 0)["verdict"], "pass");
    assert!(folder.read("run.svg").contains("requests/replay on valkey"));
    assert!(folder.refusal("check run.svg --timeline same.jsonl").contains(".svg"));

    folder.write("unmarked.jsonl", history.replace("idempotent-replayed", "x-other"));
    assert_eq!(
        folder.json("check unmarked.jsonl", 1)["results"][0]["violations"][0]["rule"],
        "true-replay"
    );
}

#[test]
fn a_pass_says_what_it_checked_and_what_it_could_not() {
    let folder = Folder::new();
    let command = "sim requests/replay wakes/complete --store valkey --notifier none --out out";
    let json = folder.json(command, 0);
    assert!(json["checks"]["true-replay"]["made"].as_u64().unwrap() > 0);
    let again = folder.json("check out/runs/requests-replay.valkey-none.jsonl", 0);
    assert_eq!(again["checks"], json["results"][0]["checks"]);
    let printed = folder.idemlab(command).out;
    assert!(printed.contains("wakes/complete did not apply: there is no notifier"), "{printed}");
}

#[test]
fn list_says_what_each_scenario_checks() {
    let listed = Folder::new().idemlab("list scenarios").out;
    let line = listed.lines().find(|line| line.contains("wakes/complete ")).unwrap();
    assert!(line.split_once("[checks ").unwrap().1.contains("prompt-wake"), "{line}");
}

#[test]
fn explore_counts_its_placements() {
    let folder = Folder::new();
    folder.write("story.toml", STORY);
    let json = folder.json("explore story.toml --depth 1 --store postgres --notifier none", 0);
    // Three store calls and their replies, for each of eight store faults, five server faults and two
    // clock faults on two servers, and five faults on the one database.
    assert_eq!(json["counts"]["placements_at_depth_1"], 6 * ((8 + 5 + 2) * 2 + 5));
    let idle = folder.json("explore story.toml --depth 2 --notifier none", 3);
    assert_eq!(idle["verdict"], "not-applicable");
}

#[test]
fn list_names_every_kind_of_thing() {
    let listed = Folder::new().idemlab("list").out;
    for name in ["core/takeover", "run-once", "half-open-listener", "mutants"] {
        assert!(listed.contains(name), "{name}");
    }
}

#[test]
fn the_committed_schemas_are_current() {
    for kind in ["scenario", "profile"] {
        let committed = std::fs::read_to_string(format!("../docs/{kind}.schema.json")).unwrap();
        let current = Folder::new().idemlab(&format!("schema {kind}")).out;
        assert!(committed == current, "run: idemlab schema {kind} > docs/{kind}.schema.json");
    }
}

#[test]
fn completions_know_the_flags() {
    assert!(Folder::new().idemlab("completions bash").out.contains("--fail-fast"));
}

#[test]
fn init_writes_a_starter_and_never_overwrites() {
    let folder = Folder::new();
    assert!(folder.idemlab("init python 'my subject'").out.contains("cd 'my subject'"));
    assert!(folder.read("my subject/server.py").contains("YOUR LIBRARY"));

    for (starter, server) in [("go", "main.go"), ("rust", "src/main.rs")] {
        assert!(folder.idemlab(&format!("init {starter} {starter}")).out.contains(server));
        assert!(folder.read(&format!("{starter}/{server}")).contains("YOUR LIBRARY"));
    }

    folder.write("package.json", "mine");
    assert!(folder.refusal("init").contains("package.json is already there"));
    assert_eq!(folder.read("package.json"), "mine");
    assert!(!folder.path("idemlab.toml").exists());
}
