//! Having this test also makes `cargo test` build the server, which the harness's live tests run.

use std::process::Command;

#[test]
fn a_missing_variable_is_named() {
    let output = Command::new(env!("CARGO_BIN_EXE_subject")).env_clear().output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("IK_STORE"));
}
