//! What a failure says, and that its command does what it says.

use std::process::Command;

use idemkeys::Lifetimes;
use idemkeys::memory::MemoryStore;
use idemlab::scenario::Scenario;
use idemlab::testing::{Database, Simulation};

use super::stores::hooked;
use super::{assert_says, failure_of};

const FAILING: &str = "messages::a_store_whose_leases_never_hold";

#[test]
#[ignore = "it fails, for the next test to read"]
fn a_store_whose_leases_never_hold() {
    let lease = std::time::Duration::ZERO;
    let store = move || hooked(move |lifetimes, claim| claim(Lifetimes { lease, ..lifetimes }));
    Simulation::engine().store_in_memory(store).scenarios(&[]).seeds(1).check();
}

/// What the failing test prints, with these variables set.
fn output_with(variables: &[(&str, &str)]) -> String {
    let mut test = Command::new(std::env::current_exe().unwrap());
    let output =
        test.args(["--exact", FAILING, "--ignored"]).envs(variables.to_vec()).output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_panic_has_the_rule_the_shrunk_scenario_and_the_command() {
    let cargo = format!("cargo test -p idemlab -- --exact {FAILING} --ignored");
    let said = output_with(&[("IDEMLAB_SEED", "1")]);
    assert!(said.contains("FAIL run-once"), "{said}");
    assert!(said.contains(&format!("\n    IDEMLAB_SEED=1 {cargo}\n")), "{said}");
    assert!(!said.contains("idemlab sim") && !said.contains("deterministic"), "{said}");

    let shrunk = said.split("The shrunk scenario:").nth(1).unwrap();
    let shrunk = &shrunk[..shrunk.find("\n]\n").unwrap() + 3];
    assert!(Scenario::parse("shrunk", shrunk).unwrap().steps.len() <= 5, "{shrunk}");
    let folder = tempfile::tempdir().unwrap();
    let (file, out) = (folder.path().join("shrunk.toml"), folder.path().to_str().unwrap());
    std::fs::write(&file, shrunk).unwrap();
    let said = output_with(&[("IDEMLAB_SCENARIO", file.to_str().unwrap()), ("IDEMLAB_OUT", out)]);
    assert!(said.contains("FAIL run-once"), "{said}");
    assert!(said.contains(&format!("IDEMLAB_SCENARIO={} {cargo}", file.display())), "{said}");
    assert!(folder.path().join(FAILING.replace("::", "-")).join("index.html").exists());
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let simulation = || Simulation::engine().store_in_memory(MemoryStore::new).seeds(0);
    assert_says(&failure_of(simulation().scenarios(&["leasse"])), "did you mean `leases`?");
    assert_says(&failure_of(simulation().scenarios(&[])), "Nothing was tested");
    let profile = "[behaviour]\nclock_grian = '1s'";
    assert_says(&failure_of(simulation().profile(profile)), "did you mean `clock_grain`?");
    assert!(output_with(&[("IDEMLAB_SEED", "x")]).contains("IDEMLAB_SEED must be a whole number"));
}

#[test]
fn what_the_simulation_lacks_is_named() {
    let on_valkey = || Simulation::engine().scenarios(&["requests/replay"]).seeds(0);
    let real_socket = on_valkey().store(Database::Valkey, async |_| {
        tokio::net::TcpListener::bind(std::net::SocketAddr::from(([127, 0, 0, 1], 0))).await?;
        Ok(MemoryStore::new())
    });
    assert_says(&failure_of(real_socket), "is tested with `idemlab conform`");

    let sorted_set = on_valkey().store(Database::Valkey, async |server| {
        let (info, stream) = (Default::default(), server.connect(Database::Valkey).await?);
        let (mut valkey, driver) =
            redis::aio::MultiplexedConnection::new_with_config(&info, stream, Default::default())
                .await?;
        tokio::spawn(driver);
        redis::cmd("ZCARD").arg("leases").exec_async(&mut valkey).await?;
        Ok(MemoryStore::new())
    });
    assert_says(&failure_of(sorted_set), "the simulated Valkey has no `ZCARD`");
}
