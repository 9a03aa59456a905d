//! The summary for a repository browser. It links only to the plots, so they travel together.

use super::Report;
use super::checks::{CHECK_COLUMNS, CheckCounts};
use super::findings::Finding;
use super::load::{LOAD_COLUMNS, load_rows};
use super::results::Listed;
use super::second_runs::SECOND_RUN_COLUMNS;
use super::summary::reasons;
use super::suspects::NOT_REPRODUCED;
use super::tables::{CLAIM, CLAIM_COLUMNS, cell_text, generated_text, matrix_rows};
use super::text::{number, plain, some_of};
use super::untested::abridged;
use crate::judge::{Situation, Verdict};

const MAX_REASONS: usize = 40;
const MAX_NAMES: usize = 4;

impl Report {
    pub(super) fn markdown(&self, listed: &[Listed]) -> String {
        let totals = Vec::from_iter(
            self.totals().into_iter().map(|(value, what)| format!("{value} {what}")),
        );
        let facts = [totals.join(", "), self.verdict_counts()];
        let facts = self.subject_line().into_iter().chain(facts).chain(self.context());
        let failures = self.findings(listed).into_iter().map(|it| finding(&it));
        let failures = failures.chain(self.failures.lines().into_iter().map(|line| escape(&line)));
        let doubts = self.all_doubts().into_iter().map(|line| escape(&line));
        let sections = [
            ("Findings", list(failures)),
            ("Inconclusive", list(doubts.chain(by_reason(listed, Verdict::Inconclusive)))),
            ("Not reproduced", self.suspects_markdown()),
            ("Not tested", self.untested_markdown()),
            ("Partly tested", list(self.partly_tested().iter().map(|it| escape(&it.line())))),
            ("Second runs", self.second_runs_markdown()),
            ("Checks", self.checks_markdown()),
            ("Waiting", self.waiting_markdown()),
            ("Load", load_markdown(listed)),
            ("Scenarios", self.matrix_markdown(listed)),
            ("Not applicable", list(by_reason(listed, Verdict::NotApplicable))),
            ("Coverage", self.coverage_markdown()),
            ("Checks in each run", checks_of_runs(listed)),
        ];
        let mut text = format!("# idemlab {}: {}\n\n", escape(&self.command()), self.verdict());
        text += &format!("**{}**\n\n{}", self.headline(), list(facts.map(|fact| escape(&fact))));
        for (heading, body) in sections.iter().filter(|(_, body)| !body.is_empty()) {
            text += &format!("\n## {heading}\n\n{body}");
        }
        text
    }

    fn suspects_markdown(&self) -> String {
        let item = |it: &Listed| {
            let mut text = format!("{}. {}", escape(&it.suspect_line()), escape(it.message()));
            text.extend(
                it.history_file().map(|file| format!("\n  - First history: {}", code(&file))),
            );
            text.extend(
                it.entry.rerun.iter().map(|it| format!("\n  - Run it again: {}", code(it))),
            );
            text
        };
        let items = list(self.suspects.listed().iter().map(item));
        if items.is_empty() { items } else { format!("{NOT_REPRODUCED}\n\n{items}") }
    }

    fn untested_markdown(&self) -> String {
        let (untested, rest) = abridged(self.untested());
        let items = untested.iter().map(|it| {
            let mut text = format!("**{}**: {}", it.rule, it.rule.about());
            text.extend(it.reasons().iter().map(|reason| format!("\n  - {}", escape(reason))));
            text
        });
        list(items.chain(rest))
    }

    fn second_runs_markdown(&self) -> String {
        let Some(summary) = self.second_runs.summary() else { return String::new() };
        let rows = self.second_runs.rows().into_iter().map(|row| row.map(|it| escape(&it)).into());
        format!("{summary}.\n\n{}", table(&SECOND_RUN_COLUMNS.map(column), rows))
    }

    fn checks_markdown(&self) -> String {
        let counts = self.checks().map(|counts| {
            let rows = counts.rows().into_iter().map(|row| row.map(|it| escape(&it)).into());
            table(&CHECK_COLUMNS.map(column), rows)
        });
        let unrecorded = self.unrecorded_checks_line().map(|line| line + "\n");
        Vec::from_iter(unrecorded.into_iter().chain(counts)).join("\n")
    }

    fn waiting_markdown(&self) -> String {
        let Some(answer) = self.waiting_in_words() else { return String::new() };
        let columns = CLAIM_COLUMNS.map(column);
        format!(
            "{answer}\n\n![{CLAIM}](waits.svg)\n\n{}",
            table(&columns, self.claim_rows().into_iter().map(Vec::from))
        )
    }

    fn matrix_markdown(&self, listed: &[Listed]) -> String {
        let pairs = Vec::from_iter(self.tallies.pairs());
        let mut columns = vec![("scenario".to_owned(), "---")];
        columns.extend(
            pairs.iter().map(|(pair, _)| (format!("{} +{}", pair.store, pair.notifier), ":-:")),
        );
        let line = |name: &str, cells: Vec<Option<(Verdict, String)>>| {
            let cells = cells.into_iter().map(|cell| match cell {
                Some((verdict, text)) if verdict > Verdict::Pass => format!("**{text}**"),
                cell => cell.map(|(_, text)| text).unwrap_or_default(),
            });
            Vec::from_iter([escape(name)].into_iter().chain(cells))
        };
        let mut rows = Vec::from_iter(matrix_rows(listed).iter().map(|row| {
            let cells = pairs
                .iter()
                .map(|&(pair, _)| row.on(pair).map(|run| (run.entry.verdict, cell_text(run))));
            line(row.scenario, cells.collect())
        }));
        let generated = Vec::from_iter(pairs.iter().map(|(_, tally)| generated_text(tally)));
        if generated.iter().any(Option::is_some) {
            rows.push(line("generated scenarios", generated));
        }
        if rows.is_empty() { String::new() } else { table(&columns, rows) }
    }

    fn coverage_markdown(&self) -> String {
        let columns = [("situation", "---"), ("meaning", "---"), ("runs", "--:")];
        let row =
            |&it: &Situation| vec![it.to_string(), it.about().to_owned(), number(self.reached(it))];
        table(
            &columns.map(|(heading, side)| (heading.to_owned(), side)),
            Situation::ALL.iter().map(row),
        )
    }
}

fn finding(finding: &Finding) -> String {
    let parts = [finding.seen(), finding.explanation(), finding.extent()].map(|it| escape(&it));
    let mut text = format!("**{}**: {}", finding.rule, parts.join(" "));
    text.extend(finding.known_because().map(|it| format!("\n  - Known because: {}", escape(&it))));
    if let Some(example) = finding.examples.first() {
        let label =
            if example.violation.beyond_specification { ", beyond the specification" } else { "" };
        text += &format!(
            "\n  - In {} on {}{label}: {}",
            escape(&example.listed.name()),
            example.listed.entry.pair,
            escape(&example.violation.message)
        );
        text.extend(example.listed.rerun().map(|it| format!("\n  - Run it again: {}", code(&it))));
    }
    text
}

fn load_markdown(listed: &[Listed]) -> String {
    let rows = load_rows(listed);
    if rows.is_empty() {
        return String::new();
    }
    let rows = rows.into_iter().map(|row| row.map(|cell| escape(&cell)).into());
    format!(
        "{}\n![Answers and their latency over time](loads.svg)\n",
        table(&LOAD_COLUMNS.map(column), rows)
    )
}

/// The runs of a scenario that have equal counts share a row.
fn checks_of_runs(listed: &[Listed]) -> String {
    let mut rows = Vec::new();
    for runs in listed.chunk_by(|a, b| a.entry.scenario == b.entry.scenario) {
        let mut groups: Vec<(&CheckCounts, Vec<String>)> = Vec::new();
        for run in runs {
            let Some(counts) = run.entry.checks.as_ref().filter(|it| !it.0.is_empty()) else {
                continue;
            };
            match groups.iter_mut().find(|(other, _)| *other == counts) {
                Some((_, pairs)) => pairs.push(run.entry.pair.to_string()),
                None => groups.push((counts, vec![run.entry.pair.to_string()])),
            }
        }
        rows.extend(groups.into_iter().map(|(counts, pairs)| {
            vec![escape(&runs[0].entry.scenario), pairs.join(", "), escape(&counts.by_rule())]
        }));
    }
    let columns = ["scenario", "store+notifier", "checks made"].map(|it| column((it, false)));
    if rows.is_empty() { String::new() } else { table(&columns, rows) }
}

fn by_reason(listed: &[Listed], verdict: Verdict) -> Vec<String> {
    let groups = reasons(listed, verdict).into_iter().take(MAX_REASONS);
    groups
        .map(|it| escape(&format!("{} ({})", it.in_full(), some_of(&it.scenarios(), MAX_NAMES))))
        .collect()
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().filter(|item| !item.is_empty()).map(|item| format!("- {item}\n")).collect()
}

fn column((heading, is_figure): (&str, bool)) -> (String, &'static str) {
    (heading.to_owned(), if is_figure { "--:" } else { "---" })
}

fn table(columns: &[(String, &str)], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let headings = Vec::from_iter(columns.iter().map(|(heading, _)| heading.clone()));
    let sides = Vec::from_iter(columns.iter().map(|(_, side)| (*side).to_owned()));
    [headings, sides]
        .into_iter()
        .chain(rows)
        .map(|row| format!("| {} |\n", row.join(" | ")))
        .collect()
}

/// Text that stays text, in a table's cell or at the start of an item.
fn escape(text: &str) -> String {
    let (line, mut escaped) = (plain(text.trim()), String::new());
    for (index, c) in line.char_indices() {
        let (before, after) = (&line[..index], &line[index + c.len_utf8()..]);
        let is_markup = match c {
            '-' | '+' => index == 0,
            '.' | ')' => before.ends_with("www") || before.bytes().all(|it| it.is_ascii_digit()),
            ':' => !after.starts_with(' '),
            _ => "\\`*_[]<>|&~#$@".contains(c),
        };
        escaped.extend(is_markup.then_some('\\').into_iter().chain([c]));
    }
    escaped
}

/// A code span, fenced by more backticks than the text has.
fn code(text: &str) -> String {
    let fence = "`".repeat(text.matches('`').count() + 1);
    let pad = if text.contains('`') { " " } else { "" };
    format!("{fence}{pad}{}{pad}{fence}", plain(text))
}
