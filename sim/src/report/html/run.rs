//! One run: what went wrong, its timeline, and what was sent, answered and logged.

use maud::{Markup, html};

use super::checks::{checks, suspect_link};
use super::steps::{statements, steps};
use super::{badge, page, prose};
use crate::history::{Octets, RequestId, Response, What};
use crate::judge::{Verdict, Violation};
use crate::report::results::Listed;
use crate::report::story::Story;
use crate::report::text::{clip, counted, moment, plain, plain_lines, span};
use crate::report::timeline::{self, Focus};

const MAX_EVENTS: usize = 400;
const MAX_EXCHANGES: usize = 4;
const MAX_HEADERS: usize = 30;
const MAX_VALUE_CHARS: usize = 400;

pub(in crate::report) fn run_page(listed: &Listed, story: &Story) -> String {
    let (entry, setup) = (listed.entry, &story.history.setup);
    let focus = Focus::of(story, entry);
    let mut rules = Vec::from_iter(&entry.violations);
    rules.sort_by_key(|it| (it.known.is_some(), it.rule, it.causes.first()));
    rules.dedup_by_key(|it| (it.rule, it.causes.first()));
    rules.sort_by_key(|&violation| Some(violation) != entry.chief());
    let settings = [
        ("lease", setup.settings.lease),
        ("wait", setup.settings.wait),
        ("ttl", setup.settings.ttl),
    ];
    let main = html! {
        header {
            (badge_of(listed, entry.verdict))
            h1 { (listed.name()) }
            p { (prose(&entry.about)) }
            p.muted {
                (entry.pair) " · " (setup.world) " · " (counted(setup.servers.len() as u64, "server"))
                @for (name, length) in settings { " · " (name) " " (span(length)) }
            }
            @if let Some(reason) = &entry.reason { p class={ "message " (entry.verdict) } { (prose(reason)) } }
            @if let Some(replays) = entry.replays { p.message.inconclusive { "This run was late, and that was not confirmed: " (replays) "." } }
            @if let Some(twin) = &entry.twin { p.message.fail { (prose(&twin.difference)) } }
            @for suspect in &listed.suspects { p.message.inconclusive { "Not reproduced: " (suspect_link(suspect, "../")) } }
        }
        @for violation in &rules {
            section.card {
                h3 { (badge_of(listed, standing(listed, violation))) " " (violation.rule) }
                @if let Some(cause) = violation.causes.first() {
                    p.usual { "Going by this run alone, the likeliest cause: " (prose(cause.usual())) }
                }
                p.muted { "The rule: " (prose(violation.rule.about())) }
                (explanation(listed, violation, Some(story)))
                @if Some(*violation) == entry.chief() { (pointers(listed, "../")) }
            }
        }
        @if rules.is_empty() {
            section.card { (timeline::figure(story, &focus)) (pointers(listed, "../")) }
        }
        @if let Some(load) = &entry.load { h2 { "Load" } div.card { (load.plot().inline()) } }
        (statements(story, &focus))
        (exchanges(story, &focus))
        h2 { "Checks" }
        @if !entry.meant_to_check.is_empty() {
            p { "The scenario is there to check " (Vec::from_iter(entry.meant_to_check.iter().map(|it| it.name())).join(", ")) "." }
        }
        @if let Some(counts) = &entry.checks { (checks(counts)) } @else { p { "They were not recorded: an older idemlab saved this run." } }
        (attachments(listed))
        (events(story, &focus))
    };
    let nav = html! { strong { "idemlab" } a href="../index.html" { "Whole report" } };
    let outcome = entry.replays.map_or(entry.verdict.name(), |_| "not reproduced");
    page(&format!("{} on {}: {outcome}", listed.name(), entry.pair), nav, main)
}

fn badge_of(listed: &Listed, verdict: Verdict) -> Markup {
    html! { @if listed.entry.replays.is_some() { span.badge.inconclusive { "not reproduced" } } @else { (badge(verdict)) } }
}

/// The verdict in whose colour a violation is shown.
fn standing(listed: &Listed, violation: &Violation) -> Verdict {
    match (listed.entry.replays, &violation.known) {
        (Some(_), _) => Verdict::Inconclusive,
        (None, Some(_)) => Verdict::Known,
        (None, None) => Verdict::Fail,
    }
}

/// The sentence, the timeline, and the events that are pinned on it.
pub(super) fn explanation(listed: &Listed, violation: &Violation, story: Option<&Story>) -> Markup {
    html! {
        p class={ "message " (standing(listed, violation)) } {
            (prose(&violation.message))
            @if violation.beyond_specification { " " span.tag { "beyond the specification" } }
        }
        @if let Some(excuse) = &violation.known { p { "Known because: " (prose(excuse)) } }
        @if let Some(story) = story {
            (timeline::figure(story, &Focus::new(story, Some(violation))))
            (steps(story, violation))
        }
    }
}

/// How to run it again, and its files. `root` leads from the page to the report's folder.
pub(super) fn pointers(listed: &Listed, root: &str) -> Markup {
    let files = [
        (if listed.entry.is_shrunk { "Scenario" } else { "Shrunk to" }, listed.shrunk_file()),
        ("Shrunk run", listed.shrunk_run.as_ref().and_then(|run| run.timeline_file())),
        ("History", listed.history_file()),
    ];
    html! {
        dl.fields {
            @if let Some(rerun) = listed.rerun() { dt { "Run it again" } dd { pre { (plain(&rerun)) } } }
            @for (name, file) in files {
                @if let Some(file) = file { dt { (name) } dd { a href={ (root) (file) } { code { (file) } } } }
            }
        }
    }
}

/// The blamed requests in full, so that a replay can be set beside its original.
fn exchanges(story: &Story, focus: &Focus) -> Markup {
    html! {
        @if !focus.blamed.is_empty() {
            h2 { "The requests involved" }
            div.card {
                @for &id in focus.blamed.iter().take(MAX_EXCHANGES) {
                    h3 { (story.name(id)) }
                    div.exchange {
                        @for (heading, text) in messages(story, id) { div { h4 { (heading) } pre { (text) } } }
                    }
                }
            }
        }
    }
}

fn messages(story: &Story, id: RequestId) -> Vec<(&'static str, String)> {
    let events = story.history.events.iter().filter(|event| story.whose(&event.what) == Some(id));
    let shown = events.filter_map(|event| match &event.what {
        What::Sent { sent, .. } => {
            let keys =
                sent.key_headers.iter().map(|key| format!("idempotency-key: {}", bytes(key)));
            let head =
                [format!("{} {}", sent.method(), sent.target), format!("x-scope: {}", sent.scope)];
            Some(("The client sent", message(head.into_iter().chain(keys), sent.body.as_bytes())))
        }
        What::RunEnded { response: Some(it), .. } => Some(("The handler returned", response(it))),
        What::Answered { response: it, .. } => Some(("The client got", response(it))),
        _ => None,
    });
    shown.take(MAX_EXCHANGES).collect()
}

fn response(response: &Response) -> String {
    let header = |(name, value): &(String, Octets)| format!("{name}: {}", bytes(value));
    let headers = response.headers.iter().take(MAX_HEADERS).map(header);
    message([response.status.to_string()].into_iter().chain(headers), &response.body)
}

fn message(head: impl Iterator<Item = String>, body: &[u8]) -> String {
    let body = [String::new(), bytes(body), format!("({})", counted(body.len() as u64, "byte"))];
    Vec::from_iter(head.chain(body).map(|line| plain(&clip(&line, MAX_VALUE_CHARS)))).join("\n")
}

/// Bytes that are not text are spelt out, since a lossy reading would hide how two bodies differ.
fn bytes(bytes: &[u8]) -> String {
    let escaped = |_| bytes.escape_ascii().take(MAX_VALUE_CHARS + 1).map(char::from).collect();
    str::from_utf8(bytes).map_or_else(escaped, String::from)
}

fn attachments(listed: &Listed) -> Markup {
    let logs = listed.entry.evidence.iter().flat_map(|evidence| &evidence.logs);
    html! {
        @if let Some(shrunk) = &listed.entry.shrunk {
            h2 { @if listed.entry.is_shrunk { "The scenario" } @else { "A minimal scenario that breaks the same rule" } }
            div.card { pre { (plain_lines(shrunk)) } }
        }
        @for (server, log) in logs.filter(|(_, log)| !log.trim().is_empty()) {
            h2 { "The end of server " (server) "'s output" }
            div.card { pre { (plain_lines(log)) } }
        }
    }
}

/// The timeline in words. Of a long run, the part that leads up to the violation.
fn events(story: &Story, focus: &Focus) -> Markup {
    let all = &story.history.events;
    let is_pinned = |index: &usize| focus.pins.contains(index);
    let relevant = Vec::from_iter(
        (0..all.len()).filter(|it| is_pinned(it) || focus.concerns(story, &all[*it])),
    );
    let wrong = relevant.iter().rposition(is_pinned).unwrap_or(0);
    let shown = Vec::from_iter(
        relevant.iter().skip(wrong.saturating_sub(MAX_EVENTS * 3 / 4)).take(MAX_EVENTS),
    );
    html! {
        h2 { "Events" }
        div.card {
            details {
                summary { "Show " (shown.len()) " of the history's " (counted(all.len() as u64, "event")) }
                table.events {
                    @for &index in shown {
                        tr.quoted[is_pinned(&index)] {
                            td.figure { (moment(all[index].at)) }
                            td { (prose(&story.tell(&all[index]))) }
                        }
                    }
                }
            }
        }
    }
}
