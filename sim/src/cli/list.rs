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

    fn items(self) -> Vec<Item> {
        let item =
            |name: &str, about: &str| Item { name: name.into(), about: about.into(), checks: None };
        match self {
            Self::Scenarios => Vec::from_iter(
                scenario::built_in()
                    .into_iter()
                    .map(|it| Item { checks: Some(it.checks), ..item(&it.name, &it.about) }),
            ),
            Self::Rules => Rule::ALL.iter().map(|it| item(it.name(), it.about())).collect(),
            Self::Faults => FaultKind::ALL.iter().map(|it| item(it.name(), it.about())).collect(),
            Self::Mutants => Mutant::ALL.iter().map(|it| item(it.name(), it.about())).collect(),
        }
    }

    fn table(self) -> String {
        let items = self.items();
        let width = items.iter().map(|item| item.name.len()).max().unwrap_or(0);
        let row = |Item { name, about, checks }: &Item| {
            let rules = Vec::from_iter(checks.iter().flatten().map(|rule| rule.name())).join(", ");
            let checks = if rules.is_empty() { rules } else { format!(" [checks {rules}]") };
            format!("  {name:width$}  {about}{checks}\n")
        };
        format!("{}\n{}", self.name(), String::from_iter(items.iter().map(row)))
    }
}

#[derive(serde::Serialize)]
struct Item {
    name: String,
    about: String,
    /// The rules that a scenario is there to check.
    #[serde(skip_serializing_if = "Option::is_none")]
    checks: Option<Vec<Rule>>,
}

pub fn run(args: Args) -> Result<ExitCode, Error> {
    let topics =
        Topic::value_variants().iter().filter(|&&topic| args.what.is_none_or(|what| what == topic));
    if args.json {
        let mut all: Map<String, Value> =
            topics.map(|topic| (topic.name(), json!(topic.items()))).collect();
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
