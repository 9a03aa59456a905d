//! The subject's own statements and commands, with their replies.
//!
//! They are kept beside the events, and are for people to read. They hold tokens that may be random,
//! so neither the judge nor a comparison of two runs looks at them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What a server sent to a database in one go, shortened and with no password.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Statement {
    /// Which of the transcript's sources it runs, if it runs SQL or a Lua script.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<usize>,
    /// The SQL's parameters, or the whole Valkey command.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub values: String,
    /// What the database answered, whether or not that reached the server.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reply: String,
}

/// The statements of one run. It is empty in a history that an older idemlab saved.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Transcript {
    /// Each distinct piece of SQL or Lua, in the order of first use.
    pub sources: Vec<String>,
    /// By the index of the event that records its sending.
    pub statements: BTreeMap<usize, Statement>,
}

impl Transcript {
    /// The SQL or Lua that `statement` runs.
    pub fn source_of(&self, statement: &Statement) -> Option<&str> {
        self.sources.get(statement.source?).map(String::as_str)
    }

    /// Drops all but the first `count` statements.
    pub fn truncate(&mut self, count: usize) {
        if let Some(&first_dropped) = self.statements.keys().nth(count) {
            self.statements.split_off(&first_dropped);
            let last_used = self.statements.values().filter_map(|it| it.source).max();
            self.sources.truncate(last_used.map_or(0, |last| last + 1));
        }
    }
}
