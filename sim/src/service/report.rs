//! What was found at a running service, and what this way of testing cannot show.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use serde::Serialize;

use super::judge::{Problem, judge};
use super::plan::{Check, Plan, Round};
use super::play::{Played, Transcript};
use super::runs::Signs;
use crate::judge::Verdict;
use crate::report::github_command;
use crate::terms::Rule;

const CANNOT_SHOW: [&str; 5] = [
    "What happens when a server dies or stalls: leases, takeovers and fencing.",
    "What happens when the store or the notifier fails, is slow or is overloaded.",
    "Expiry, and what becomes of a key when the handler fails.",
    "That there is no race. The handler cannot be held, so duplicates and hang-ups may have missed a narrow window.",
    "That servers agree with each other. Every request may have reached the same one.",
];
const WITHOUT_COUNT: &str =
    "A second run whose response nobody got, since effects were not counted.";

/// The outcome of checking a running service. Nothing in it holds a secret.
#[derive(Serialize)]
pub struct ServiceReport {
    format: u32,
    command: &'static str,
    subject: String,
    /// The outcome of all the checks.
    pub verdict: Verdict,
    requests_sent: usize,
    requests_allowed: usize,
    /// How a second run could be told from a replay.
    signs: Vec<&'static str>,
    doubts: Vec<String>,
    results: Vec<CheckResult>,
    cannot_show: Vec<&'static str>,
    bodies_withheld: bool,
}

#[derive(Serialize)]
struct CheckResult {
    check: Check,
    about: &'static str,
    verdict: Verdict,
    /// Why it is inconclusive or not applicable, or which part of it could not be seen.
    reason: Option<String>,
    violations: Vec<Violation>,
    /// Each request of the first round that went wrong, or else of every round.
    requests: Vec<String>,
}

#[derive(Serialize)]
struct Violation {
    rule: Rule,
    message: String,
    known: Option<String>,
}

impl ServiceReport {
    pub(super) fn new(plan: &Plan<'_>, transcript: &Transcript) -> Self {
        let (profile, signs) = (plan.profile, Signs::new(plan.profile, transcript));
        let results =
            Vec::from_iter(Check::ALL.iter().map(|&check| result(check, plan, transcript, &signs)));
        let is_blind = profile.effects.is_some() && !signs.counts();
        let unmoved =
            "the sample request did not move the count. Check [effects], or raise `settles_within`";
        let why = transcript.doubt.as_deref().unwrap_or(unmoved);
        let doubts = Vec::from_iter(is_blind.then(|| format!("Effects were not counted: {why}.")));
        let verdicts =
            results.iter().map(|it| it.verdict).chain(is_blind.then_some(Verdict::Inconclusive));
        let given = [
            (signs.counts(), "the count of effects"),
            (signs.runs_differ, "responses that differ from run to run"),
            (signs.marks, "the header that marks a replay"),
        ];
        let (sent, counts) = plan.most_requests();
        Self {
            format: 1,
            command: "service",
            subject: profile.secrets.mask(&profile.name),
            // A run that could check nothing has not passed.
            verdict: verdicts
                .max()
                .filter(|&it| it != Verdict::NotApplicable)
                .unwrap_or(Verdict::Inconclusive),
            requests_sent: transcript.requests,
            requests_allowed: sent + counts,
            signs: given
                .into_iter()
                .filter_map(|(is_given, sign)| is_given.then_some(sign))
                .collect(),
            cannot_show: CANNOT_SHOW
                .into_iter()
                .chain((!signs.counts()).then_some(WITHOUT_COUNT))
                .collect(),
            bodies_withheld: profile.secrets.exist(),
            doubts,
            results,
        }
    }

    /// As `report.json` has it.
    pub fn json(&self) -> serde_json::Value {
        serde_json::to_value(self).expect("a report is plain data")
    }

    /// For the terminal. No line begins with anything that the service said.
    pub fn text(&self) -> String {
        let mut lines = Vec::new();
        for result in &self.results {
            lines.push(format!("{:15}{:23}{}", result.verdict, result.check, result.about));
            lines.extend(result.details().iter().map(|line| format!("    {line}")));
        }
        lines.push(String::new());
        lines.extend(self.doubts.iter().cloned());
        if !self.signs.is_empty() {
            lines.push(format!("Runs were told apart by {}.", self.signs.join("; ")));
        }
        if self.bodies_withheld {
            lines.push(
                "Response bodies are not quoted, because they could echo a secret.".to_owned(),
            );
        }
        lines.push("This mode cannot show the following; `idemlab conform` can.".to_owned());
        lines.extend(self.cannot_show.iter().map(|limit| format!("  - {limit}")));
        let Self { subject, verdict, requests_sent, requests_allowed, .. } = self;
        lines.push(format!("\nVerdict on {subject}: {verdict}, after {requests_sent} of at most {requests_allowed} requests.\n"));
        lines.join("\n")
    }

    /// The names and contents of the files that make up a saved report.
    pub fn files(&self) -> [(&'static str, String); 3] {
        [
            ("report.json", format!("{:#}\n", self.json())),
            ("junit.xml", self.junit()),
            ("summary.md", self.markdown()),
        ]
    }

    /// As `summary.md` has it.
    pub fn markdown(&self) -> String {
        let indented = String::from_iter(self.text().lines().map(|line| format!("    {line}\n")));
        format!("# A running service\n\n{indented}")
    }

    /// One workflow command for each check that failed or was inconclusive.
    pub fn github_annotations(&self) -> String {
        let annotation = |result: &CheckResult| {
            let level = match result.verdict {
                Verdict::Pass | Verdict::NotApplicable => return None,
                Verdict::Known => "notice",
                Verdict::Inconclusive => "warning",
                Verdict::Fail => "error",
            };
            Some(github_command(level, result.check.name(), &result.details()))
        };
        self.results.iter().filter_map(annotation).collect()
    }

    fn junit(&self) -> String {
        let case = |name: &str, verdict, details: String| {
            let mut status = match verdict {
                Verdict::Pass => TestCaseStatus::success(),
                Verdict::Known | Verdict::NotApplicable => TestCaseStatus::skipped(),
                Verdict::Inconclusive => TestCaseStatus::non_success(NonSuccessKind::Error),
                Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
            };
            status
                .set_message(details.lines().next().unwrap_or_default())
                .set_description(&details);
            TestCase::new(name, status)
        };
        let mut suite = TestSuite::new(&self.subject);
        suite.add_test_cases(
            self.results
                .iter()
                .map(|it| case(it.check.name(), it.verdict, it.details().join("\n"))),
        );
        suite.add_test_cases(
            self.doubts.iter().map(|it| case("effects", Verdict::Inconclusive, it.clone())),
        );
        suite.set_system_out(format!("This mode cannot show:\n{}", self.cannot_show.join("\n")));
        let mut report = quick_junit::Report::new("idemlab service");
        report.add_test_suite(suite).to_string().expect("writing to memory cannot fail")
    }
}

impl CheckResult {
    fn details(&self) -> Vec<String> {
        let broken = self.violations.iter().map(|Violation { rule, message, known }| {
            let known = known.as_ref().map(|reason| format!(" Known, because: {reason}"));
            format!("{rule}: {message}.{}", known.unwrap_or_default())
        });
        let reason = self.reason.iter().map(|reason| format!("note: {reason}."));
        let requests = self.requests.iter().filter(|_| self.verdict == Verdict::Fail);
        broken.chain(reason).chain(requests.map(|line| format!("  {line}"))).collect()
    }
}

fn result(
    check: Check,
    plan: &Plan<'_>,
    transcript: &Transcript,
    signs: &Signs<'_>,
) -> CheckResult {
    let (mut verdict, mut reason) = (Verdict::Pass, None);
    let (mut violations, mut first_wrong) = (Vec::<Violation>::new(), None);
    let rounds = Vec::from_iter(transcript.rounds.iter().filter(|it| it.check == Some(check)));
    if let Some((_, why)) = plan.left_out.iter().find(|(it, _)| *it == check) {
        (verdict, reason) = (Verdict::NotApplicable, Some((*why).to_owned()));
    } else if rounds.len() < plan.rounds.iter().filter(|(it, _)| *it == Some(check)).count() {
        let why = "the run ended early, because the service stopped answering or answered 429";
        (verdict, reason) = (Verdict::Inconclusive, Some(why.to_owned()));
    }
    // The refusal of a body that is invalid in itself would look like the refusal of a mismatch.
    let alone = transcript.rounds.iter().find(|it| it.round == Round::OtherBodyAlone);
    let is_other_body_invalid = alone.is_some_and(|it| !it.exchanges[0].succeeded());
    for &played in &rounds {
        if is_other_body_invalid
            && matches!(played.round, Round::OtherBody | Round::OtherCallerAndBody)
        {
            continue;
        }
        match judge(signs, played) {
            Ok(()) => {}
            Err(Problem::Unseen(part)) => _ = reason.get_or_insert(part.to_owned()),
            Err(Problem::Doubt(doubt)) => {
                (verdict, reason) = (verdict.max(Verdict::Inconclusive), Some(doubt))
            }
            Err(Problem::Broken(rule, _)) if violations.iter().any(|it| it.rule == rule) => {}
            Err(Problem::Broken(rule, message)) => {
                let known = plan.profile.known.get(&rule).cloned();
                verdict = verdict.max(if known.is_some() { Verdict::Known } else { Verdict::Fail });
                violations.push(Violation { rule, message, known });
                first_wrong.get_or_insert(played);
            }
        }
    }
    let shown = first_wrong.map_or(rounds, |played| vec![played]);
    let requests = shown.into_iter().flat_map(|played| requests(played, signs)).collect();
    CheckResult { check, about: check.about(), verdict, reason, violations, requests }
}

fn requests(played: &Played, signs: &Signs<'_>) -> Vec<String> {
    let key = format!("with the key {}", played.exchanges[0].key);
    let lines = played.exchanges.iter().map(|it| {
        let (from, to) = (it.sent.as_millis(), (it.sent + it.took).as_millis());
        let mark = if signs.is_marked(it) { ", marked as a replay" } else { "" };
        format!("{from:>5} to {to:>5} ms  {} {}{mark}", it.name, it.told(signs.profile))
    });
    let count = played.effects.map(|by| format!("the count moved by {by}"));
    std::iter::once(key).chain(lines).chain(count).collect()
}
