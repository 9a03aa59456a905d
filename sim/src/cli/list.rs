//! `idemlab list` and `idemlab schema`.

use std::process::ExitCode;

use clap::ValueEnum;
use serde_json::{Map, Value, json};

use super::{Error, print};
use crate::mutants::Mutant;
use crate::scenario;
use crate::terms::{FaultKind, Rule};

/// List the built-in scenarios, the rules, the faults and the mutants
#[derive(clap::Args)]
pub struct Args {
    /// Only these
    what: Option<Topic>,
    /// Print one JSON object, and nothing else
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Topic {
    Scenarios,
    Rules,
    Faults,
    Mutants,
}

impl Topic {
    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    /// Each one's name, and what it is.
    fn entries(self) -> Vec<(String, String)> {
        let entry = |name: &str, about: &str| (name.to_owned(), about.to_owned());
        match self {
            Self::Scenarios => {
                scenario::built_in().into_iter().map(|it| (it.name, it.about)).collect()
            }
            Self::Rules => Rule::ALL.iter().map(|it| entry(it.name(), it.about())).collect(),
            Self::Faults => FaultKind::ALL.iter().map(|it| entry(it.name(), it.about())).collect(),
            Self::Mutants => Mutant::ALL.iter().map(|it| entry(it.name(), it.about())).collect(),
        }
    }

    fn table(self) -> String {
        let entries = self.entries();
        let width = entries.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        let rows: String =
            entries.iter().map(|(name, about)| format!("  {name:width$}  {about}\n")).collect();
        format!("{}\n{rows}", self.name())
    }

    fn json(self) -> Value {
        self.entries().iter().map(|(name, about)| json!({ "name": name, "about": about })).collect()
    }
}

pub fn run(args: Args) -> Result<ExitCode, Error> {
    let topics =
        Topic::value_variants().iter().filter(|&&topic| args.what.is_none_or(|what| what == topic));
    if args.json {
        let mut all: Map<String, Value> =
            topics.map(|topic| (topic.name(), topic.json())).collect();
        all.insert("format".to_owned(), 1.into());
        print(format!("{}\n", Value::Object(all)))?;
    } else {
        print(topics.map(|topic| topic.table()).collect::<Vec<_>>().join("\n"))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Print the JSON Schema of scenario or profile files, for an editor
#[derive(clap::Args)]
pub struct SchemaArgs {
    of: FileKind,
}

#[derive(Clone, Copy, ValueEnum)]
enum FileKind {
    Scenario,
    Profile,
}

pub fn schema(args: SchemaArgs) -> Result<ExitCode, Error> {
    let schema = match args.of {
        FileKind::Scenario => schemars::schema_for!(scenario::Scenario),
        FileKind::Profile => schemars::schema_for!(crate::profile::Profile),
    };
    print(format!("{:#}\n", schema.as_value()))?;
    Ok(ExitCode::SUCCESS)
}
