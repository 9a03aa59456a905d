//! The targets that are set against release 1. Its code and this are each a process of their own,
//! built by `benches/release_1/build`, and they take turns.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::FutureExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::jobs::{Servers, new_identity};
use crate::sheet::{Sheet, Target, in_turns, percentile};

/// As many as bare `idemlab` runs.
const SEEDS: u64 = 300;
const LONE_ROUNDS: usize = 200;
const KEYS_PER_ROUND: usize = 10;

static BUILDS: LazyLock<PathBuf> = LazyLock::new(|| {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/release_1/build");
    output_of(&mut Command::new(script)).trim().into()
});

fn output_of(command: &mut Command) -> String {
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{command:?} failed");
    String::from_utf8(output.stdout).unwrap()
}

/// A running `benches/release_1/jobs.rs`.
struct Worker(RefCell<(Child, BufReader<ChildStdout>)>);

impl Worker {
    /// This code's, and release 1's.
    fn both() -> [Self; 2] {
        ["release/examples/bench_jobs", "release-1/target/release/jobs"]
            .map(|program| Self::start(&BUILDS.join(program)))
    }

    fn start(program: &Path) -> Self {
        let mut child =
            Command::new(program).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        Self(RefCell::new((child, answers)))
    }

    fn ask<T: DeserializeOwned>(&self, job: &Value) -> T {
        let ((child, answers), mut answer) = (&mut *self.0.borrow_mut(), String::new());
        child.stdin.as_mut().unwrap().write_all(format!("{job}\n").as_bytes()).unwrap();
        answers.read_line(&mut answer).unwrap();
        serde_json::from_str(&answer).unwrap()
    }
}

impl Drop for Worker {
    /// Waiting closes its input, which ends it.
    fn drop(&mut self) {
        _ = self.0.get_mut().0.wait();
    }
}

pub fn lone_caller(servers: &Servers, sheet: &mut Sheet) {
    if !sheet.begins("A lone caller's latency, as a multiple of release 1's") {
        return;
    }
    let [now, before] = Worker::both();
    for (store, url) in [("postgres", servers.postgres.url()), ("valkey", servers.valkey.url())] {
        let round = async |worker: &Worker| {
            let identities = [(); KEYS_PER_ROUND].map(|()| *new_identity().as_bytes());
            let job = json!({ "LoneCaller": { "url": url, "identities": identities } });
            let times: [f64; KEYS_PER_ROUND] = worker.ask(&job);
            percentile(&times.map(Duration::from_secs_f64), 50)
        };
        let times =
            in_turns(LONE_ROUNDS, async || round(&now).await, async || round(&before).await);
        let times = times.now_or_never().expect("the workers are asked with blocking calls");
        let sides = times.map(|times| percentile(&times, 50));
        sheet.ratio(format!("{store}, a claim and a complete, p50"), sides, Target::AtMost(1.05));
    }
}

pub fn node(sheet: &mut Sheet) {
    if !sheet.begins("Keys a second on Valkey, as a multiple of release 1's Node example") {
        return;
    }
    let report = output_of(
        Command::new(BUILDS.join("release/idemlab"))
            .args(["bench", "--json", "--store", "valkey", "--profile"])
            .arg(BUILDS.join("release-1/examples/subjects/node/idemlab.toml"))
            .arg("--out")
            .arg(BUILDS.join("release-1/reports/latest")),
    );
    let report: Value = serde_json::from_str(&report).unwrap();
    for rows in report["results"].as_array().unwrap().chunks(2) {
        let [reference, node] = [0, 1].map(|row| rows[row]["keys_per_second"].as_f64().unwrap());
        let [ratio, lowest, highest] =
            ["ratio", "lowest", "highest"].map(|key| rows[1]["lead"][key].as_f64().unwrap());
        sheet.row(
            format!("valkey+{}", rows[0]["notifier"].as_str().unwrap()),
            format!("{reference} against {node}; rounds from {lowest:.1} to {highest:.1}"),
            ratio,
            Target::AtLeast(6.0),
        );
    }
}

/// Both play the scenarios that release 1 draws, so that no change of workload can meet a target.
pub fn simulation(sheet: &mut Sheet) {
    if !sheet.begins("Simulation, over release 1's default sweep") {
        return;
    }
    let workers = Worker::both();
    // For each side: the time, the simulated time and the requests.
    let (mut sums, mut idle) = ([[0.0; 3]; 2], 0.0);
    for seed in 0..SEEDS {
        let scenario: String = workers[1].ask(&json!({ "Generate": { "seed": seed } }));
        let job = json!({ "Simulate": { "seed": seed, "scenario": scenario } });
        for side in if seed % 2 == 0 { [0, 1] } else { [1, 0] } {
            let run: [f64; 3] = workers[side].ask(&job);
            sums[side].iter_mut().zip(run).for_each(|(sum, figure)| *sum += figure);
            if side == 0 {
                let job = json!({ "Idle": { "scenario": scenario, "length": run[1] } });
                idle += workers[0].ask::<f64>(&job);
            }
        }
    }
    let [[busy, simulated, _], _] = sums;
    let times = [busy, idle].map(Duration::from_secs_f64);
    sheet.ratio("CPU, as a multiple of idle turmoil", times, Target::AtMost(2.5));
    let [now, before] = sums.map(|[busy, _, requests]| requests / busy);
    sheet.row(
        "Judged requests a CPU second, against release 1",
        format!("{now:.0} against {before:.0}"),
        now / before,
        Target::AtLeast(2.0),
    );
    let measured = format!("{simulated:.0} s in all");
    sheet.row("Simulated seconds a CPU second", measured, simulated / busy, Target::None);
}
