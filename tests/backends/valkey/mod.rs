//! What is particular to Valkey.

mod cluster;
mod deployment;
mod failover;
mod records;

pub fn trials() -> Vec<libtest_mimic::Trial> {
    [cluster::trials(), deployment::trials(), failover::trials(), records::trials()]
        .into_iter()
        .flatten()
        .collect()
}
