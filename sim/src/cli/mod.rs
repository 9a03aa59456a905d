//! The command line. Nothing else in the harness prints.

mod bench;
mod check;
mod conform;
mod console;
mod discover;
mod exemptions;
mod explore;
mod flags;
mod github;
mod init;
mod interrupt;
mod lab;
mod list;
mod mutants;
mod output;
mod serve;
mod service;
mod sim;
mod soak;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use console::{print, print_json};
use flags::{Pace, Pairs};
use nix::sys::signal::{SigSet, Signal};
use output::Output;

use crate::terms::shell_words;

/// Why a command could not run.
type Error = Box<dyn std::error::Error + Send + Sync>;

const COULD_NOT_RUN: u8 = 2;

const EXAMPLES: &str = "\
Examples:
  idemlab                                  every scenario and a short sweep, simulated
  idemlab sim 'recovery/*' --store valkey  some scenarios, on some pairs
  idemlab sim --seeds 5000                 generated scenarios
  idemlab init node                        a profile and a starter server
  idemlab conform --profile idemlab.toml   your implementation, on real databases

Exit status:
  0  every rule held
  1  a rule was broken
  2  could not run: bad usage, a bad file, a missing server, or a limit of the machine
  3  nothing was broken, but something was inconclusive";

/// Checks Idempotency-Key implementations under faults, in simulation and on real databases.
#[derive(Parser)]
#[command(name = "idemlab", version, after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    bare: sim::Common,
}

#[derive(Subcommand)]
enum Command {
    Sim(sim::Args),
    Conform(Box<conform::Args>),
    Discover(Box<discover::Args>),
    Service(service::Args),
    Explore(Box<explore::Args>),
    Mutants(mutants::Args),
    Bench(Box<bench::Args>),
    Soak(Box<soak::Args>),
    Check(check::CheckArgs),
    Merge(check::MergeArgs),
    Serve(serve::Args),
    Init(init::Args),
    List(list::Args),
    Schema(list::SchemaArgs),
    /// Print a completion script for a shell
    Completions {
        shell: clap_complete::Shell,
    },
}

/// Runs the program on the process's arguments.
pub fn main() -> ExitCode {
    // A write past `ulimit -f` then fails like any other, and does not kill the process.
    let _ = SigSet::from(Signal::SIGXFSZ).thread_block();
    let cli = Cli::parse();
    let outcome = match cli.command.unwrap_or_else(|| Command::Sim(cli.bare.into())) {
        Command::Sim(args) => sim::run(args),
        Command::Conform(args) => conform::run(*args),
        Command::Discover(args) => discover::run(*args),
        Command::Service(args) => service::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Explore(args) => explore::run(*args),
        Command::Mutants(args) => mutants::run(args),
        Command::Bench(args) => bench::run(*args),
        Command::Soak(args) => soak::run(*args),
        Command::Check(args) => check::check(args),
        Command::Merge(args) => check::merge(args),
        Command::Init(args) => init::run(args),
        Command::List(args) => list::run(args),
        Command::Schema(args) => list::schema(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "idemlab", &mut script);
            print(String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
        }
    };
    outcome.unwrap_or_else(|error| {
        console::print_error(&error);
        ExitCode::from(COULD_NOT_RUN)
    })
}
