//! `idemlab serve`: the reference, or a mutant, as a subject.

use std::io::Write;
use std::process::ExitCode;

use super::Error;
use crate::live;
use crate::subject::{self, Implementation};

/// Run the reference as a subject, configured by the IK_* variables
#[derive(clap::Args)]
pub struct Args {
    /// Serve this broken implementation in place of the reference
    #[arg(long, value_name = "NAME")]
    mutant: Option<String>,
}

/// Serves until the process is ended.
pub fn run(args: Args) -> Result<ExitCode, Error> {
    let implementation = built_in(args.mutant.as_deref())?;
    // tokio would swallow a task's panic. An exit is something that the harness can see.
    let describe = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        describe(panic);
        std::process::exit(101);
    }));
    live::serve(&implementation, |line| _ = writeln!(std::io::stdout(), "{line}"))?;
    Ok(ExitCode::SUCCESS)
}

/// The mutant with this name, or else the reference.
pub(super) fn built_in(mutant: Option<&str>) -> Result<Implementation, String> {
    mutant.map_or_else(
        || Ok(subject::reference()),
        |name| crate::mutants::Mutant::named(name).map(|mutant| mutant.implementation()),
    )
}
