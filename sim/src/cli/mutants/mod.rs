//! `idemlab mutants`.

mod healed;

use std::fs;
use std::process::ExitCode;

use serde_json::{Value, json};

use super::{Error, Output, Pace, print};
use crate::mutants::Mutant;
use crate::search::{Hunt, Shrunk};
use crate::simulated::RealPostgres;

const EXAMPLES: &str = "\
Examples:
  idemlab mutants
  idemlab mutants no-polling --healed
  idemlab conform --mutant no-polling reports/latest/mutants/no-polling.toml";

/// Show that generated scenarios catch each broken implementation
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only these; `idemlab list mutants` has the names
    #[arg(value_name = "NAME", value_parser = Mutant::named)]
    mutants: Vec<Mutant>,
    /// Also play each shrunk case a minute after each kind of fault has healed
    #[arg(long)]
    healed: bool,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    output: Output,
}

pub fn run(Args { mutants, healed, pace, output }: Args) -> Result<ExitCode, Error> {
    let mutants = if mutants.is_empty() { those_that_can_run() } else { mutants };
    let folder = output.folder().join("mutants");
    fs::create_dir_all(&folder).map_err(|error| format!("{}: {error}", folder.display()))?;
    super::output::check_writable(&folder)?;

    let progress = output.progress(mutants.len() as u64);
    let hunts = Hunt::all(&mutants, healed, &pace.pool(&|| progress.inc(1)))?;
    progress.finish_and_clear();

    for hunt in &hunts {
        if let Some(shrunk) = &hunt.catch {
            fs::write(folder.join(format!("{}.toml", hunt.mutant)), shrunk.scenario.to_toml())?;
        }
    }
    fs::write(folder.join("README.md"), markdown(&hunts))?;
    if healed {
        fs::write(folder.join("healed.md"), healed::markdown(&hunts))?;
    }
    print(match output.json {
        true => format!("{}\n", as_json(&hunts)),
        false => format!(
            "{}\n{}\n{}The shrunk scenarios are in {}.\n",
            table(&hunts),
            summary(&hunts),
            if healed { healed::summary(&hunts) } else { String::new() },
            folder.display()
        ),
    })?;
    Ok(ExitCode::from(u8::from(!hunts.iter().all(Hunt::is_right))))
}

/// With no names given, the command needs no database.
fn those_that_can_run() -> Vec<Mutant> {
    let can_run = |mutant: &Mutant| !mutant.needs_real_postgres() || RealPostgres::is_installed();
    let (mutants, left_out): (Vec<_>, Vec<_>) = Mutant::ALL.iter().copied().partition(can_run);
    if !left_out.is_empty() {
        let names = Vec::from_iter(left_out.iter().map(|mutant| mutant.name())).join(", ");
        eprintln!("Postgres is not installed, so these are left out: {names}.");
    }
    mutants
}

fn steps(hunt: &Hunt) -> Option<usize> {
    hunt.catch.as_ref().map(|shrunk| shrunk.scenario.steps.len())
}

/// Lawful variants are listed apart, so that every entry of `mutants` is one that must be caught.
fn as_json(hunts: &[Hunt]) -> Value {
    let entry = |hunt: &Hunt| {
        let rule = hunt.catch.as_ref().map(|shrunk| shrunk.rule);
        let mut entry = json!({
            "name": hunt.mutant,
            "caught": rule.is_some(),
            "rule": rule,
            "seeds": hunt.seeds,
            "steps": steps(hunt),
            "robust": hunt.catch.as_ref().map(Shrunk::is_robust),
        });
        if !hunt.healed.is_empty() {
            entry["healed"] = healed::as_json(hunt);
        }
        entry
    };
    let those = |is_bug| {
        hunts
            .iter()
            .filter(|hunt| hunt.mutant.rule().is_some() == is_bug)
            .map(entry)
            .collect::<Value>()
    };
    json!({ "format": 1, "mutants": those(true), "lawful": those(false) })
}

/// The rule or the outcome, the seeds, and the steps.
fn cells(hunt: &Hunt) -> [String; 3] {
    let outcome = match (&hunt.catch, hunt.has_right_verdict()) {
        (Some(Shrunk { rule, .. }), true) => rule.to_string(),
        (Some(Shrunk { rule, .. }), false) => format!("ACCUSED: {rule}"),
        (None, true) => "(passes)".to_owned(),
        (None, false) => "MISSED".to_owned(),
    };
    [
        outcome,
        hunt.seeds.to_string(),
        steps(hunt).map(|steps| steps.to_string()).unwrap_or_default(),
    ]
}

fn table(hunts: &[Hunt]) -> String {
    let row = |name: &str, [rule, seeds, steps]: [String; 3]| {
        format!("{name:30}{rule:22}{seeds:>6}{steps:>7}").trim_end().to_owned() + "\n"
    };
    let head = row("mutant", ["caught by", "seeds", "steps"].map(String::from));
    hunts.iter().fold(head, |table, hunt| table + &row(hunt.mutant.name(), cells(hunt)))
}

fn summary(hunts: &[Hunt]) -> String {
    let (bugs, lawful): (Vec<&Hunt>, Vec<&Hunt>) =
        hunts.iter().partition(|hunt| hunt.mutant.rule().is_some());
    let mut sizes: Vec<usize> = bugs.iter().filter_map(|hunt| steps(hunt)).collect();
    sizes.sort_unstable();
    let median = sizes
        .get(sizes.len() / 2)
        .map(|steps| format!(" The median shrunk case has {steps} steps."));
    let is_fragile = |hunt: &&&Hunt| hunt.catch.as_ref().is_some_and(|shrunk| !shrunk.is_robust());
    let fragile = Vec::from_iter(bugs.iter().filter(is_fragile).map(|hunt| hunt.mutant.name()));
    let fragile = (!fragile.is_empty())
        .then(|| format!(" These cases depend on exact timing: {}.", fragile.join(", ")));
    let passed = lawful.iter().filter(|hunt| hunt.is_right()).count();
    format!(
        "{} of {} bugs caught; {passed} of {} lawful variants pass.{}{}",
        sizes.len(),
        bugs.len(),
        lawful.len(),
        median.unwrap_or_default(),
        fragile.unwrap_or_default()
    )
}

fn markdown(hunts: &[Hunt]) -> String {
    let row = |hunt: &Hunt| {
        let (name, [rule, seeds, steps]) = (hunt.mutant, cells(hunt));
        let steps = if steps.is_empty() { steps } else { format!("[{steps}]({name}.toml)") };
        format!("| `{name}` | {} | {rule} | {seeds} | {steps} |\n", name.about())
    };
    format!(
        "# Mutants\n\nWritten by `idemlab mutants`. {}\n\n\
         | Mutant | What it does | Caught by | Seeds | Shrunk steps |\n|---|---|---|--:|--:|\n{}",
        summary(hunts),
        hunts.iter().map(row).collect::<String>()
    )
}
