//! Holds the project to its speed targets, and writes `reports/benchmarks.md`.
//!
//! Machines are noisy, so each target is a ratio whose two sides take turns within this one run.
//! A word on the command line picks sections by name, and then no file is written.

#[path = "../jobs/mod.rs"]
#[allow(dead_code, reason = "some jobs are only for criterion")]
mod jobs;
mod judge;
mod library;
mod release_1;
mod sheet;

use idemlab::live::{Lab, LabOptions};
use idemlab::terms::Pair;

use jobs::Servers;
use sheet::Sheet;

fn main() {
    // `cargo test --all-targets` runs this too, with no `--bench`.
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let lab = Lab::open(LabOptions::default(), &Vec::from_iter(Pair::all()))
        .unwrap_or_else(|error| panic!("{error}"));
    let mut sheet = Sheet::new(lab.versions(), filter);
    drop(lab);
    let servers = Servers::start();
    tokio::runtime::Runtime::new().unwrap().block_on(library::measure(&servers, &mut sheet));
    release_1::lone_caller(&servers, &mut sheet);
    drop(servers);
    release_1::node(&mut sheet);
    library::memory(&mut sheet);
    release_1::simulation(&mut sheet);
    judge::measure(&mut sheet);
    sheet.save(concat!(env!("CARGO_MANIFEST_DIR"), "/reports/benchmarks.md"));
}
