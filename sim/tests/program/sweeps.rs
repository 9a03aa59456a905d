use super::Folder;

#[test]
fn seeds_give_one_trace_in_any_process_with_any_jobs_and_over_shards() {
    let folder = Folder::new();
    let alone = folder.json("sim --seed 1 --seeds 18 --jobs 1", 0);
    assert_eq!(folder.json("sim --seed 1 --seeds 18 --jobs 3", 0), alone);

    let first = folder.json("sim --seed 1 --seeds 18 --shard 1/2 --out first", 0);
    folder.json("sim --seed 1 --seeds 18 --shard 2/2 --out second", 0);
    let merged = folder.json("merge second first --out merged", 0);
    for key in ["trace_hash", "runs", "requests"] {
        assert_eq!(merged[key], alone[key], "{key}");
        assert_ne!(first[key], alone[key], "{key}");
    }
    assert!(folder.refusal("merge first first --out twice").contains("twice"));
}

#[test]
fn a_sweep_by_time_ends() {
    assert!(Folder::new().json("sim --seed 1 --for 100ms", 0)["runs"].as_u64().is_some());
}

#[test]
fn a_shard_that_does_not_exist_is_refused() {
    assert!(Folder::new().refusal("sim --seeds 5 --shard 0/4").contains("from 1 to N"));
}
