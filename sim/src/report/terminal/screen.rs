//! Lays out lines, fields and tables for a terminal, with or without colour.

use std::path::Path;

use anstyle::{AnsiColor, Style};

use crate::judge::Verdict;
use crate::report::text::{counted, plain};

pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();

pub(super) struct Screen<'a> {
    pub text: String,
    /// The folder that the report was saved in, if it was.
    pub out: Option<&'a Path>,
    pub colour: bool,
}

impl Screen<'_> {
    /// `columns` has each heading, and whether the column holds figures.
    pub fn table(&mut self, columns: &[(&str, bool)], mut rows: Vec<Vec<String>>) {
        rows.insert(0, columns.iter().map(|&(heading, _)| heading.to_owned()).collect());
        let width = |column| rows.iter().filter_map(|row| row.get(column)).map(String::len).max();
        for (index, row) in rows.iter().enumerate() {
            let cells = row.iter().enumerate().map(|(column, cell)| {
                let width = width(column).unwrap_or(0);
                if columns[column].1 { format!("{cell:>width$}") } else { format!("{cell:width$}") }
            });
            let line = Vec::from_iter(cells).join("   ");
            self.line(2, self.paint(if index == 0 { DIM } else { Style::new() }, line.trim_end()));
        }
    }

    /// Says how many of a list were left out, if it was cut to `limit`.
    pub fn left_out(&mut self, of: usize, limit: usize, noun: &str) {
        if of > limit {
            self.line(2, format!("… and {} in the report", counted((of - limit) as u64, noun)));
        }
    }

    pub fn file(&mut self, indent: usize, label: &str, file: Option<String>) {
        let path = self.out.zip(file).map(|(out, file)| out.join(file).display().to_string());
        self.field(indent, label, path.as_deref());
    }

    pub fn field(&mut self, indent: usize, label: &str, value: Option<&str>) {
        if let Some(value) = value {
            let label = self.paint(DIM, &format!("{label:8}"));
            self.line(indent, format!("{label}  {}", plain(value)));
        }
    }

    pub fn heading(&mut self, title: &str, aside: &str) {
        self.line(0, format!("{title} {}", self.paint(DIM, &format!("({aside})"))));
    }

    pub fn line(&mut self, indent: usize, line: String) {
        self.text += &format!("{:indent$}{line}\n", "");
    }

    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    pub fn badge(&self, verdict: Verdict) -> String {
        self.paint(style(verdict), &verdict.name().to_uppercase().replace('-', " "))
    }

    pub fn paint(&self, style: Style, text: &str) -> String {
        if self.colour { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }
}

pub(super) fn style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::NotApplicable => BOLD,
        Verdict::Pass => AnsiColor::Green.on_default().bold(),
        Verdict::Known => AnsiColor::Magenta.on_default().bold(),
        Verdict::Inconclusive => AnsiColor::Yellow.on_default().bold(),
        Verdict::Fail => AnsiColor::Red.on_default().bold(),
    }
}
