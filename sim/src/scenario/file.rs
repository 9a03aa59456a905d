//! Scenarios as TOML files.

use std::fmt::Write;
use std::path::Path;

use serde::Serialize;
use toml::ser::ValueSerializer;
use toml::{Spanned, Table};

use super::check::Place;
use super::{Forbidden, Options, Scenario, Step};
use crate::source::{FileError, Source, with_nearest_name};
use crate::terms::duration::spell;
use crate::terms::unknown;

const PLAIN_VERBS: [&str; 11] = [
    "wait",
    "running",
    "tried",
    "answered",
    "disconnect",
    "hit",
    "listening",
    "serving",
    "recovered",
    "prove",
    "inspect",
];
const OTHER_VERBS: [&str; 8] =
    ["send", "load", "finish", "expect", "fault", "heal", "reported", "plant"];

impl Scenario {
    /// Reads and checks a scenario file.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        Self::from_source(&Source::read(path)?)
    }

    /// Reads and checks the text of a scenario called `name`.
    pub fn parse(name: &str, text: &str) -> Result<Self, FileError> {
        Self::from_source(&Source { name: name.to_owned(), text: text.to_owned() })
    }

    fn from_source(source: &Source) -> Result<Self, FileError> {
        let written: Scenario<Vec<Spanned<Table>>> = source.parse()?;
        let Scenario {
            about,
            checks,
            needs,
            forbid_second_runs,
            store,
            notifier,
            servers,
            settings,
            latency,
            seed,
            tick,
            jitter,
            steps,
            ..
        } = written;
        let offsets: Vec<usize> = steps.iter().map(|step| step.span().start).collect();
        let read = |(table, &offset): (Spanned<Table>, &usize)| {
            read_step(table.into_inner()).map_err(|problem| source.error_at(offset, problem))
        };
        let steps = steps.into_iter().zip(&offsets).map(read).collect::<Result<_, _>>()?;
        let name = source.name.clone();
        let scenario = Self {
            name,
            about,
            checks,
            needs,
            forbid_second_runs,
            store,
            notifier,
            servers,
            settings,
            latency,
            seed,
            tick,
            jitter,
            steps,
        };
        scenario.check().map_err(|(place, problem)| match place {
            Place::Key(key) => source.error_at_key(key, problem),
            Place::Step(index) => source.error_at(offsets[index], problem),
        })?;
        Ok(scenario)
    }

    /// The scenario as a file, one step a line.
    pub fn to_toml(&self) -> String {
        let mut text = String::new();
        let mut set = |key: &str, value: Option<String>| {
            if let Some(value) = value {
                let _ = writeln!(text, "{key} = {value}");
            }
        };
        set("about", Some(inline(&self.about)));
        set("checks", (!self.checks.is_empty()).then(|| inline(&self.checks)));
        set("needs", (!self.needs.is_empty()).then(|| inline(&self.needs)));
        let forbidden = &self.forbid_second_runs;
        set("forbid_second_runs", (*forbidden != Forbidden::default()).then(|| inline(forbidden)));
        set("store", self.store.as_ref().map(inline));
        set("notifier", self.notifier.as_ref().map(inline));
        set("servers", self.servers.as_ref().map(inline));
        let mut settings = as_table(&self.settings);
        let defaults = as_table(&Options::default());
        settings.retain(|key, value| defaults[key] != *value);
        set("settings", (!settings.is_empty()).then(|| inline(&settings)));
        set("latency", self.latency.map(|it| inline(&spell(it))));
        set("seed", self.seed.as_ref().map(inline));
        set("tick", self.tick.map(|tick| inline(&spell(tick))));
        set("jitter", self.jitter.then(|| inline(&true)));
        let steps: String =
            self.steps.iter().map(|step| format!("  {},\n", inline(step))).collect();
        set("steps", Some(format!("[\n{steps}]")));
        text
    }
}

fn as_table(options: &Options) -> Table {
    Table::try_from(options).expect("options are a table of TOML values")
}

fn inline(value: &impl Serialize) -> String {
    let mut text = String::new();
    value.serialize(ValueSerializer::new(&mut text)).expect("a scenario holds only TOML values");
    text
}

/// Picks the step's type by its verb first, so that an error is about that one type.
fn read_step(table: Table) -> Result<Step, String> {
    let verbs = || OTHER_VERBS.into_iter().chain(PLAIN_VERBS);
    let step = match verbs().filter(|verb| table.contains_key(*verb)).collect::<Vec<_>>()[..] {
        [] => return Err(no_verb(&table, verbs())),
        [one, another, ..] => return Err(format!("`{one}` and `{another}` must be two steps")),
        ["send"] => table.try_into().map(Step::Send),
        ["load"] => table.try_into().map(Step::Load),
        ["finish"] => table.try_into().map(Step::Finish),
        ["expect"] => table.try_into().map(Step::Expect),
        ["fault"] => table.try_into().map(Step::Fault),
        ["heal"] => table.try_into().map(Step::Heal),
        ["reported"] => table.try_into().map(Step::Reported),
        ["plant"] => table.try_into().map(Step::Plant),
        [verb] => match table.keys().find(|key| *key != verb) {
            Some(extra) => return Err(format!("unknown key `{extra}`: `{verb}` takes no other")),
            None => table.try_into().map(Step::Plain),
        },
    };
    step.map_err(|error| with_nearest_name(error.message()))
}

/// Blames the key that is most like a verb.
fn no_verb<'a>(table: &Table, verbs: impl Iterator<Item = &'a str> + Clone) -> String {
    let likeness = |key: &&String| {
        verbs
            .clone()
            .map(|verb| strsim::normalized_damerau_levenshtein(key, verb))
            .fold(0.0, f64::max)
    };
    match table.keys().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(key) => unknown("step", key, verbs),
        None => "this step is empty".to_owned(),
    }
}
