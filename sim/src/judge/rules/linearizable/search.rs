//! Looks for an order of operations that the model accepts.
//!
//! It sweeps through time once, carrying every state that some order can have reached: the record,
//! and which open operations have yet to take effect. The cost grows with how many operations
//! overlap, not with how many there are, and a budget bounds it.

use std::collections::BTreeSet;

use super::model::{Operation, RecordState, Terms, may_vanish, step};
use crate::judge::time::Time;

/// What the search found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Found {
    Order,
    /// No order gets past the end of this operation.
    Stuck(usize),
    OverBudget,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Point {
    Opens(usize),
    /// A lease or a key may end, which can allow a step.
    Lapses,
    Closes(usize),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct State {
    record: RecordState,
    pending: Vec<usize>,
}

pub(super) fn search(terms: &[Terms], operations: &[Operation], mut budget: usize) -> Found {
    let mut points: Vec<(Time, Point)> = Vec::with_capacity(2 * operations.len() + 3 * terms.len());
    for (index, operation) in operations.iter().enumerate() {
        points.extend([
            (operation.window.from, Point::Opens(index)),
            (operation.window.to, Point::Closes(index)),
        ]);
    }
    let last = points.iter().map(|&(at, _)| at).max().unwrap_or(0);
    let lapses = terms.iter().flat_map(|it| [it.lease_end.from, it.key_end.from, it.taken_unseen]);
    points.extend(lapses.filter(|&at| at <= last).map(|at| (at, Point::Lapses)));
    points.sort_unstable();

    let mut states = vec![State { record: RecordState::Absent, pending: Vec::new() }];
    for (now, point) in points {
        match point {
            Point::Opens(index) => states.iter_mut().for_each(|state| state.pending.push(index)),
            Point::Lapses => {}
            Point::Closes(index) => {
                if operations[index].is_optional {
                    states.iter_mut().for_each(|state| state.pending.retain(|&open| open != index));
                }
                states.retain(|state| !state.pending.contains(&index));
                if states.is_empty() {
                    return Found::Stuck(index);
                }
                continue;
            }
        }
        match reachable(terms, operations, states, now, &mut budget) {
            Some(reached) => states = reached,
            None => return Found::OverBudget,
        }
    }
    Found::Order
}

/// Every state that `from` can lead to at `now`.
fn reachable(
    terms: &[Terms],
    operations: &[Operation],
    mut from: Vec<State>,
    now: Time,
    budget: &mut usize,
) -> Option<Vec<State>> {
    let mut reached = BTreeSet::new();
    while let Some(mut state) = from.pop() {
        *budget = budget.checked_sub(1 + state.pending.len())?;
        let record = state.record;
        let after = |index: usize| step(terms, record, operations[index].action, now);
        // A read changes nothing, so putting it off can only lose orders.
        state
            .pending
            .retain(|&index| !(operations[index].action.is_read() && after(index).is_some()));
        if reached.contains(&state) {
            continue;
        }
        if may_vanish(terms, record, now) {
            from.push(State { record: RecordState::Absent, pending: state.pending.clone() });
        }
        for &taken in &state.pending {
            let pending = state.pending.iter().copied().filter(|&index| index != taken);
            from.extend(after(taken).map(|record| State { record, pending: pending.collect() }));
        }
        reached.insert(state);
    }
    Some(reached.into_iter().collect())
}
