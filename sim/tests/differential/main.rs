//! Holds the simulated servers and the faults to real servers, and tests the codecs and launcher
//! that this needs.
//!
//! `IDEMLAB_POSTGRES_BIN` and `IDEMLAB_VALKEY_SERVER` choose the real servers, and
//! `IDEMLAB_DIFFERENTIAL_SEEDS` how many seeds are played against them.

mod databases;
mod faults;
mod link;
mod lockstep;
mod postgres;
mod trial;
mod valkey;
mod wire;

fn main() -> std::process::ExitCode {
    databases::play_owner_if_asked();
    let areas = [
        wire::trials(),
        databases::trials(),
        postgres::trials(),
        lockstep::trials(),
        valkey::trials(),
        faults::trials(),
    ];
    let trials = areas.into_iter().flatten().collect();
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials).exit_code()
}
