//! The cases that have yet to be played, grouped by the fleet that they need.

use std::collections::VecDeque;
use std::time::Duration;

use super::Case;

/// What a run takes beyond its steps.
const OVERHEAD: Duration = Duration::from_millis(300);

#[derive(Default)]
pub(super) struct Backlog {
    groups: Vec<Group>,
    next_id: GroupId,
}

pub(super) type GroupId = u64;

/// Cases that one fleet can play. It is never empty.
struct Group {
    id: GroupId,
    cases: VecDeque<Case>,
    length: Duration,
    /// How many fleets are working through it.
    fleets: u32,
}

impl Backlog {
    pub fn len(&self) -> usize {
        self.groups.iter().map(|group| group.cases.len()).sum()
    }

    pub fn add(&mut self, case: Case, may_share: bool) {
        let length = length(&case);
        let mut groups = self.groups.iter_mut().filter(|_| may_share);
        if let Some(group) = groups.find(|group| group.cases[0].shares_fleet_with(&case)) {
            group.length = group.length.saturating_add(length);
            return group.cases.push_back(case);
        }
        self.groups.push(Group { id: self.next_id, cases: [case].into(), length, fleets: 0 });
        self.next_id += 1;
    }

    /// Moves the cases that use a fleet up to the end of their groups, where that costs the least.
    pub fn put_off_last_uses(&mut self) {
        for group in &mut self.groups {
            group.cases.make_contiguous().sort_by_key(Case::uses_fleet_up);
        }
    }

    /// The first case for a new fleet, from the group that would otherwise end last. A group gets a
    /// further fleet only if those that it has face more work than a start is `worth`.
    pub fn for_new_fleet(&mut self, worth: impl Fn(&Case) -> Duration) -> Option<(GroupId, Case)> {
        let is_in_need = |group: &&mut Group| {
            group.length.checked_div(group.fleets).is_none_or(|each| each > worth(&group.cases[0]))
        };
        let in_need = self.groups.iter_mut().rev().filter(is_in_need);
        let group = in_need.max_by_key(|group| group.length / (group.fleets + 1))?;
        group.fleets += 1;
        let id = group.id;
        Some((id, self.next(id)?))
    }

    pub fn has_more(&self, id: GroupId) -> bool {
        self.groups.iter().any(|group| group.id == id)
    }

    /// The next case for a fleet of that group.
    pub fn next(&mut self, id: GroupId) -> Option<Case> {
        let place = self.groups.iter().position(|group| group.id == id)?;
        let group = &mut self.groups[place];
        let case = group.cases.pop_front()?;
        group.length = group.length.saturating_sub(length(&case));
        if group.cases.is_empty() {
            self.groups.remove(place);
        }
        Some(case)
    }

    /// Notes that a fleet of that group has been taken down.
    pub fn fleet_ended(&mut self, id: GroupId) {
        self.groups.iter_mut().filter(|group| group.id == id).for_each(|group| group.fleets -= 1);
    }
}

fn length(case: &Case) -> Duration {
    case.length().saturating_add(OVERHEAD)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::profile::Profile;
    use crate::report::sample::PAIR;
    use crate::scenario::Scenario;

    fn backlog(scenarios: &[(&str, &str)]) -> Backlog {
        let fleet: Arc<[Profile]> = [Profile::new("mine", Vec::new())].into();
        let mut backlog = Backlog::default();
        for (name, text) in scenarios {
            let (scenario, fleet) = (Scenario::parse(name, text).unwrap(), fleet.clone());
            backlog.add(Case { scenario, fleet, pair: PAIR, rerun: String::new() }, true);
        }
        backlog
    }

    fn new_fleets(backlog: &mut Backlog, worth: u64) -> Vec<String> {
        let starts = std::iter::from_fn(|| backlog.for_new_fleet(|_| Duration::from_secs(worth)));
        starts.map(|(_, case)| case.scenario.name).collect()
    }

    const PLAIN: &str = "steps = [{ wait = '10s' }]";

    #[test]
    fn only_cases_that_need_the_same_of_a_fleet_share_one() {
        let mut backlog = backlog(&[
            ("wiped", "steps = [{ fault = 'wipe-database' }]"),
            ("plain", PLAIN),
            ("killed", "steps = [{ fault = 'kill-server', on = 1 }]"),
            ("short-lease", "settings.lease = '1s'\nsteps = [{ wait = '3s' }]"),
            ("larger", "servers = 3\nsteps = [{ wait = '2s' }]"),
            ("skewed", "steps = [{ fault = 'clock-ahead', on = 1 }]"),
        ]);
        backlog.put_off_last_uses();
        assert_eq!(new_fleets(&mut backlog, 60), ["plain", "short-lease", "larger", "skewed"]);
        let rest = std::iter::from_fn(|| backlog.next(0)).map(|case| case.scenario.name);
        assert_eq!(Vec::from_iter(rest), ["killed", "wiped"]);
    }

    #[test]
    fn a_group_gets_the_fleets_that_are_worth_starting_and_another_when_one_ends() {
        let mut backlog = backlog(&[("plain", PLAIN); 8]);
        assert_eq!(new_fleets(&mut backlog, 35).len(), 2);
        backlog.fleet_ended(0);
        assert_eq!(new_fleets(&mut backlog, 35).len(), 1);
        assert_eq!(new_fleets(&mut backlog, 0).len(), 5);
    }
}
