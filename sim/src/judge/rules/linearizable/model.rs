//! The sequential model of one key in the store: a pure step function.
//!
//! Time enters as the bounds in each [`Terms`]. Within them a lease or a key may or may not have
//! ended, and the model accepts both.

use crate::judge::time::{Span, Time};

/// What is known of one run's record.
#[derive(Clone, Copy, Debug)]
pub(super) struct Terms {
    pub fingerprint: usize,
    pub lease_end: Span,
    pub key_end: Span,
    /// The earliest that a claim which never ran can have taken the running record away.
    pub taken_unseen: Time,
}

/// The key's record. A run is an index into the terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum RecordState {
    Absent,
    Running(usize),
    Completed(usize),
}

/// An operation, with the answer that it is known to have got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Action {
    Claim(usize),
    Complete(usize),
    Release(usize),
    /// A claim that found this run's response.
    Replay(usize),
    /// A claim with this fingerprint that found it running.
    Conflict(usize),
    /// A claim with this fingerprint that found another.
    Mismatch(usize),
}

impl Action {
    pub fn is_read(self) -> bool {
        matches!(self, Self::Replay(_) | Self::Conflict(_) | Self::Mismatch(_))
    }
}

/// An action that took effect at some instant in its window, or (if optional) perhaps never.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Operation {
    pub action: Action,
    pub window: Span,
    pub is_optional: bool,
}

/// The record after `action` at `now`, or `None` if the action cannot have got its answer.
pub(super) fn step(
    terms: &[Terms],
    record: RecordState,
    action: Action,
    now: Time,
) -> Option<RecordState> {
    use RecordState::{Absent, Completed, Running};
    let is_live = |run: usize| now <= terms[run].key_end.to;
    match (action, record) {
        (Action::Claim(run), Absent) => Some(Running(run)),
        (Action::Claim(run), Running(holder)) => {
            let may_take = terms[holder].fingerprint == terms[run].fingerprint
                && now >= terms[holder].lease_end.from;
            may_take.then_some(Running(run))
        }
        (Action::Complete(run), Running(holder)) if run == holder => Some(Completed(run)),
        (Action::Release(run), Running(holder)) if run == holder => Some(Absent),
        (Action::Complete(_) | Action::Release(_), _) => Some(record),
        (Action::Replay(run), Completed(stored)) => {
            (run == stored && is_live(run)).then_some(record)
        }
        (Action::Conflict(fingerprint), Running(holder)) => {
            (terms[holder].fingerprint == fingerprint && now <= terms[holder].lease_end.to)
                .then_some(record)
        }
        (Action::Mismatch(fingerprint), Running(other) | Completed(other)) => {
            (terms[other].fingerprint != fingerprint && is_live(other)).then_some(record)
        }
        _ => None,
    }
}

/// Whether the record can have gone by `now` with no action to show for it.
pub(super) fn may_vanish(terms: &[Terms], record: RecordState, now: Time) -> bool {
    match record {
        RecordState::Absent => false,
        RecordState::Running(run) => now >= terms[run].key_end.from.min(terms[run].taken_unseen),
        RecordState::Completed(run) => now >= terms[run].key_end.from,
    }
}

#[cfg(test)]
mod tests {
    use super::Action::*;
    use super::RecordState::*;
    use super::*;
    use crate::judge::time::{NEVER, span};

    /// Runs 0 and 1 share a fingerprint. Leases end from 10 to 12, and keys from 20 to 22.
    fn after(record: RecordState, action: Action, now: Time) -> Option<RecordState> {
        let (lease_end, key_end) = (span(10, 12), span(20, 22));
        let terms = [7, 7, 8].map(|fingerprint| Terms {
            fingerprint,
            lease_end,
            key_end,
            taken_unseen: NEVER,
        });
        step(&terms, record, action, now)
    }

    #[test]
    fn only_the_same_request_takes_over_and_only_an_ended_lease() {
        assert_eq!(after(Running(0), Claim(1), 9), None);
        assert_eq!(after(Running(0), Claim(1), 10), Some(Running(1)));
        assert_eq!(after(Running(0), Claim(2), 10), None);
    }

    #[test]
    fn only_the_holder_ends_a_record() {
        assert_eq!(after(Running(0), Complete(0), 0), Some(Completed(0)));
        assert_eq!(after(Running(0), Release(0), 0), Some(Absent));
        assert_eq!(after(Running(0), Complete(1), 0), Some(Running(0)));
        assert_eq!(after(Running(0), Release(1), 0), Some(Running(0)));
    }

    #[test]
    fn a_read_needs_the_right_record_while_it_lasts() {
        for (record, right, wrong, last) in [
            (Completed(0), Replay(0), Replay(1), 22),
            (Running(0), Conflict(7), Conflict(8), 12),
            (Running(0), Mismatch(8), Mismatch(7), 22),
        ] {
            assert_eq!(after(record, right, last), Some(record));
            assert_eq!(after(record, right, last + 1), None);
            assert_eq!(after(record, wrong, 0), None);
        }
    }
}
