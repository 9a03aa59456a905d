//! `idemlab service`: what a client can see of a service that is already running.

use std::path::PathBuf;
use std::process::ExitCode;

use super::output::exit_status;
use super::{Error, Output, print, print_json};
use crate::report;
use crate::service::{self, Check, Plan, ServiceProfile};

const EXAMPLES: &str = "\
The requests are real, and so is the work that they cause. Use a test account.

Examples:
  idemlab init service                              a profile to fill in
  idemlab service --profile idemlab.toml --dry-run  what would be sent
  idemlab service --profile idemlab.toml            every check
  idemlab service replay --profile idemlab.toml     one check";

/// Check a service that is already running, as one of its clients
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only these checks [default: all]
    #[arg(value_name = "CHECK")]
    checks: Vec<Check>,
    /// The service's URL, a sample request and its headers
    #[arg(long, value_name = "FILE")]
    profile: PathBuf,
    /// Print what would be sent, and send nothing
    #[arg(long, conflicts_with = "json")]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
}

pub fn run(Args { checks, profile, dry_run, output }: Args) -> Result<ExitCode, Error> {
    let profile = ServiceProfile::load(&profile)?;
    let plan = Plan::new(&profile, &checks);
    if dry_run {
        return print(plan.dry_run()).map(|()| ExitCode::SUCCESS);
    }
    output.prepare()?;
    if !output.json {
        print(format!("{}\n\n", plan.extent()))?;
    }
    let report = service::check(&plan)?;
    match output.json {
        true => print_json(&report.json())?,
        false => print(report.text())?,
    }
    super::github::publish(output.json, || (report.github_annotations(), report.markdown()))?;
    report::save_files(output.folder(), &report.files())?;
    Ok(exit_status(report.verdict))
}
