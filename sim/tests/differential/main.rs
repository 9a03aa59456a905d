//! Holds the simulated servers to the real ones, and tests the codecs and launcher that this needs.

mod databases;
mod trial;

fn main() -> std::process::ExitCode {
    databases::play_owner_if_asked();
    let trials = databases::trials();
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials).exit_code()
}
