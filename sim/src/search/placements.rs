//! Every single fault at every message of a run that has been played, for a world in which there may
//! not be time for them all.

use super::explore::{Placeable, candidates, with_faults};
use super::places::places;
use crate::history::History;
use crate::scenario::{Scenario, Step};
use crate::terms::{Fault, Pair};

/// The placements in one scenario, on one pair.
pub struct Placements {
    base: Scenario,
    faults: Vec<Fault>,
    messages: u32,
}

impl Placements {
    /// `scenario` as it is played with no fault, to find its messages.
    pub fn undisturbed(scenario: &Scenario) -> Scenario {
        // A report keeps the history of a pass only if its scenario has no seed.
        Scenario { seed: None, ..with_faults(scenario, Vec::new()) }
    }

    /// Those of the `wanted` faults that `applies` accepts, at the messages of `undisturbed`.
    pub fn new(
        base: &Scenario,
        undisturbed: &History,
        wanted: Placeable,
        applies: impl Fn(&Step, Pair) -> bool,
    ) -> Self {
        let faults = candidates(base, wanted, |step| applies(step, undisturbed.setup.pair));
        Self { base: base.clone(), faults, messages: places(undisturbed).len() as u32 }
    }

    /// How many faults, each on one server or database, there are to place.
    pub fn faults(&self) -> usize {
        self.faults.len()
    }

    /// How many messages each is placed at.
    pub fn messages(&self) -> usize {
        self.messages as usize
    }

    /// How many placements that makes.
    pub fn count(&self) -> usize {
        self.faults() * self.messages()
    }

    /// Placement `index`, in an order of which every beginning is spread evenly: each fault has one
    /// turn before any has a second, and neighbouring faults get distant messages. Another `seed`
    /// begins elsewhere.
    pub fn get(&self, index: usize, seed: u64) -> Option<Scenario> {
        if index >= self.count() {
            return None;
        }
        let shifted =
            (index + (seed % self.count() as u64) as usize * self.faults()) % self.count();
        let (round, turn) = (shifted / self.faults(), shifted % self.faults());
        let fault = &self.faults[scatter(turn, self.faults())];
        let message = scatter((round + turn) % self.messages(), self.messages()) as u32 + 1;
        Some(with_faults(&self.base, vec![Fault { at_message: Some(message), ..fault.clone() }]))
    }
}

/// A permutation of `0..count` in which neighbours lie far apart.
fn scatter(index: usize, count: usize) -> usize {
    let is_coprime = |stride: &usize| {
        (2..=*stride).all(|n| !stride.is_multiple_of(n) || !count.is_multiple_of(n))
    };
    let stride = ((count * 3 / 8).max(1)..).find(is_coprime).unwrap_or(1);
    index * stride % count
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn each_placement_comes_once_and_the_first_round_has_every_fault_and_message() {
        let base = crate::scenario::select(&["core/complete".to_owned()]).unwrap().remove(0);
        let faults = candidates(&base, Placeable::Store, |_| true);
        let placements = Placements { base, faults, messages: 12 };
        for seed in [0, 5] {
            let names = (0..).map_while(|index| placements.get(index, seed)).map(|it| it.name);
            let names = Vec::from_iter(names);
            assert_eq!(BTreeSet::from_iter(&names).len(), placements.count());
            let first_round = names[..placements.faults()].iter();
            let (faults, messages): (BTreeSet<_>, BTreeSet<_>) =
                first_round.map(|name| name.rsplit_once(" at ").unwrap()).unzip();
            assert_eq!((faults.len(), messages.len()), (placements.faults(), 12));
        }
    }
}
