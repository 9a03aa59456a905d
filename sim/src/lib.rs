//! A simulation and conformance harness for `Idempotency-Key` systems.
//!
//! One [`scenario`], one [`faults`] layer and one [`judge`] serve two worlds, [`simulated`] and
//! [`live`]. The modules are listed from the top floor down, and each imports only from below.
//!
//! The library exists for the `idemlab` program and for this workspace's tests. The program's
//! commands, files and JSON are what stays compatible.

pub mod cli;

pub mod search;

pub mod live;
pub mod simulated;

pub mod mutants;

pub mod driver;
pub mod report;
pub mod subject;

pub mod faults;
pub mod judge;

pub mod scenario;

pub mod history;

pub mod profile;
pub mod wire;

pub mod source;
pub mod terms;
