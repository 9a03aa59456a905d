//! How a finding speaks of a request.

use super::{Case, Closing, Exchange, Outcome};
use crate::judge::time::Ms;
use crate::terms::HARNESS;

impl Case<'_> {
    /// What became of the request, as the end of a sentence about it.
    pub fn fate(&self, request: &Exchange<'_>) -> String {
        match self.run_of(request) {
            Some(run) => format!("ran at {}", Ms(run.started.at)),
            None => self.answer(request),
        }
    }

    /// What its client saw, as the end of a sentence about it.
    pub fn answer(&self, request: &Exchange<'_>) -> String {
        let at = Ms(request.closed.at);
        match (request.closing, request.outcome) {
            (_, Outcome::Replay(run)) => {
                format!(
                    "got the response of `{}` at {at}",
                    self.facts.requests[self.facts.runs[run].request].name
                )
            }
            (Closing::Answered(response), _) => format!("got {} at {at}", response.status),
            (Closing::Broken(cause), _) => format!("lost its connection at {at} ({cause})"),
            (Closing::Disconnected, _) => format!("had no answer when its client left at {at}"),
            (Closing::Outwaited, _) => format!("still had no answer at {at}"),
        }
    }
}

/// Shows the request by its name. When and where it was sent is for a violation's events to say.
impl std::fmt::Display for Exchange<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let origin = if self.server == HARNESS { " (planted by the harness)" } else { "" };
        write!(f, "`{}`{origin}", self.name)
    }
}
