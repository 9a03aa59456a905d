//! `idemlab conform` as its users run it: the real program, on real databases.
//!
//! `IDEMLAB_POSTGRES_BIN` and `IDEMLAB_VALKEY_SERVER` choose the servers. `IDEMLAB_ALL_PAIRS=1`
//! compares the two worlds on all six pairs, and not just on one.

mod bodies;
mod clean_up;
mod designs;
mod desk;
mod examples;
mod fleets;
mod limits;
mod measures;
mod mutants;
mod outages;
mod replays;
mod search;
mod service;
mod set_up;
mod subjects;
mod supervised;
mod supplied;
mod tutorial;
mod verdicts;

fn main() -> std::process::ExitCode {
    let areas = [
        verdicts::trials(),
        replays::trials(),
        service::trials(),
        set_up::trials(),
        clean_up::trials(),
        fleets::trials(),
        supervised::trials(),
        search::trials(),
        supplied::trials(),
        examples::trials(),
        designs::trials(),
        bodies::trials(),
        limits::trials(),
        subjects::trials(),
        measures::trials(),
        mutants::trials(),
        outages::trials(),
        tutorial::trials(),
    ];
    let trials = areas.into_iter().flatten().collect();
    let mut arguments = libtest_mimic::Arguments::from_args();
    // These mostly wait for leases and timeouts, so a core carries more than one.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    arguments.test_threads.get_or_insert(2 * cores);
    libtest_mimic::run(&arguments, trials).exit_code()
}
