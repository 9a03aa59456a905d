//! Why a check failed, in the words that its panic has.

use std::fmt::{self, Write};

use super::determinism;
use crate::report::{FirstFailure, Report, Run};
use crate::scenario::Scenario;
use crate::search::Target;
use crate::simulated::Breakdown;
use crate::source::FileError;
use crate::subject::remarks;
use crate::terms::Rule;

/// What tokio says when code on a simulated server opens a real socket.
const NO_SOCKETS: &str = "IO is disabled";

/// A broken rule, or the reason why nothing could be judged. `Display` tells all of it.
pub struct Failure {
    message: String,
    case: Option<(Rule, String)>,
}

impl Failure {
    /// The name of the rule that was broken, such as `run-once`, if one was.
    pub fn rule(&self) -> Option<&str> {
        self.case.as_ref().map(|(rule, _)| rule.name())
    }

    /// A short scenario that breaks it, as the text of a scenario file.
    pub fn scenario(&self) -> Option<&str> {
        self.case.as_ref().map(|(_, scenario)| scenario.as_str())
    }

    pub(super) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), case: None }
    }

    /// Plays the report's first failure again, to tell of that alone.
    pub(super) fn of(report: &Report, target: &Target, named: &[Scenario]) -> Result<Self, Self> {
        let Some(FirstFailure { rule, scenario: name, pair, shrunk, rerun }) =
            report.first_failure()
        else {
            return Ok(match report.unrepeatable_seeds() {
                0 => Self::new(report.failures_in_words()),
                _ => determinism::failure(target, &report.failures_in_words()),
            });
        };
        let (label, scenario) = match (&shrunk, named.iter().find(|it| it.name == name)) {
            (Some(text), _) => {
                ("The shrunk scenario", Scenario::parse(&format!("{name}, shrunk"), text)?)
            }
            (None, Some(scenario)) => ("The scenario", scenario.clone()),
            (None, None) => return Ok(Self::new(report.failures_in_words())),
        };
        let (run, remarks) = remarks::collect(|| target.run(&scenario, pair, &[]));
        let run = Run { rerun: String::new(), ..run? };
        let wrong = run.judgement.violations.iter().find(|violation| violation.rule == rule);
        let Some(wrong) = wrong else {
            let words = report.failures_in_words();
            return Ok(determinism::failure(
                target,
                &format!("{words}\nPlayed again, that rule held."),
            ));
        };
        let until = wrong
            .events
            .last()
            .map_or(std::time::Duration::ZERO, |&event| run.history.events[event].at);
        let unrepeatable = determinism::of_failure(target, &scenario, pair, until)?;

        let mut alone = Report::new("test");
        alone.add(run);
        let (mut message, scenario) = (alone.failures_in_words(), scenario.to_toml());
        _ = write!(message, "\n{label}:\n\n{scenario}\n");
        if !remarks.is_empty() {
            _ = write!(
                message,
                "Errors on the way, which faults may explain:\n- {}\n\n",
                remarks.join("\n- ")
            );
        }
        if message.contains(NO_SOCKETS) {
            message += "Something opened a real socket. Give the driver a stream from `Server::connect`. One \
                        that dials its own sockets, as sqlx does, is tested with `idemlab conform`.\n\n";
        }
        if let Some(how) = unrepeatable {
            _ = writeln!(message, "{}", determinism::failure(target, how));
        }
        _ = write!(message, "To repeat it:\n\n    {rerun}\n");
        Ok(Self { message, case: Some((rule, scenario)) })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

/// A test that returns or unwraps it shows it this way.
impl fmt::Debug for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "\n{self}")
    }
}

impl std::error::Error for Failure {}

#[doc(hidden)]
impl From<Breakdown> for Failure {
    fn from(breakdown: Breakdown) -> Self {
        Self::new(breakdown.to_string())
    }
}

#[doc(hidden)]
impl From<FileError> for Failure {
    fn from(error: FileError) -> Self {
        Self::new(error.to_string())
    }
}
