//! Writes a discovered profile as a file that people will read and edit.

use toml::{Table, Value};

use super::Discovery;
use super::finding::TOP_LEVEL;

/// Comments begin in this column, and end in the next.
const COMMENT_COLUMN: usize = 40;
const LINE_LENGTH: usize = 116;

const NOT_PROBED: &str = "\
# These were not probed. They are limits that suit any lawful design, unless you tighten them.";
const LOAD: &str = "\
[load]
# Could not tell: a promise about overload is for you to make. None binds until it is written here.
";
const KNOWN: &str = "\
[known]
# A broken guarantee is not a choice, so none was recorded. `idemlab conform` finds those.
";

impl Discovery {
    /// The whole profile, with what was seen beside each choice.
    pub fn to_toml(&self) -> String {
        let table = |profile| Table::try_from(profile).expect("a profile is plain data");
        let (mut found, given) = (table(&self.profile), table(&self.given));
        let defaults =
            Table::try_from(crate::profile::Profile::new("", Vec::new())).expect("plain data");
        let Some(Value::Table(behaviour)) = found.remove("behaviour") else {
            unreachable!("it is a table")
        };
        let (tables, top): (Table, Table) =
            found.into_iter().partition(|(_, value)| value.is_table());

        let mut text = format!(
            "# Written by `idemlab discover`, which probed the server on {}. Read it before you rely on it:\n\
             # a choice that you did not mean to make is a bug, and `idemlab conform` will not report it.\n\n",
            self.probed_on
        );
        let mut unprobed =
            Vec::from_iter(top.iter().filter(|(key, _)| !TOP_LEVEL.contains(&key.as_str())));
        unprobed.sort_by_key(|(key, _)| *key != "name");
        text.extend(unprobed.iter().map(|(key, value)| format!("{key} = {value}\n")));
        text += &self.choices(&top, &given);

        text += "\n[behaviour]\n";
        text += &self.choices(&behaviour, given["behaviour"].as_table().expect("it is a table"));
        text += &format!("\n{NOT_PROBED}\n");
        let unprobed =
            behaviour.iter().filter(|(key, _)| self.findings.iter().all(|it| it.key != *key));
        text.extend(unprobed.map(|(key, value)| format!("{key} = {value}\n")));
        if !behaviour.contains_key("max_clock_skew") {
            text += "# max_clock_skew = \"1s\"  # only if leases are judged by each server's own clock\n";
        }

        for (name, value) in tables {
            let is_default = defaults.get(&name) == Some(&value);
            text += &match name.as_str() {
                "load" if is_default => format!("\n{LOAD}"),
                "known" if is_default => format!("\n{KNOWN}"),
                _ if is_default => String::new(),
                _ => format!("\n# As given.\n{}", Table::from_iter([(name, value)])),
            };
        }
        text
    }

    /// A line for each key of `table` that has a finding.
    fn choices(&self, table: &Table, given: &Table) -> String {
        let (trade_offs, mut text) = (self.profile.trade_offs(), String::new());
        let mut findings = Vec::from_iter(&self.findings);
        findings.sort_by_key(|it| super::probes::ORDER.iter().position(|key| *key == it.key));
        let default = Table::try_from(crate::profile::Behaviour::default()).expect("plain data");
        for finding in findings {
            let is_here = TOP_LEVEL.contains(&finding.key) == table.contains_key("command");
            let line = match table.get(finding.key) {
                Some(value) => format!("{} = {value}", finding.key),
                None if is_here => format!("# {} is left out", finding.key),
                None => continue,
            };
            let mut comments = vec![finding.seen.clone()];
            let had = given.get(finding.key).filter(|&had| Some(had) != table.get(finding.key));
            let had =
                had.filter(|&had| default.get(finding.key).is_some_and(|default| default != had));
            comments.extend(had.map(|had| format!("The given profile had {had}.")));
            let cost = trade_offs.iter().find(|it| it.key == finding.key);
            comments.extend(cost.map(|it| format!("Gives up: {}", it.gives_up)));
            text += &beside(&line, &comments);
        }
        text
    }
}

/// `line`, with `comments` beside it and wrapped below each other.
fn beside(line: &str, comments: &[String]) -> String {
    let mut rows = Vec::new();
    for comment in comments {
        let mut row = String::from("#");
        // A comment may quote the subject, and a control character would make the file invalid.
        for word in comment.split(|it: char| it.is_whitespace() || it.is_control()) {
            if row.len() > 1 && COMMENT_COLUMN + row.len() + word.len() >= LINE_LENGTH {
                rows.push(std::mem::replace(&mut row, "#".to_owned()));
            }
            row.extend([" ", word]);
        }
        rows.push(row);
    }
    let lefts = std::iter::once(line).chain(std::iter::repeat(""));
    lefts.zip(rows).map(|(left, row)| format!("{left:0$}  {row}\n", COMMENT_COLUMN - 2)).collect()
}
