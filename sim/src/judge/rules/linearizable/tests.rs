//! Checks the search against brute force: every order of the operations, at every instant.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::model::{Action, Operation, RecordState, Terms, may_vanish, step};
use super::search::{Found, search};
use crate::judge::time::{Span, Time, span};

const RUNS: usize = 3;

fn brute_force(terms: &[Terms], left: &[Operation], record: RecordState, now: Time) -> bool {
    left.iter().all(|operation| operation.is_optional)
        || left.iter().enumerate().any(|(index, operation)| {
            let rest = [&left[..index], &left[index + 1..]].concat();
            (operation.window.from.max(now)..=operation.window.to).any(|at| {
                let found =
                    [Some(record), may_vanish(terms, record, at).then_some(RecordState::Absent)];
                let mut after = found
                    .into_iter()
                    .flatten()
                    .filter_map(|found| step(terms, found, operation.action, at));
                after.any(|record| brute_force(terms, &rest, record, at))
            })
        })
}

fn window(starts: std::ops::Range<Time>) -> impl Strategy<Value = Span> {
    (starts, 0..4_i64).prop_map(|(from, length)| span(from, from + length))
}

fn terms() -> impl Strategy<Value = Terms> {
    (0..2_usize, window(2..10), window(4..16), 4..30_i64).prop_map(
        |(fingerprint, lease_end, key_end, taken_unseen)| Terms {
            fingerprint,
            lease_end,
            key_end,
            taken_unseen,
        },
    )
}

fn operation() -> impl Strategy<Value = Operation> {
    use Action::*;
    (0..8_usize, 0..RUNS, window(0..8), any::<bool>()).prop_map(
        |(kind, run, window, is_optional)| {
            let action = [
                Claim(run),
                Claim(run),
                Complete(0),
                Complete(run),
                Release(run),
                Replay(0),
                Conflict(run % 2),
                Mismatch(run % 2),
            ][kind];
            Operation { action, window, is_optional: is_optional && !action.is_read() }
        },
    )
}

#[test]
fn the_search_agrees_with_brute_force() {
    let cases = (prop::collection::vec(terms(), RUNS), prop::collection::vec(operation(), 2..7));
    let (mut runner, mut accepted) = (TestRunner::deterministic(), 0);
    for _ in 0..4_000 {
        let (terms, operations) = cases.new_tree(&mut runner).unwrap().current();
        let has_order = search(&terms, &operations, usize::MAX) == Found::Order;
        assert_eq!(
            has_order,
            brute_force(&terms, &operations, RecordState::Absent, 0),
            "{terms:#?} {operations:#?}"
        );
        accepted += usize::from(has_order);
    }
    assert!((800..3_200).contains(&accepted), "{accepted} accepted: both answers must be common");
}

#[test]
fn the_search_gives_up_past_its_budget() {
    let terms =
        [Terms { fingerprint: 0, lease_end: span(0, 9), key_end: span(9, 9), taken_unseen: 9 }; 12];
    let claims = (0..12).map(|run| Operation {
        action: Action::Claim(run),
        window: span(0, 5),
        is_optional: false,
    });
    let claims: Vec<Operation> = claims.collect();
    assert_eq!(search(&terms, &claims, 1_000), Found::OverBudget);
    assert_eq!(search(&terms, &claims[..3], 1_000), Found::Order);
}
