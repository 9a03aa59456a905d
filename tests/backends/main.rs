//! The stores and notifiers against real servers, which these tests start on loopback.

mod batches;
mod contract;
mod kit;
mod notifiers;
mod on_sqlx;
mod options;
mod outages;
mod postgres;
mod stores;
mod support;
mod valkey;
mod vectors;
mod waiters;

fn main() {
    postgres::transaction::serve_if_child();
    on_sqlx::conformance::serve_if_child();
    on_sqlx::payments::serve_if_child();
    support::logs::capture();
    let areas = [
        batches::trials(),
        contract::trials(),
        kit::trials(),
        notifiers::trials(),
        on_sqlx::trials(),
        options::trials(),
        outages::trials(),
        postgres::trials(),
        stores::trials(),
        valkey::trials(),
        vectors::trials(),
        waiters::trials(),
    ];
    libtest_mimic::run(
        &libtest_mimic::Arguments::from_args(),
        areas.into_iter().flatten().collect(),
    )
    .exit();
}
