//! The sequential model of one key, as pure functions.
//!
//! The store's clock cannot be read from outside, so each end is a span in which it must lie, and
//! the model keeps every state that some timing and some order of concurrent calls could give.

use std::time::Duration;

use crate::{Claim, Fingerprint, Lifetimes, StoredResponse, Token};

#[derive(Debug, Clone)]
pub(super) enum Operation {
    Claim(Fingerprint, Token, Lifetimes),
    Complete(Token, StoredResponse),
    Release(Token),
    Renew(Token, Lifetimes),
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Answer {
    Claim(Claim),
    Did(bool),
}

/// A stretch of time since the key's first call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Span {
    pub from: Duration,
    pub to: Duration,
}

/// An operation that was answered, and took effect somewhere in `during`.
#[derive(Debug, Clone)]
pub(super) struct Call {
    pub operation: Operation,
    pub answer: Answer,
    pub during: Span,
}

pub(super) type State = Option<ModelRecord>;

#[derive(Clone, PartialEq)]
pub(super) struct ModelRecord {
    fingerprint: Fingerprint,
    end: Span,
    phase: Phase,
}

#[derive(Clone, PartialEq)]
enum Phase {
    Running { token: Token, lease_end: Span },
    Completed(StoredResponse),
}

/// The states in which some order of `calls` can leave one of `states`. None means that the store
/// broke its contract.
pub(super) fn after_any_order(states: &[State], calls: &[&Call]) -> Vec<State> {
    if calls.is_empty() || states.is_empty() {
        return states.to_vec();
    }
    let mut reached = Vec::new();
    for (first, call) in calls.iter().enumerate() {
        let possible = states.iter().flat_map(|state| outcomes(state, call));
        let next: Vec<State> =
            possible.filter(|(answer, _)| *answer == call.answer).map(|(_, state)| state).collect();
        let rest = [&calls[..first], &calls[first + 1..]].concat();
        for state in after_any_order(&next, &rest) {
            if !reached.contains(&state) {
                reached.push(state);
            }
        }
    }
    reached
}

/// Every lawful answer to `call` in `state`, with the state that follows it.
pub(super) fn outcomes(state: &State, call: &Call) -> Vec<(Answer, State)> {
    let now = call.during;
    let mut outcomes = Vec::new();
    if state.as_ref().is_none_or(|record| record.end.may_have_passed(now)) {
        outcomes.push(match call.operation {
            Operation::Claim(fingerprint, token, lifetimes) => {
                claimed(fingerprint, token, lifetimes, now)
            }
            _ => (Answer::Did(false), None),
        });
    }
    if let Some(record) = state.as_ref().filter(|record| record.end.may_be_ahead(now)) {
        outcomes.extend(record.outcomes(&call.operation, now));
    }
    outcomes
}

impl ModelRecord {
    fn running(fingerprint: Fingerprint, token: Token, lifetimes: Lifetimes, now: Span) -> Self {
        Self {
            fingerprint,
            end: now.plus(lifetimes.ttl),
            phase: Phase::Running { token, lease_end: now.plus(lifetimes.lease) },
        }
    }

    fn outcomes(&self, operation: &Operation, now: Span) -> Vec<(Answer, State)> {
        let holds =
            |asker: &Token| matches!(self.phase, Phase::Running { token, .. } if token == *asker);
        let after = match operation {
            Operation::Claim(fingerprint, token, lifetimes) => {
                return self.claim(*fingerprint, *token, *lifetimes, now);
            }
            Operation::Complete(token, response) if holds(token) => {
                Some(Self { phase: Phase::Completed(response.clone()), ..*self })
            }
            Operation::Release(token) if holds(token) => None,
            Operation::Renew(token, lifetimes) if holds(token) => {
                Some(Self::running(self.fingerprint, *token, *lifetimes, now))
            }
            _ => return vec![(Answer::Did(false), Some(self.clone()))],
        };
        vec![(Answer::Did(true), after)]
    }

    fn claim(
        &self,
        fingerprint: Fingerprint,
        asker: Token,
        lifetimes: Lifetimes,
        now: Span,
    ) -> Vec<(Answer, State)> {
        let refused = |claim| (Answer::Claim(claim), Some(self.clone()));
        let (running, won) = (
            refused(Claim::Running(self.fingerprint)),
            claimed(fingerprint, asker, lifetimes, now),
        );
        match &self.phase {
            Phase::Completed(response) => {
                vec![refused(Claim::Completed(self.fingerprint, response.clone()))]
            }
            Phase::Running { .. } if fingerprint != self.fingerprint => vec![running],
            Phase::Running { token, lease_end }
                if *token == asker || !lease_end.may_be_ahead(now) =>
            {
                vec![won]
            }
            Phase::Running { lease_end, .. } if lease_end.may_have_passed(now) => {
                vec![running, won]
            }
            Phase::Running { .. } => vec![running],
        }
    }
}

fn claimed(
    fingerprint: Fingerprint,
    token: Token,
    lifetimes: Lifetimes,
    now: Span,
) -> (Answer, State) {
    (Answer::Claim(Claim::Claimed), Some(ModelRecord::running(fingerprint, token, lifetimes, now)))
}

impl Span {
    fn plus(self, duration: Duration) -> Self {
        Self { from: self.from + duration, to: self.to + duration }
    }

    fn may_have_passed(self, now: Self) -> bool {
        self.from <= now.to
    }

    fn may_be_ahead(self, now: Self) -> bool {
        self.to > now.from
    }
}
