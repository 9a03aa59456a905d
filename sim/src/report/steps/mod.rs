//! Chooses the numbered steps that show a violation: the judge's evidence, the faults that led to it,
//! and the store calls that did the damage.

mod search;

use std::collections::BTreeSet;

use self::search::Search;
use super::story::Story;
use super::text::{clip, moment, plain};
use crate::history::{FaultId, What};
use crate::judge::Violation;
use crate::terms::Rule;

const MAX_STEPS: usize = 10;
/// The characters that a step has for a statement and its reply.
const STATEMENT_ROOM: usize = 90;
const MAX_BODY_CHARS: usize = 40;

/// One numbered step.
pub(super) struct Step {
    /// Its index in the history.
    pub event: usize,
    pub at: String,
    pub text: String,
    /// Whether it is a store call that is likely to be at fault.
    pub is_suspect: bool,
}

impl Story<'_> {
    /// The steps in words. The last is where it went wrong.
    pub fn steps(&self, violation: &Violation) -> Vec<Step> {
        let suspects = self.suspect_calls(violation);
        let step = |event: usize| Step {
            event,
            at: moment(self.history.events[event].at),
            text: self.tell_with_statement(event, STATEMENT_ROOM) + &self.aside(event, violation),
            is_suspect: suspects.contains(&event),
        };
        self.step_events(violation).into_iter().map(step).collect()
    }

    /// The indices of their events, in order.
    pub fn step_events(&self, violation: &Violation) -> Vec<usize> {
        let Some(&wrong) = violation.events.last() else { return Vec::new() };
        let search = Search { story: self, violation, wrong };
        let suspects = self.suspect_calls(violation);
        let (faults, fault_ends) = search.faults();
        let is_sending =
            |&event: &usize| matches!(self.history.events[event].what, What::Sent { .. });
        let (sendings, evidence): (Vec<_>, Vec<_>) =
            violation.events.iter().rev().copied().partition(is_sending);
        let involved = || violation.requests.iter().copied();
        let callers = || suspects.iter().filter_map(|&call| self.caller(call));
        // When two requests are told apart, what each one sent is the point.
        let compared = involved().filter(|_| compares_requests(violation.rule));

        // From what a reader needs most to what is only context.
        let mut wanted = vec![wrong];
        wanted.extend(suspects.iter().chain(&faults).chain(&evidence));
        wanted.extend(compared.map(|request| self.asked(request).event));
        wanted.extend(involved().take(1).filter_map(|request| search.call_before(request, wrong)));
        let outsiders = callers().filter(|it| !violation.requests.contains(it));
        wanted.extend(outsiders.filter_map(|request| self.asked(request).closed));
        wanted.extend(search.wake());
        wanted.extend(search.last_call());
        wanted.extend(fault_ends.iter().chain(&sendings));
        wanted.extend(involved().flat_map(|request| search.writes(request)));
        let lead_in = suspects.first().and_then(|&it| search.call_before(self.caller(it)?, it));
        wanted.extend(lead_in.filter(|&call| !self.is_idle(call)));
        wanted.extend(involved().filter_map(|request| self.asked(request).closed));
        let mut steps = BTreeSet::new();
        for event in wanted.into_iter().filter(|&event| event <= wrong) {
            if steps.len() < MAX_STEPS {
                steps.insert(event);
            }
        }
        steps.into_iter().collect()
    }

    /// The judge cannot read statements, so it also names those that can have changed nothing.
    fn suspect_calls(&self, violation: &Violation) -> Vec<usize> {
        violation.suspect_calls.iter().copied().filter(|&call| !self.is_idle(call)).collect()
    }

    fn is_idle(&self, call: usize) -> bool {
        self.said(call).is_some_and(|said| {
            let opens = ["begin", "multi", "start transaction"];
            said.reply.starts_with("NOSCRIPT")
                || opens.contains(&said.line.trim_end_matches(';').to_lowercase().as_str())
        })
    }

    /// What a step needs beside the event's own words.
    fn aside(&self, event: usize, violation: &Violation) -> String {
        let of_fault = |fault: FaultId| {
            let about = self.faults[fault as usize].kind.about();
            format!(
                ". {}",
                about.split_once(". ").map_or(about, |(first, _)| first).trim_end_matches('.')
            )
        };
        match &self.history.events[event].what {
            What::FaultHit { fault, .. } | What::FaultBegan { fault } => of_fault(*fault),
            What::Sent { sent, .. } if compares_requests(violation.rule) => {
                let parts = [&sent.scope, &sent.target, &sent.body];
                let [scope, target, body] = parts.map(|it| plain(&clip(it, MAX_BODY_CHARS)));
                format!(" and scope {scope}: {} {target} {body}", sent.method())
            }
            _ => String::new(),
        }
    }
}

fn compares_requests(rule: Rule) -> bool {
    matches!(rule, Rule::Mismatch | Rule::Isolation | Rule::KeySyntax)
}
