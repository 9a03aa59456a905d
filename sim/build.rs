//! Rebuilds when a scenario changes, since they are embedded in the program.

fn main() {
    println!("cargo::rerun-if-changed=scenarios");
}
