//! The front page: the verdict, each finding with its best example, what was checked, the
//! claim, the matrix and coverage.

use maud::{Markup, html};

use super::matrix::matrix;
use super::{badge, link, page, prose, table};
use crate::judge::{Situation, Verdict};
use crate::report::Report;
use crate::report::load::{LOAD_COLUMNS, load_rows};
use crate::report::results::Listed;
use crate::report::second_runs::SECOND_RUN_COLUMNS;
use crate::report::summary::reasons;
use crate::report::tables::{CLAIM, CLAIM_COLUMNS};
use crate::report::text::{number, plain};

const MAX_REASONS: usize = 60;
const MAX_NAMES: usize = 12;

impl Report {
    pub(in crate::report) fn index_page(&self, listed: &[Listed]) -> String {
        let sections = [
            ("Findings", self.findings_section(listed)),
            ("Inconclusive", self.inconclusive_section(listed)),
            ("Not reproduced", self.suspects_section()),
            ("Not tested", self.untested_section(listed)),
            ("Second runs", self.second_runs_section()),
            ("Checks", Some(self.checks_section())),
            ("Waiting", self.waiting_section()),
            ("Load", Self::load_section(listed)),
            ("Scenarios", Some(self.scenarios_section(listed))),
            ("Coverage", Some(self.coverage_section())),
        ];
        let sections =
            Vec::from_iter(sections.into_iter().filter_map(|(name, body)| Some((name, body?))));
        let command = format!("idemlab {}", self.command());
        let anchor = |name: &str| name.to_lowercase().replace(' ', "-");
        let nav = html! {
            strong { (plain(&command)) }
            @for (name, _) in &sections { a href={ "#" (anchor(name)) } { (name) } }
        };
        let main = html! {
            (self.header(listed))
            @for (name, body) in &sections { section id=(anchor(name)) { h2 { (name) } (body) } }
        };
        page(&format!("{command}: {}", self.verdict()), nav, main)
    }

    fn header(&self, listed: &[Listed]) -> Markup {
        let (played, left_out) = self.played_and_left_out();
        html! {
            header {
                (badge(self.verdict()))
                h1 { (self.headline()) }
                @for line in self.subject_line().into_iter().chain(self.context()) { p.muted { (prose(&line)) } }
                dl.totals {
                    @for (value, what) in self.totals() { div { dt { (what) } dd { (value) } } }
                    @if let Some(checks) = self.checks() { div { dt { "checks made" } dd { (number(checks.total().made)) } } }
                }
                @if !played.is_empty() || left_out > 0 { p { "The runs: " (self.verdict_counts()) "." } }
                (self.untested_pointer(listed))
            }
        }
    }

    fn inconclusive_section(&self, listed: &[Listed]) -> Option<Markup> {
        let (doubts, reasons) = (self.all_doubts(), reasons(listed, Verdict::Inconclusive));
        (!doubts.is_empty() || !reasons.is_empty()).then(|| {
            html! {
                p.lede { "These broke no rule, but did not show what they set out to." }
                div.card {
                    @for doubt in &doubts { p.message.inconclusive { (prose(doubt)) } }
                    @for group in reasons.iter().take(MAX_REASONS) {
                        p.message.inconclusive { (prose(&group.reason)) }
                        ul { @for run in group.runs.iter().take(MAX_NAMES) { li { (link(run)) } } }
                    }
                }
            }
        })
    }

    fn second_runs_section(&self) -> Option<Markup> {
        Some(html! {
            p.lede { (self.second_runs.summary()?) "." }
            div.card { div.scroll tabindex="0" { (table(SECOND_RUN_COLUMNS, self.second_runs.rows())) } }
        })
    }

    fn waiting_section(&self) -> Option<Markup> {
        let (plot, answer) = (self.plot(), self.waiting_in_words()?);
        Some(html! {
            p.answer { (answer) }
            @if let Some(plot) = plot {
                p.lede {
                    (CLAIM) ". A healthy notifier should make the wait short. A faulty one may make it as "
                    "long as having none, and must break no rule."
                }
                div.card {
                    (plot.inline())
                    details {
                        summary { "Show as a table" }
                        (table(CLAIM_COLUMNS, self.claim_rows()))
                    }
                }
            }
        })
    }

    fn load_section(listed: &[Listed]) -> Option<Markup> {
        let plots = Self::load_plots(listed)?;
        Some(html! {
            p.lede { "What became of the requests that came at a steady rate, by when they were sent." }
            div.card {
                (plots.inline())
                details {
                    summary { "Show the totals" }
                    div.scroll tabindex="0" { (table(LOAD_COLUMNS, load_rows(listed))) }
                }
            }
        })
    }

    fn scenarios_section(&self, listed: &[Listed]) -> Markup {
        html! {
            p.lede { "Each column is a store and a notifier. A cell opens its run's timeline, or says why there was no run." }
            div.card { (matrix(self, listed)) }
        }
    }

    fn coverage_section(&self) -> Markup {
        let runs = self.tallies.total().runs.max(1);
        let missed =
            if self.requires_coverage() { Verdict::Inconclusive } else { Verdict::NotApplicable };
        html! {
            p.lede { "Rare situations, and how many runs reached each. A long sweep has to reach them all." }
            div.card { table.coverage.stacks {
                thead { tr { th scope="col" { "situation" } th scope="col" { "meaning" } th.figure scope="col" { "runs" } th scope="col" { "share" } } }
                @for &situation in Situation::ALL {
                    @let reached = self.reached(situation);
                    tr {
                        th scope="row" { (situation) }
                        td.muted { (prose(situation.about())) }
                        td.figure data-label="runs" { @if reached == 0 { span class={ "badge " (missed) } { "never" } } @else { (number(reached)) } }
                        td { svg.bar aria-hidden="true" { rect height="6" width={ ((reached * 100).div_ceil(runs)) "%" } {} } }
                    }
                }
            } }
        }
    }
}
