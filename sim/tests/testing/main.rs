//! The supported entry point, used as a user would. `examples/own-code` has the stores and services
//! with statements of their own.

mod messages;
mod notifiers;
mod stores;

use idemlab::testing::{Failure, Simulation};

#[track_caller]
fn failure_of(simulation: Simulation) -> Failure {
    simulation.try_check().expect_err("it passed")
}

#[track_caller]
fn assert_says(failure: &Failure, words: &str) {
    assert!(failure.to_string().contains(words), "no `{words}` in {failure:?}");
}
